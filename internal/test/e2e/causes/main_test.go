package causes

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

const (
	pass     = command.StatusPass
	fail     = command.StatusFail
	badUsage = command.StatusUsage
)

// explain saves a report and has probemeshctl diagnose it again, with neither mesh nor token.
func explain(t *testing.T, l *lab.Lab, report lab.Report, flags ...string) lab.Result {
	t.Helper()
	if err := os.WriteFile(filepath.Join(l.Dir, "report.json"), []byte(report.Run.Stdout), 0o600); err != nil {
		t.Fatal(err)
	}
	return l.Operator.Run(l.CtlPath(), append([]string{"explain", "report.json"}, flags...)...)
}

// flat returns a lab of nodes 1 to count on one switch, for a test that runs beside others.
func flat(t *testing.T, count int) *lab.Lab {
	t.Helper()
	return labOf(t, count, (*lab.Lab).Plain)
}

// routed is like flat, with each node in a rack of its own.
func routed(t *testing.T, count int) *lab.Lab {
	t.Helper()
	return labOf(t, count, (*lab.Lab).Routed)
}

func labOf(t *testing.T, count int, add func(*lab.Lab, ...int)) *lab.Lab {
	t.Helper()
	t.Parallel()
	l := lab.New(t)
	for k := range count {
		add(l, k+1)
	}
	return l
}

func matrix(l *lab.Lab, ports string, flags ...string) lab.Report {
	return l.StartMesh().Report("matrix", append([]string{"--port", ports}, flags...)...)
}

func acrossRacks(l *lab.Lab, ports string) lab.Report {
	return matrix(l, ports, "--network", lab.RoutedNetwork)
}

// wantSaid checks that the first finding has each text among its words, in any letter case.
func wantSaid(t *testing.T, report lab.Report, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !says(report, text) {
			t.Errorf("want the finding to say %q:\n%s", text, report)
		}
	}
}

func says(report lab.Report, text string) bool {
	return len(report.GetFindings()) > 0 && lab.Finding{Text: text}.Matches(report.GetFindings()[0])
}
