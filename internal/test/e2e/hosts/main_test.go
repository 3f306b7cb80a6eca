package hosts

import (
	"flag"
	"testing"

	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them fit than there are processors.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	lab.Main(m)
}

const inconclusive = command.StatusInconclusive

func plainLab(t *testing.T, nodes ...int) *lab.Lab {
	t.Helper()
	t.Parallel()
	l := lab.New(t)
	l.Plain(nodes...)
	return l
}

// check returns the flags of a check of one port on the data network, under limits.
func check(l *lab.Lab, limits string) []string {
	spec := l.WriteFile("spec.yaml", "version: 1\nrules: [{from: all, to: all, ports: [6443]}]\nlimits: "+limits)
	return []string{"-f", spec, "--network", lab.DataNetwork}
}
