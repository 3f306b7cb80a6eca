package yamlfile

import (
	"fmt"
	"testing"
)

func TestJSONKeepsItsLines(t *testing.T) {
	documents, err := Parse("f", []byte("\n{\n\t\"a\": [1.0,\n\n{\"b\": \"x\\ny\"}],\n\"c\": null, \"d\": \"null\"}"))
	if err != nil {
		t.Fatal(err)
	}
	root := documents[0]
	items := root.Get("a").Items()
	got := fmt.Sprintln(root.Origin(), items[0].Text(), items[0].Origin(), items[1].Get("b").Origin(), root.Get("d").Origin(), root.Get("c").Present(), root.Get("d").Present(), root.Get("d").Tag())
	if want := "f:2 1.0 f:3 f:5 f:6 false true !!str\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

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
