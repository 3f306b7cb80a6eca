package finding

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "write the catalogue into docs/findings.md")

func TestDocsMatchTheCatalogue(t *testing.T) {
	const path, heading = "../../../docs/findings.md", "\n## Codes\n"
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	introduction, got, _ := strings.Cut(string(text), heading)
	var want strings.Builder
	for _, entry := range Catalogue {
		fmt.Fprintf(&want, "\n### %s\n\n%s\n\n- **Severity:** %s\n- **Remedy:** %s\n", entry.Code, entry.Meaning, entry.Severity, entry.Remedy)
	}
	if *update {
		if err := os.WriteFile(path, []byte(introduction+heading+want.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(want.String(), got); diff != "" {
		t.Errorf("run `go test ./internal/model/finding -update` (-catalogue +docs):\n%s", diff)
	}
}

func TestEveryCodeIsInTheCatalogue(t *testing.T) {
	source, err := os.ReadFile("catalogue.go")
	if err != nil {
		t.Fatal(err)
	}
	codes := regexp.MustCompile(`Code = "(.*)"`).FindAllStringSubmatch(string(source), -1)
	for _, code := range codes {
		if _, found := Lookup(code[1]); !found {
			t.Errorf("%s has no entry", code[1])
		}
	}
	if len(codes) != len(Catalogue) {
		t.Errorf("%d codes have %d entries", len(codes), len(Catalogue))
	}
}
