package causes

import (
	"slices"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestContainerBridgeCoversARack(t *testing.T) {
	l := routed(t, 3)
	l.Node(2).AddBridge("docker0", "198.18.1.129/24")
	acrossRacks(l, "10250").WantErrors(lab.Finding{Code: "route-conflict", Node: "n2", Interface: "docker0"})
}

func TestNoRouteOutOfTheRack(t *testing.T) {
	l := routed(t, 3)
	l.Node(1).RemoveRoute(lab.Route{To: "0.0.0.0/0", Via: lab.Gateway(1)})
	acrossRacks(l, "10250").WantErrors(lab.Finding{Code: "route-conflict", Node: "n1"}).
		WantPaths(lab.Paths{Passed: 2, Failed: 4})
}

// The route and the filter do the harm together, so either code will do if the filter is named.
func TestStrictReversePath(t *testing.T) {
	l := routed(t, 3)
	l.Node(2).SetRoute(lab.Route{To: "0.0.0.0/0", Via: lab.Mgmt(254)})
	l.Node(2).Sysctl("net.ipv4.conf.all.rp_filter", "1")
	report := acrossRacks(l, "10250")
	want := lab.Finding{Code: "route-conflict", Node: "n2", Text: "rp_filter"}
	if !slices.ContainsFunc(report.GetFindings(), want.Matches) {
		want.Code = "reverse-path-filter"
	}
	report.WantErrors(want)
}

func TestSwitchesLoseTheirTrunk(t *testing.T) {
	l := flat(t, 5)
	annex := l.NewSwitch("annex")
	for _, k := range []int{2, 5} {
		l.Node(k).Port("eth0").Join(annex.Link)
	}
	annex.Trunk(l.Data).Down()
	wantSaid(t, matrix(l, "10250").WantErrors(lab.Finding{Code: "partition"}), "n1", "n2", "n3", "n4", "n5")
}

func TestUnrelatedFaultsStaySeparate(t *testing.T) {
	l := flat(t, 6)
	l.Node(5).Firewall(lab.Input).Drop(lab.TCP(2379))
	l.Node(2).Port("eth0").Leave()
	l.Node(1).Port("eth0").ToHost().Drop(lab.From(lab.Data(3)), lab.TCP(2380))
	matrix(l, "2379,2380").WantErrors(
		lab.Finding{Code: "firewall-block", Node: "n5", Direction: lab.Ingress, Port: "2379/tcp"},
		lab.Finding{Code: "link-loss", Node: "n2", Interface: "eth0"},
		lab.Finding{Code: "network-block", Node: "n3", Peer: "n1", Port: "2380/tcp"},
	)
}
