package bonds

import (
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestSoundLACPBondsPass(t *testing.T) {
	lab.With(t, lab.Bonding, func(l *lab.Lab) {
		l.Plain(1, 2)
		l.Bonded(3, lab.LACP())
		l.Bonded(4, lab.LACP())

		l.StartMesh().Report("matrix", "--port", "6443").WantPass().WantPaths(lab.Paths{Passed: 24})
	})
}

// The link and LACP stay sound, so the bond goes on hashing half of its flows onto the dead slave.
func TestLACPSlaveThatLosesWhatItSends(t *testing.T) {
	lab.With(t, lab.Bonding, func(l *lab.Lab) {
		l.Plain(1, 3, 4)
		l.Bonded(2, lab.LACP())
		l.Node(2).Port("eth0").FromHost().Drop(lab.IPv4)
		l.Node(3).ServeTCP(6443)
		if !l.Node(2).SometimesConnects(lab.Data(3), 6443) {
			t.Fatal("the fault is not there")
		}

		l.StartMesh().Report("matrix", "--port", "6443").
			WantErrors(lab.Finding{Code: "bond-slave-loss", Node: "n2", Interface: "eth0", Direction: lab.Egress})
	})
}
