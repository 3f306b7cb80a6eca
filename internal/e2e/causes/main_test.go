package causes

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/probemesh/probemesh/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// The exit statuses, written out because scripts depend on the numbers.
const (
	pass     = 0
	fail     = 1
	badUsage = 2
)

// explain saves a report and has probemeshctl diagnose it again, with neither mesh nor token.
func explain(t *testing.T, l *lab.Lab, report lab.Report, flags ...string) lab.Result {
	t.Helper()
	if err := os.WriteFile(filepath.Join(l.Dir, "report.json"), []byte(report.Run.Stdout), 0o600); err != nil {
		t.Fatal(err)
	}
	return l.Operator.Run(l.CtlPath(), append([]string{"explain", "report.json"}, flags...)...)
}
