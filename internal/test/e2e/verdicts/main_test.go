package verdicts

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// brokenAndSound runs a test twice, with its fault and without.
func brokenAndSound(t *testing.T, test func(t *testing.T, broken bool)) {
	t.Parallel()
	lab.Need(t, "nft")
	t.Run("broken", func(t *testing.T) { test(t, true) })
	t.Run("sound", func(t *testing.T) { test(t, false) })
}

// wantErrorIf checks that a broken network has exactly one error, and that a sound one passes.
func wantErrorIf(broken bool, report lab.Report, want lab.Finding) lab.Report {
	if broken {
		return report.WantErrors(want)
	}
	return report.WantPass()
}

// wantNoPassInto checks that there are paths to a node, and that each has a verdict other than a pass.
func wantNoPassInto(t *testing.T, report lab.Report, node string) {
	t.Helper()
	into := func(destinations []uint32) (count int) {
		for position := range spans.Set(destinations).All() {
			if report.GetEndpoints()[position].GetNode() == node {
				count++
			}
		}
		return count
	}
	var planned, notPassed int
	for _, row := range report.GetRows() {
		planned += into(row.GetDestinations()) * len(row.GetPorts())
	}
	for _, verdict := range report.GetVerdicts() {
		if verdict.GetVerdict() != pb.Verdict_VERDICT_PASSED {
			notPassed += into(verdict.GetDestinations())
		}
	}
	if planned == 0 || notPassed != planned {
		t.Errorf("%d of the %d paths to %s passed:\n%s", planned-notPassed, planned, node, report)
	}
}

func routed(t *testing.T, count int) *lab.Lab {
	t.Helper()
	t.Parallel()
	l := lab.New(t)
	for k := range count {
		l.Routed(k + 1)
	}
	return l
}

// twoSwitches returns a lab whose nodes are on one subnet, and the near end of the trunk between its switches.
func twoSwitches(t *testing.T, count int, isFar func(k int) bool) (*lab.Lab, *lab.Port) {
	t.Helper()
	t.Parallel()
	l := lab.New(t)
	far := l.NewSwitch("far")
	for k := 1; k <= count; k++ {
		if isFar(k) {
			l.Managed(k).Plug("eth0", far, lab.Data(k)+"/24")
		} else {
			l.Plain(k)
		}
	}
	return l, l.Data.Trunk(far)
}

// matrix checks the eth0 of every node.
func matrix(l *lab.Lab, ports string, flags ...string) lab.Report {
	return l.StartMesh().Report("matrix", slices.Concat([]string{"--port", ports, "--interface", "eth0"}, flags)...)
}

func check(l *lab.Lab, spec string, flags ...string) lab.Report {
	return l.StartMesh().Report("check", slices.Concat([]string{"-f", l.WriteFile("spec.yaml", spec)}, flags)...)
}

// The directions of a switch port, by the names of its hooks.
const (
	fromHost = "ingress"
	toHost   = "egress"
)

// filterPort adds lines in nft's language to a switch port, where no agent can read them.
func filterPort(l *lab.Lab, port *lab.Port, hook string, rules ...string) {
	l.Fabric.Nft(fmt.Sprintf("table netdev cables {\nchain %s_%s {\ntype filter hook %[2]s device %[1]s priority 0\n%[3]s\n}\n}",
		port.Name, hook, strings.Join(rules, "\n")))
}

// filterHost adds rules in nft's language to a host's firewall.
func filterHost(h *lab.Host, hook lab.Hook, rules ...string) {
	h.Nft(fmt.Sprintf("table inet local {\nchain %s {\ntype filter hook %[1]s priority 0\n%s\n}\n}", hook, strings.Join(rules, "\n")))
}
