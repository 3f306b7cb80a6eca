package yamlfile

import (
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"a: &x {b: [1, 2]}\nc: {<<: *x, d: ~}", "  a: 1\n  ---\n  b: 2", `{"a": "\/\ud83d\ude00"}`, "a: &x [*x]", "a: &x {<<: *x}", "{<<: [1]}", "? [a]\n: b",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		documents, err := Parse("file", []byte(text))
		if err != nil && !strings.HasPrefix(err.Error(), "file:") {
			t.Errorf("the error names no file: %v", err)
		}
		var walk func(Value) // It ends only if Parse has refused every cycle.
		walk = func(v Value) {
			if !strings.HasPrefix(v.Origin(), "file") {
				t.Errorf("%q comes from %q", v.Text(), v.Origin())
			}
			if v.IsList() {
				for _, item := range v.Items() {
					walk(item)
				}
			}
			for _, field := range v.Fields() {
				walk(field.Value)
			}
		}
		for _, document := range documents {
			walk(document)
		}
	})
}
