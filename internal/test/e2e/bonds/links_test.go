package bonds

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestRatesAndCablesOfSlaves(t *testing.T) {
	lab.With(t, lab.Bonding|lab.VLANs, func(*lab.Lab) {
		t.Run("LACP", func(t *testing.T) { slowSlavesAndOneSwitch(lab.New(t)) })
		t.Run("other modes", func(t *testing.T) { ratesInOtherModes(t, lab.New(t)) })
	})
}

func slowSlavesAndOneSwitch(l *lab.Lab) {
	const usual, slow = 12, 2
	l.Bonded(1, lab.LACP())
	l.Bonded(2, lab.LACP())
	l.Bonded(3, lab.LACP())
	for k, n := range l.Nodes() {
		n.Link("bond0").AddVLAN("bond0.7", 7, fmt.Sprintf("198.18.7.%d/24", k+1))
		for _, slave := range []string{"eth0", "eth1"} {
			n.Port(slave).Throttle(usual)
		}
	}
	ctl := l.StartMesh()
	announce := func(switches ...string) {
		for i, system := range switches {
			l.Node(i/2+1).Port([]string{"eth0", "eth1"}[i%2]).Announce(system, fmt.Sprint("Ethernet", i+1))
		}
	}

	announce("leaf1", "leaf2", "leaf1", "leaf2", "leaf1", "leaf2")
	matrixOn(ctl, lab.DataNetwork+",198.18.7.0/24").WantPass()

	announce("leaf1", "leaf2", "leaf1", "leaf1", "leaf1", "leaf2")
	l.Node(3).Port("eth1").Throttle(slow)
	l.Node(1).Link("eth0").Throttle(slow)
	matrix(ctl, "--throughput", "--timeout", "5m").
		WantErrors(
			lab.Finding{Code: "link-slow", Node: "n3", Interface: "eth1", Direction: lab.Ingress, Text: "leaf2 Ethernet6"},
			lab.Finding{Code: "link-slow", Node: "n1", Interface: "eth0", Direction: lab.Egress}).
		WantWarnings(lab.Finding{Code: "cabling-mismatch", Node: "n2", Interface: "bond0", Text: "one switch, leaf1"})
}

func ratesInOtherModes(t *testing.T, l *lab.Lab) {
	t.Helper()
	l.Bonded(1, inMode(lab.ActiveBackup))
	l.Bonded(2, inMode(lab.RoundRobin))
	l.Bonded(3, inMode(lab.XOR))
	for _, n := range l.Nodes() {
		n.Port("eth0").Throttle(12)
		n.Port("eth1").Throttle(12)
	}
	report := matrix(l.StartMesh(), "--throughput", "--timeout", "5m").WantPass().MayWarn(lab.Finding{Code: "bond-slave-unverified", Node: "n1"})
	for _, text := range []string{"a standby carries no connection", "out of n2 bond0 is that of all its cables together"} {
		if !slices.ContainsFunc(report.GetNotes(), func(note string) bool { return strings.Contains(note, text) }) {
			t.Errorf("want a note with %q:\n%s", text, report)
		}
	}
}
