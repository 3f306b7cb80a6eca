package yamlfile

import "testing"

func TestJSONEscapes(t *testing.T) {
	for text, want := range map[string]string{
		`{"a": "x\/y"}`:         "x/y",
		`{"a": "\ud83d\uDE00"}`: "😀",
		`{"a": "\\/ \\\/"}`:     `\/ \/`,
		`a: x\/y`:               `x\/y`,
	} {
		documents, err := Parse("f", []byte(text))
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if got := documents[0].Get("a").Text(); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
