package names

import (
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func newLab(t *testing.T, nodes ...int) *lab.Lab {
	t.Helper()
	t.Parallel()
	l := lab.New(t)
	l.Plain(nodes...)
	return l
}

// endpoints writes a spec with only these, and returns the flags that check it.
func endpoints(l *lab.Lab, entries ...string) []string {
	return []string{"-f", l.WriteFile("spec.yaml", "version: 1\nendpoints:\n  - "+strings.Join(entries, "\n  - ")+"\n")}
}

// wantText ignores how the text is wrapped and aligned.
func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	t.Log("\n" + text)
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			t.Errorf("the output lacks %q", part)
		}
	}
}

// shown returns a report as explain prints it.
func shown(l *lab.Lab, report lab.Report, format string) string {
	return l.Operator.Run(l.CtlPath(), "explain", l.WriteFile("report.json", report.Run.Stdout), "-o", format).Stdout
}
