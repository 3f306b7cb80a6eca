package manual

import (
	"io/fs"
	"path"
	"regexp"
	"strings"
	"testing"
)

// The generated pages have the commands, flags, codes, profiles and metrics. Routes are written by hand.
func TestReleasedRoutesAreDocumented(t *testing.T) {
	released, err := fs.ReadFile(repository, "internal/test/e2e/compat/testdata/names.txt")
	if err != nil {
		t.Fatal(err)
	}
	routes := regexp.MustCompile(`(?m)^route (.*)`).FindAllStringSubmatch(string(released), -1)
	if len(routes) == 0 {
		t.Fatal("names.txt has no route")
	}
	documented := map[string]bool{}
	for _, code := range readPages(t)["docs/watch.md"].code {
		route, _, _ := strings.Cut(code, "?")
		documented[strings.ReplaceAll(route, "RUN", "{run}")] = true
	}
	for _, route := range routes {
		if !documented[route[1]] {
			t.Errorf("docs/watch.md lacks the route %s", route[1])
		}
	}
}

// Messages, comments, units and alert rules send people to pages too.
func TestPagesThatTheCodeNamesExist(t *testing.T) {
	pages := readPages(t)
	mention := regexp.MustCompile(`(?:[^\w/]|probemesh/blob/main/)(docs/[a-z-]+\.md)`)
	err := walkSources(func(name string) error {
		if path.Ext(name) == ".md" || path.Dir(name) == "internal/test/e2e/manual" {
			return nil
		}
		source, err := fs.ReadFile(repository, name)
		for _, named := range mention.FindAllSubmatch(source, -1) {
			if _, found := pages[string(named[1])]; !found {
				t.Errorf("%s names %s, which is not there", name, named[1])
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
