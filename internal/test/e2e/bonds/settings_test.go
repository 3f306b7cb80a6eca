package bonds

import (
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestStandby(t *testing.T) {
	lab.With(t, lab.Bonding, func(l *lab.Lab) {
		l.Plain(1)
		l.Bonded(2, inMode(lab.ActiveBackup)).Prefer("eth1") // The standby is the slave whose MAC the bond took.
		ctl := l.StartMesh()

		// Listening cannot show that a standby is mute, and the report says so.
		mute := lose(l.Node(2), "eth0", lab.Egress, lab.IPv4)
		matrix(ctl).WantPass().WantWarnings(unverified("n2", "eth0", "--probe-standby"))
		matrix(ctl, "--probe-standby").WantErrors(slaveLoss("n2", "eth0", lab.Egress))
		mute.mend()

		l.Node(2).Port("eth0").Leave()
		matrix(ctl).WantErrors(slaveLoss("n2", "eth0", lab.Ingress))
		matrix(ctl, "--probe-standby").WantErrors(slaveLoss("n2", "eth0", lab.Both))
	})
}

func TestLACPFaults(t *testing.T) {
	lab.With(t, lab.Bonding, func(l *lab.Lab) {
		l.Plain(1)
		lacp := lab.LACP()
		l.Bonded(2, lab.BondSpec{Host: lacp.Host})

		// A port channel with a plain NIC on it.
		nic, port := l.Managed(3).Cable("eth0")
		joinChannel(l, "channel3", port)
		nic.AddAddress(lab.Data(3) + "/24")
		nic.Up()

		// The second slave is on a port channel of its own.
		l.Bonded(4, lacp)
		stray := l.Node(4).Port("eth1")
		stray.Leave()
		joinChannel(l, "channel4", stray)

		ctl := l.StartMesh()
		l.Await("n2 to give up on a partner", func() bool { return slaveState(l.Node(2), "eth0").State == netlink.BondStateActive })
		l.Await("n4 to split", func() bool {
			first, second := slaveState(l.Node(4), "eth0"), slaveState(l.Node(4), "eth1")
			return first.AggregatorId != second.AggregatorId && second.AggregatorId != 0
		})
		l.Await("n3 to hear LACP", func() bool {
			for _, link := range ctl.Report("nodes").Node("n3").GetHost().GetLinks() {
				if link.GetLacpHeardFrom() != "" {
					return true
				}
			}
			return false
		})
		matrix(ctl).WantErrors(
			lab.Finding{Code: "lacp-no-partner", Node: "n2", Interface: "bond0"},
			lab.Finding{Code: "lacp-split", Node: "n4", Interface: "bond0", Text: "partner " + l.Fabric.Link("channel4").MAC()}).
			WantWarnings(lab.Finding{Code: "lacp-no-partner", Node: "n3", Interface: "eth0", Text: "fallback"})
	})
}

// joinChannel makes a switch port the only one of a new LACP port channel.
func joinChannel(l *lab.Lab, name string, port *lab.Port) {
	device := netlink.NewLinkBond(netlink.LinkAttrs{Name: name, TxQLen: -1})
	device.Mode, device.LacpRate = lab.Dynamic, netlink.BOND_LACP_RATE_FAST
	channel := l.Fabric.AddLink(device)
	port.Down()
	port.SetMAC("02:00:5e:20:00:0" + name[len(name)-1:])
	port.Join(channel)
	channel.Join(l.Data.Link)
}

func slaveState(host *lab.Host, slave string) *netlink.BondSlave {
	return host.Link(slave).State().Attrs().Slave.(*netlink.BondSlave)
}

func TestSettingsThatWillFail(t *testing.T) {
	lab.With(t, lab.Bonding, func(l *lab.Lab) {
		l.Plain(1)
		unmonitored := inMode(lab.XOR)
		unmonitored.Host.Tune = func(bond *netlink.Bond) { bond.Miimon = 0 }
		l.Bonded(2, unmonitored)
		l.Bonded(3, lab.BondSpec{Host: lab.Aggregation{Mode: lab.XOR}})
		ctl := l.StartMesh()

		noMonitor := lab.Finding{Code: "bond-config", Node: "n2", Interface: "bond0", Text: "miimon"}
		noAggregate := lab.Finding{Code: "bond-config", Node: "n3", Interface: "bond0", Text: "needs aggregated switch ports"}
		matrix(ctl).WantPass().WantWarnings(noMonitor, noAggregate)

		l.Node(2).Port("eth1").Down()
		l.Bonded(4, lab.BondSpec{Host: lab.Aggregation{Mode: lab.ActiveBackup}, Switch: byPorts})
		matrix(l.StartMesh()).WantErrors(
			lab.Finding{Code: "bond-slave-down", Node: "n2", Interface: "eth1"},
			lab.Finding{Code: "bond-config", Node: "n4", Interface: "bond0", Text: "a slave that the bond is not using"},
		).WantWarnings(noMonitor, noAggregate, unverified("n4", "eth1", "--probe-standby"))
	})
}
