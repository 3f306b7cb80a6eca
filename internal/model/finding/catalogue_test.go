package finding

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/base/manual"
)

func TestManualIsCurrent(t *testing.T) {
	var codes strings.Builder
	for _, entry := range Catalogue {
		fmt.Fprintf(&codes, "\n### %s\n\n%s\n\n- **Severity:** %s\n- **Remedy:** %s\n", entry.Code, entry.Meaning, entry.Severity, entry.Remedy)
	}
	manual.CheckSection(t, "../../../docs/findings.md", "Codes", codes.String())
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
