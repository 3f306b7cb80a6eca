package bonds

import (
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestSoundBondPassesAndIsLeftUndisturbed(t *testing.T) {
	for _, spec := range modes {
		t.Run(spec.Host.Mode.String(), func(t *testing.T) {
			lab.With(t, lab.Bonding, func(l *lab.Lab) { runBesideTraffic(t, l, spec) })
		})
	}
}

func runBesideTraffic(t *testing.T, l *lab.Lab, spec lab.BondSpec) {
	l.Plain(1)
	bond, truth := l.Bonded(2, spec), newTruth()
	if spec.Switch == nil {
		bond.Prefer("eth1") // The bond's MAC is now the permanent one of a slave that must not use it.
	}
	truth.add(l.Node(2), bond, lab.Data(2), spec.Host.Mode)
	ctl := l.StartMesh()
	traffic := []*conversation{startStream(t, l.Node(1), l.Node(2), lab.Data(2)), startPing(t, l.Node(1), lab.Data(2))}
	tables := watchTables(t, l)

	if report := matrix(ctl).WantPass(); spec.Host.Mode == lab.ActiveBackup {
		report.WantWarnings(unverified("n2", "eth0", "--probe-standby"))
	}
	matrix(ctl, "--probe-standby").WantPass()

	for _, c := range traffic {
		if err := c.stop(); err != nil {
			t.Error(err)
		}
	}
	if lies := truth.contradictions(tables.stop()); len(lies) > 0 {
		t.Errorf("the run taught the network what is not true: %q", lies)
	}
}

// The test above means something only if it would notice the hazard that it rules out.
func TestWatcherNoticesAMovedMAC(t *testing.T) {
	lab.With(t, lab.Bonding, func(l *lab.Lab) {
		const experimental = 0x88b5
		bond, truth := l.Bonded(1, inMode(lab.ActiveBackup)), newTruth()
		truth.add(l.Node(1), bond, lab.Data(1), lab.ActiveBackup)
		tables := watchTables(t, l)

		transmit(t, l.Node(1), bond.Slaves[1], "ff:ff:ff:ff:ff:ff", bond.MAC(), experimental, make([]byte, 46))

		if len(truth.contradictions(tables.stop())) == 0 {
			t.Error("a frame with the bond's MAC on its standby went unnoticed")
		}
	})
}
