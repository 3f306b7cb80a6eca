package words

import (
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestCleanLeavesOnlyText(t *testing.T) {
	if got, want := Clean("näme\x1b[2J\n\u202e\xff"), `näme\x1b[2J\n\u202e`+"\ufffd"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	rapid.Check(t, func(t *rapid.T) {
		clean := Clean(string(rapid.SliceOf(rapid.Byte()).Draw(t, "text")))
		if !utf8.ValidString(clean) || strings.ContainsFunc(clean, unicode.IsControl) || Clean(clean) != clean {
			t.Fatalf("got %q", clean)
		}
	})
}

func TestList(t *testing.T) {
	for items, want := range map[string]string{"": "", "a": "a", "a b": "a and b", "a b c": "a, b and c", "a b c d e f g h": "a, b, c, d, e and 3 more"} {
		if got := List(strings.Fields(items)); got != want {
			t.Errorf("List(%s) = %q, want %q", items, got, want)
		}
	}
}

func TestCompareNames(t *testing.T) {
	want := []string{"cp1", "w", "w2", "w2a", "w10", "w10.rack2", "w10.rack11"}
	got := slices.Clone(want)
	slices.Reverse(got)
	if slices.SortFunc(got, CompareNames); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
