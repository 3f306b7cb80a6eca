package manual

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
)

var update = flag.Bool("update-manual", false, "write the man pages and the generated parts of docs/")

// Check fails unless the man page and the reference, in the repository at top, describe a program
// as it is. With -update-manual it rewrites them instead.
func Check(t *testing.T, top string, program *cobra.Command) {
	t.Helper()
	topics := describe(program)
	checkFile(t, filepath.Join(top, "deploy", "package", "man", program.Name()+".1"), manPage(topics))
	CheckSection(t, filepath.Join(top, "docs", "commands.md"), program.Name(), markdown(topics))
}

// CheckSection fails unless a page has text under the second-level heading of that title. With
// -update-manual it rewrites the section instead.
func CheckSection(t *testing.T, path, title, text string) {
	t.Helper()
	heading := "\n## " + title + "\n"
	before, section, found := strings.Cut(read(t, path), heading)
	if !found {
		t.Fatalf("%s has no heading %q", path, heading)
	}
	after := ""
	if end := strings.Index(section, "\n## "); end >= 0 {
		after = section[end:]
	}
	checkFile(t, path, before+heading+text+after)
}

func checkFile(t *testing.T, path, want string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(want, read(t, path)); diff != "" {
		t.Errorf("%s is out of date; run `make manual` (-program +file):\n%s", path, diff)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
