package bonds

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestSlaveThatEatsNeighborDiscovery(t *testing.T) {
	lab.With(t, lab.Bonding, func(l *lab.Lab) {
		l.Plain(1, 2)
		l.DualStack(1, 2)
		l.Bonded(3, lab.LACP()).AddAddress(lab.Data6(3) + "/64")
		ctl := l.StartMesh()

		// The hash gives neighbour discovery to one of the two.
		for _, slave := range []string{"eth0", "eth1"} {
			mute := lose(l.Node(3), slave, lab.Egress, lab.IPv6)
			forgetNeighbors(t, l)
			matrixOn(ctl, lab.Data6Network).WantErrors(slaveLoss("n3", slave, lab.Egress))
			mute.mend()
		}
		lose(l.Node(3), "eth0", lab.Ingress, lab.IPv4, lab.IPv6, lab.ARP)
		forgetNeighbors(t, l)
		matrixOn(ctl, lab.DataNetwork+","+lab.Data6Network).WantErrors(slaveLoss("n3", "eth0", lab.Ingress))
	})
}

func TestRoutedPeers(t *testing.T) {
	lab.With(t, lab.Bonding, func(l *lab.Lab) {
		l.Routed(1)
		l.Router().Plug("rack2", l.Data, lab.Gateway(2)+"/24")
		node := l.Managed(2)
		node.PlugBond("bond0", l.Data, lab.LACP(), lab.Routed(2)+"/24")
		node.SetRoute(lab.Route{To: "0.0.0.0/0", Via: lab.Gateway(2)})
		ctl := l.StartMesh()

		// Whichever of the two has the gateway's ARP, one of the runs has to find the gateway by the other.
		for _, slave := range []string{"eth0", "eth1"} {
			dead := lose(node, slave, lab.Both, lab.IPv4, lab.ARP)
			forgetNeighbors(t, l)
			matrixOn(ctl, lab.RoutedNetwork).WantErrors(slaveLoss("n2", slave, lab.Both))
			dead.mend()
		}
	})
}

func TestVLANMissingOnOneSlave(t *testing.T) {
	const tagged = "203.0.113.0/24"
	address := func(k int) string { return fmt.Sprintf("203.0.113.%d/24", k) }
	lab.With(t, lab.Bonding|lab.VLANs, func(l *lab.Lab) {
		l.Plain(1)
		l.Node(1).Link("eth0").AddVLAN("cluster", 100, address(1))
		l.Bonded(2, lab.LACP()).AddVLAN("cluster", 100, address(2))
		// A hypervisor's layout: a bridge over a VLAN over the bond.
		l.Bonded(3, inMode(lab.ActiveBackup)).AddVLAN("cluster", 100).Join(l.Node(3).AddBridge("br100", address(3)))
		lose(l.Node(2), "eth1", lab.Both, lab.Tagged(100))
		lose(l.Node(3), "eth1", lab.Both, lab.Tagged(100))

		active, standby := slaveLoss("n2", "eth1", lab.Both), slaveLoss("n3", "eth1", lab.Ingress)
		active.Text, standby.Text = "on VLAN 100", "on VLAN 100"
		matrixOn(l.StartMesh(), lab.DataNetwork+","+tagged).WantErrors(active, standby)
	})
}

func TestBridgesOverBonds(t *testing.T) {
	lab.Need(t, openVSwitch...)
	lab.With(t, lab.Bonding|lab.OpenVSwitch, func(l *lab.Lab) {
		l.Plain(1)
		linux, open := l.Managed(2), l.Managed(3)
		linux.PlugBond("bond0", l.Data, lab.LACP()).Join(linux.AddBridge("br0", lab.Data(2)+"/24"))
		open.PlugBond("bond0", l.Data, lab.LACP())
		addOpenVSwitch(l, open, lab.Data(3)+"/24", "add-port", "br-ex", "bond0")
		lose(linux, "eth0", lab.Ingress, lab.IPv4)
		lose(open, "eth1", lab.Egress, lab.IPv4)

		matrix(l.StartMesh()).WantErrors(slaveLoss("n2", "eth0", lab.Ingress), slaveLoss("n3", "eth1", lab.Egress))
	})
}

func TestBondsOfUserSpaceAreUnverified(t *testing.T) {
	lab.Need(t, append(openVSwitch, "teamd")...)
	lab.With(t, lab.Team|lab.OpenVSwitch, func(l *lab.Lab) {
		team, open := l.Managed(1), l.Managed(2)
		for _, nic := range []string{"eth0", "eth1"} {
			team.Plug(nic, l.Data).Down()
			open.Plug(nic, l.Data)
		}
		team.Start("teamd", "--config", `{"device": "team0", "runner": {"name": "activebackup"}, "ports": {"eth0": {}, "eth1": {}}}`)
		l.Await("the team's ports", func() bool { return team.Link("eth1").State().Attrs().MasterIndex != 0 })
		team.Link("team0").AddAddress(lab.Data(1) + "/24")
		team.Link("team0").Up()
		addOpenVSwitch(l, open, lab.Data(2)+"/24", "add-bond", "br-ex", "uplink", "eth0", "eth1")
		team.ServeTCP(22)
		l.Await("both bonds to carry traffic", func() bool { return open.Connects(lab.Data(1), 22) })

		matrix(l.StartMesh()).WantPass().
			WantWarnings(unverified("n1", "team0", "eth0 and eth1"), unverified("n2", "br-ex", "eth0 and eth1"))
	})
}

var openVSwitch = []string{"ovsdb-tool", "ovsdb-server", "ovs-vswitchd", "ovs-vsctl"}

// addOpenVSwitch gives a host the bridge br-ex. uplink is the command of ovs-vsctl that connects it.
func addOpenVSwitch(l *lab.Lab, host *lab.Host, address string, uplink ...string) {
	command := func(words ...string) []string {
		return append([]string{"OVS_RUNDIR=" + l.Dir, "OVS_DBDIR=" + l.Dir, "OVS_LOGDIR=" + l.Dir}, words...)
	}
	socket := filepath.Join(l.Dir, "db.sock")
	host.Must("env", command("ovsdb-tool", "create")...)
	host.Start("env", command("ovsdb-server", "--remote=punix:"+socket)...)
	l.Await("Open vSwitch's database", func() bool {
		_, err := os.Stat(socket)
		return err == nil
	})
	host.Start("env", command("ovs-vswitchd")...)
	host.Must("env", append(command("ovs-vsctl", "add-br", "br-ex", "--"), uplink...)...)
	host.Link("br-ex").AddAddress(address)
	host.Link("br-ex").Up()
}

func TestSlaveThatDropsFullSizeFrames(t *testing.T) {
	for _, mode := range []netlink.BondMode{lab.Dynamic, lab.ALB} {
		t.Run(mode.String(), func(t *testing.T) {
			lab.With(t, lab.Bonding, func(l *lab.Lab) {
				l.Plain(1)
				l.Bonded(2, inMode(mode))
				ctl := l.StartMesh()
				want := lab.Finding{Code: "mtu-blackhole", Node: "n2", Interface: "eth1", Text: "above 1400 bytes"}

				want.Direction = lab.Egress
				narrow := lose(l.Node(2), "eth1", lab.Egress, lab.LongerThan(1400))
				matrix(ctl).WantErrors(want)
				narrow.mend()

				want.Direction = lab.Ingress
				lose(l.Node(2), "eth1", lab.Ingress, lab.LongerThan(1400))
				matrix(ctl).WantErrors(want)
			})
		})
	}
}
