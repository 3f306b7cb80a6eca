package links

import (
	"fmt"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

const ringNetwork = "203.0.113.0/24"

func ring(k int) string { return fmt.Sprintf("203.0.113.%d", k) }

// twoNetworks returns a lab whose nodes have eth0 on the data switch and eth1 on another, and that other switch.
func twoNetworks(t *testing.T, nodes int) (*lab.Lab, *lab.Switch) {
	t.Helper()
	l := lab.NewPlain(t, nodes)
	other := l.NewSwitch("ring")
	for k, n := range l.Nodes() {
		n.Plug("eth1", other, ring(k+1)+"/24")
	}
	return l, other
}

func swap(n *lab.Host, data, other *lab.Switch) {
	n.Port("eth0").Join(other.Link)
	n.Port("eth1").Join(data.Link)
}

func checkBoth(ctl lab.Ctl) lab.Report {
	return ctl.Report("matrix", "--port", "6443,5405/udp", "--network", lab.DataNetwork+","+ringNetwork)
}

var swapped = lab.Finding{Code: "cabling-mismatch", Node: "n2", Text: "eth0 and eth1 are on each other's segment"}

func TestSwappedCablesBehindARPFlux(t *testing.T) {
	l, other := twoNetworks(t, 3)
	swap(l.Node(2), l.Data, other)
	ctl := l.StartMesh()
	announce(l, l.Node(2), "eth0", "ring1", "Ethernet7")
	if !l.Node(1).Connects(lab.Data(2), 9047) {
		t.Fatal("ARP flux does not hide the swap")
	}
	report := checkBoth(ctl).WantErrors(swapped)
	report.WantErrors(lab.Finding{Text: "n2 eth0 is cabled to ring1 Ethernet7"}).WantPaths(lab.Paths{Passed: 8, Failed: 16})
}

func TestSwappedCablesThatStopTraffic(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"rp_filter", "arp_ignore"} {
		t.Run(setting, func(t *testing.T) {
			l, other := twoNetworks(t, 3)
			for _, n := range l.Nodes() {
				n.Sysctl("net.ipv4.conf.all."+setting, "1")
			}
			swap(l.Node(2), l.Data, other)
			checkBoth(l.StartMesh()).WantErrors(swapped)
		})
	}
}

// The host is none of those that broadcast at first, and its other network is not checked.
func TestSwappedCablesWithOneNetworkChecked(t *testing.T) {
	l, other := twoNetworks(t, 5)
	swap(l.Node(5), l.Data, other)
	l.StartMesh().Report("matrix", "--port", "6443", "--network", lab.DataNetwork).
		WantErrors(lab.Finding{Code: "cabling-mismatch", Node: "n5", Interface: "eth0", Text: "and eth1 is"})
}

func TestBothCablesOnOneSegment(t *testing.T) {
	l, other := twoNetworks(t, 3)
	l.Node(3).Port("eth0").Join(other.Link)
	checkBoth(l.StartMesh()).WantErrors(lab.Finding{Code: "cabling-mismatch", Node: "n3", Interface: "eth0", Text: "leads to n1 eth1 and n2 eth1"})
}

func TestCrossedCablesBetweenTwoHosts(t *testing.T) {
	l, other := twoNetworks(t, 2)
	swap(l.Node(2), l.Data, other)
	report := checkBoth(l.StartMesh()).WantErrors(lab.Finding{Code: "cabling-mismatch", Peer: "n1", Text: "which is wrong cannot be told"})
	if node := report.GetFindings()[0].GetNode(); node != "" {
		t.Errorf("blamed %s, which is a guess", node)
	}
}

func TestTwoSubnetsOnOneSegment(t *testing.T) {
	l, other := twoNetworks(t, 3)
	other.Trunk(l.Data)
	// Each is as ARP flux may leave it.
	l.Node(1).Link("eth0").SetNeighbor(lab.Data(2), l.Node(2).Link("eth1").MAC())
	l.Node(3).Link("eth0").SetNeighbor(lab.Data(2), l.Node(2).Link("eth1").MAC())
	checkBoth(l.StartMesh()).WantPass()
}

func TestOneSubnetOnTwoFabrics(t *testing.T) {
	l := lab.NewPlain(t, 2)
	other := l.NewSwitch("other")
	for k, n := range l.Nodes() {
		n.Plug("eth1", other, lab.Data(11+k)+"/24")
	}
	l.StartMesh().Report("matrix", "--port", "6443", "--network", lab.DataNetwork).WantPass()
}

func TestSegmentsWithoutBroadcasts(t *testing.T) {
	l, _ := twoNetworks(t, 3)
	l.Node(2).Port("eth0").ToHost().Drop(lab.To("255.255.255.255"))
	l.Node(2).Port("eth0").FromHost().Drop(lab.To("255.255.255.255"))
	checkBoth(l.StartMesh()).WantPass()
}

// n3's subnet reaches it through a router's proxy ARP, on the segment where its peers have their other cards.
func TestSubnetStretchedByProxyARP(t *testing.T) {
	l, other := twoNetworks(t, 3)
	l.Node(3).Port("eth0").Join(other.Link)
	for _, n := range l.Nodes() {
		n.Sysctl("net.ipv4.conf.all.arp_ignore", "1")
	}
	router := l.Router()
	router.Plug("near", l.Data, lab.Data(254)+"/24")
	router.Plug("far", other, lab.Data(253)+"/32")
	router.SetRoute(lab.Route{To: lab.Data(3) + "/32", Device: "far"})
	for _, device := range []string{"near", "far"} {
		router.Sysctl("net.ipv4.conf."+device+".proxy_arp", "1")
		router.Sysctl("net.ipv4.neigh."+device+".proxy_delay", "0")
	}
	checkBoth(l.StartMesh()).WantPass()
}

func TestDeadCableIsNoWrongCable(t *testing.T) {
	l, other := twoNetworks(t, 3)
	other.Trunk(l.Data)
	for _, n := range l.Nodes() {
		n.Sysctl("net.ipv4.conf.all.arp_ignore", "1")
	}
	l.Node(2).Port("eth0").Leave()
	checkBoth(l.StartMesh()).WantErrors(lab.Finding{Code: "link-loss", Node: "n2", Interface: "eth0"})
}

func TestFindingsNameSwitchPorts(t *testing.T) {
	l := lab.NewPlain(t, 3)
	ctl := l.StartMesh()
	announce(l, l.Node(3), "eth0", "leaf2", "Ethernet14")
	l.Node(3).Port("eth0").ToHost().Drop(lab.TCP(6443))
	ctl.Report("matrix", "--port", "6443,5405/udp", "--network", lab.DataNetwork).
		WantErrors(lab.Finding{Code: "network-block", Node: "n3", Text: "n3 eth0 is cabled to leaf2 Ethernet14"})
}
