package bonds

import (
	"regexp"
	"slices"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// With only two nodes, no third one can tell whose fault a loss is.
func TestBothEndsBonded(t *testing.T) {
	lab.With(t, lab.Bonding, func(l *lab.Lab) {
		l.Bonded(1, lab.LACP())
		l.Bonded(2, lab.LACP("eth0", "eth1", "eth2"))
		ctl := l.StartMesh()

		deaf := lose(l.Node(2), "eth2", lab.Ingress, lab.IPv4)
		matrix(ctl).WantErrors(slaveLoss("n2", "eth2", lab.Ingress))

		mute := lose(l.Node(1), "eth0", lab.Egress, lab.IPv4)
		matrix(ctl).WantErrors(slaveLoss("n2", "eth2", lab.Ingress), slaveLoss("n1", "eth0", lab.Egress))
		slices.Concat(deaf, mute).mend()

		lose(l.Node(2), "eth1", lab.Both, lab.IPv4, lab.ARP)
		forgetNeighbors(t, l)
		matrix(ctl).WantErrors(slaveLoss("n2", "eth1", lab.Both))
	})
}

// Each slave leads to a switch of its own, so the sender's slave decides the receiver's. MLAG
// switches do the same.
func TestDeafSlaveIsNotBlamedOnItsCounterparts(t *testing.T) {
	lab.With(t, lab.Bonding, func(l *lab.Lab) {
		second := l.NewSwitch("second")
		for k := 1; k <= 3; k++ {
			l.Bonded(k, lab.BondSpec{Host: lab.Aggregation{Mode: lab.RoundRobin}})
			l.Node(k).Port("eth1").Join(second.Link)
		}
		lose(l.Node(3), "eth1", lab.Ingress, lab.IPv4)
		matrix(l.StartMesh()).WantErrors(slaveLoss("n3", "eth1", lab.Ingress))
	})
}

func TestOperatorIsHandedSlaveDirectionAndSwitchPort(t *testing.T) {
	lab.With(t, lab.Bonding, func(l *lab.Lab) {
		l.Plain(1)
		l.Bonded(2, lab.LACP())
		ctl := l.StartMesh()
		l.Node(2).Port("eth0").Announce("leaf1", "Ethernet13")
		l.Node(2).Port("eth1").Announce("leaf2", "Ethernet14")
		lose(l.Node(2), "eth1", lab.Egress, lab.IPv4)
		scope := []string{"--port", "6443", "--network", lab.DataNetwork}

		grid := ctl.Run("matrix", append(scope, "--slaves")...).WantStatus(1).
			WantOutput("n2 bond0: slave eth1 loses everything it sends", "leaf2 Ethernet14")
		wantLines(t, grid, `eth0 sends +✓`, `eth0 receives +✓`, `eth1 sends +✗`, `eth1 receives +✓`)

		dead := ctl.Run("probe", append(scope, "n2:eth1", "n1")...).WantStatus(1)
		wantLines(t, dead, `✗ eth1 sends +0 arrived, \d+ lost`, `✓ eth1 receives`)

		sound := ctl.Run("probe", append(scope, "n2:eth0", "n1")...).WantStatus(0)
		wantLines(t, sound, `✓ eth0 sends`, `✓ eth0 receives`)
	})
}

func wantLines(t *testing.T, result lab.Result, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(`(?m)^ *` + pattern).MatchString(result.Stdout) {
			t.Errorf("want a line like %q:\n%s", pattern, result)
		}
	}
}
