package manual

import (
	"io/fs"
	"net/url"
	"path"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestLinksResolve(t *testing.T) {
	pages := readPages(t)
	for name := range pages {
		for _, link := range deadLinks(pages, name) {
			t.Errorf("%s: %s leads nowhere", name, link)
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	pages := readPages(t)
	for name := range pages {
		if path.Dir(name) == "docs" && !slices.Contains(pages["README.md"].links, name) {
			t.Errorf("README.md's table lacks %s", name)
		}
	}
}

func TestDeadLinksAreNoticed(t *testing.T) {
	pages := map[string]page{"docs/new.md": parsePage([]byte("# An agent's `--flags`\n# Twice\n# Twice\n" +
		"[a](#an-agents---flags) [b](#twice-1) [c](../go.mod) [d](https://example.com/none)\n" +
		"[e](#twice-2) ![f](none.png) [g](../go.mod#module)"))}
	if diff := cmp.Diff([]string{"#twice-2", "none.png", "../go.mod#module"}, deadLinks(pages, "docs/new.md")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func deadLinks(pages map[string]page, name string) []string {
	return slices.DeleteFunc(slices.Clone(pages[name].links), func(link string) bool {
		target, err := url.Parse(link)
		if err != nil || target.IsAbs() {
			return err == nil
		}
		file := name
		if target.Path != "" {
			file = path.Join(path.Dir(name), target.Path)
		}
		if target.Fragment != "" {
			return pages[file].anchors[target.Fragment]
		}
		_, err = fs.Stat(repository, file)
		return err == nil
	})
}
