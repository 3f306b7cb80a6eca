package textfile

import (
	"bytes"
	"slices"
	"testing"
	"unicode/utf8"
)

func FuzzDecode(f *testing.F) {
	marks := [][]byte{[]byte("\xef\xbb\xbf"), []byte("\xff\xfe"), []byte("\xfe\xff")}
	for _, seed := range []string{"plain", "\xef\xbb\xbfa", "\xff\xfea\x00b", "\xfe\xff\xd8\x00", "\xb5"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		const limit = 64
		text, err := Decode(bytes.NewReader(raw), limit)
		switch mark := slices.IndexFunc(marks, func(mark []byte) bool { return bytes.HasPrefix(raw, mark) }); {
		case (err != nil) != (len(raw) > limit):
			t.Errorf("%d bytes gave %v", len(raw), err)
		case err == nil && (mark < 0 && !bytes.Equal(text, raw) || mark > 0 && !utf8.Valid(text)):
			t.Errorf("%q became %q", raw, text)
		}
	})
}
