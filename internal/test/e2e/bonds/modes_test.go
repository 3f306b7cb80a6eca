package bonds

import (
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestDeadSlaveIsNamedInEachMode(t *testing.T) {
	for _, spec := range modes {
		t.Run(spec.Host.Mode.String(), func(t *testing.T) {
			lab.With(t, lab.Bonding, func(l *lab.Lab) {
				l.Plain(1, 2)
				l.Bonded(3, spec) // eth0 is the active slave, where there is one.
				ctl := l.StartMesh()
				hasStandby, standby := spec.Host.Mode == lab.ActiveBackup, unverified("n3", "eth1", "--probe-standby")

				mute := lose(l.Node(3), "eth0", lab.Egress, lab.IPv4)
				want := slaveLoss("n3", "eth0", lab.Egress)
				if hasStandby { // With no sibling to compare, one UDP port might just be blocked.
					matrix(ctl).WantErrors(want).WantWarnings(standby)
				} else {
					udpMatrix(ctl).WantErrors(want)
				}
				mute.mend()

				lose(l.Node(3), "eth0", lab.Ingress, lab.IPv4)
				report := udpMatrix(ctl).WantErrors(slaveLoss("n3", "eth0", lab.Ingress))
				if hasStandby {
					report.WantWarnings(standby)
				}
			})
		})
	}
}

// Every peer is bonded too, and every other bond has a dead slave of its own.
func TestDeadSlaveIsNamedUnderEachHashPolicy(t *testing.T) {
	policies := []netlink.BondXmitHashPolicy{lab.Layer2, lab.Layer23, lab.Layer34, lab.Encap23, lab.Encap34, lab.VLANSrcMAC}
	lab.With(t, lab.Bonding, func(l *lab.Lab) {
		var want []lab.Finding
		for i, policy := range policies {
			bond := l.Bonded(i+1, lab.BondSpec{Host: lab.Aggregation{Mode: lab.XOR, Hash: policy}, Switch: byPorts})
			node, slave := l.Node(i+1), bond.Slaves[i%2].Name
			lose(node, slave, lab.Egress, lab.IPv4)
			want = append(want, slaveLoss(node.Name, slave, lab.Egress))
		}
		udpMatrix(l.StartMesh()).WantErrors(want[0], want[1:]...)
	})
}

// Under vlan+srcmac, everything that a host sends untagged takes one slave.
func TestSlaveThatTheHashNeverPicks(t *testing.T) {
	lab.With(t, lab.Bonding, func(l *lab.Lab) {
		l.Plain(1)
		l.Bonded(2, lab.BondSpec{Host: lab.Aggregation{Mode: lab.XOR, Hash: lab.VLANSrcMAC}, Switch: byPorts})
		l.Node(1).ServeTCP(6443)
		sentByEth0 := l.Node(2).Port("eth0").FromHost().Count(lab.TCP(6443))
		l.Node(2).Send("tcp", lab.Data(1), 6443, "")
		idle := "eth0"
		if sentByEth0.Packets() > 0 {
			idle = "eth1"
		}

		lose(l.Node(2), idle, lab.Egress, lab.IPv4)
		udpMatrix(l.StartMesh()).WantErrors(slaveLoss("n2", idle, lab.Egress))
	})
}
