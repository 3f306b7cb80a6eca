package e2e

import (
	"fmt"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestSoundHostsPass(t *testing.T) {
	l := lab.NewPlain(t, 4)
	l.Node(2).ServeTCP(6443)

	// Twelve ordered pairs, on two networks and three ports.
	l.StartMesh().Report("matrix", "--port", "6443/tcp,7946/udp,icmp").WantPass().WantPaths(lab.Paths{Passed: 72})
}

func TestDualStackChecksBothFamilies(t *testing.T) {
	l := lab.NewPlain(t, 2)
	l.DualStack(1, 2)
	ctl := l.StartMesh()
	ctl.Report("matrix", "--port", "6443/tcp,7946/udp,icmp").WantPass().WantPaths(lab.Paths{Passed: 18})

	l.Node(2).Firewall(lab.Input).Drop(lab.IPv6, lab.TCP(6443))
	ctl.Report("matrix", "--port", "6443").
		WantErrors(lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Ingress}).
		WantPaths(lab.Paths{Passed: 5, Failed: 1})
}

func TestOnlyThePortUnderTestNeedBeOpen(t *testing.T) {
	l := lab.NewPlain(t, 3)
	for _, node := range l.Nodes() {
		input := node.Firewall(lab.Input)
		input.Accept(lab.Established)
		input.Accept(lab.TCP(2379))
		input.Drop(lab.On("eth0"))
	}
	l.Node(3).ServeTCP(2379)
	l.Node(3).ServeTCP(2380)
	if l.Node(1).Connects(lab.Data(3), 2380) {
		t.Fatal("the firewall admits another port")
	}

	l.StartMesh().Report("matrix", "--port", "2379").WantPass().WantPaths(lab.Paths{Passed: 12})
}

func TestIPv6OnlyHosts(t *testing.T) {
	l := lab.NewPlain(t, 0)
	for k := 1; k <= 3; k++ {
		l.NewNode(k).Plug("eth0", l.Mgmt, lab.Mgmt6(k)+"/64")
	}
	l.Operator.Link("mgmt0").AddAddress(lab.Mgmt6(254) + "/64")
	l.Seed = lab.Mgmt6(1)

	l.StartMesh().Report("matrix", "--port", "6443/tcp,7946/udp,icmp").WantPass().WantPaths(lab.Paths{Passed: 18})
	wantAdvertised(t, gossipAt(t, l, l.Seed), "n3", lab.Mgmt6(3))
}

func TestRoutedRacks(t *testing.T) {
	l := lab.NewPlain(t, 0)
	l.Routed(1, 2, 3)

	l.StartMesh().Report("matrix", "--port", "6443").WantPass().WantPaths(lab.Paths{Passed: 12})
}

// A running cluster leaves addresses on its nodes that are not meant to reach each other.
func TestClusterClutterIsNoFault(t *testing.T) {
	l := lab.NewPlain(t, 3)
	l.Node(2).Link("eth0").AddAddress(lab.Data(200) + "/32") // the API's floating address
	for i, node := range l.Nodes() {
		node.Link("eth0").AddAddress("2001:db8:69::2/125", "169.254.0.2/29") // the same on every node, as OVN's are
		node.AddBridge("kube-ipvs0", "203.0.113.1/32").Down()
		pods := node.AddBridge("cni0", fmt.Sprintf("198.19.%d.1/24", i))
		node.AddVeth("veth0", "pod0").Join(pods)
		node.ServeTCP(10250)
	}

	report := l.StartMesh().Report("matrix", "--port", "10250").WantPass().
		WantWarnings(lab.Finding{Code: "address-duplicate", Text: "2001:db8:69::2/125"})
	if report.Paths().Passed < 12 {
		t.Errorf("want at least the nodes' own 12 paths:\n%s", report)
	}
}
