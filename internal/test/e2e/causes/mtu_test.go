package causes

import (
	"fmt"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestSwitchPortWithSmallMTU(t *testing.T) {
	l := flat(t, 3)
	for _, n := range l.Nodes() {
		n.Link("eth0").NoOffload()
	}
	l.Node(3).Port("eth0").SetMTU(1350)
	matrix(l, "2379").WantErrors(lab.Finding{Code: "mtu-blackhole", Node: "n3", Interface: "eth0"})
}

// The sizes are ones that no table of common MTUs has.
func TestExactPathMTUWithoutICMP(t *testing.T) {
	t.Parallel()
	for size, p := range map[uint16]port{1387: {tcp, 2379}, 1433: {udp, 4789}} {
		t.Run(string(p.protocol), func(t *testing.T) {
			l := flat(t, 3)
			for _, n := range l.Nodes() {
				n.Link("eth0").NoOffload()
				n.Port("eth0").FromHost().Drop(lab.ICMP)
				denyByDefault(n, []port{p})
			}
			l.Node(2).Port("eth0").ToHost().Drop(lab.LongerThan(size))
			l.Node(2).Port("eth0").FromHost().Drop(lab.LongerThan(size))
			matrix(l, p.String()).WantErrors(lab.Finding{Code: "mtu-blackhole", Node: "n2", Interface: "eth0", Text: fmt.Sprint(size)})
		})
	}
}

func TestReportedMTUIsNoFinding(t *testing.T) {
	l := routed(t, 2)
	edge, tunnel := l.NewRouter("edge"), l.NewSwitch("tunnel")
	l.Router().Plug("tunnel", tunnel, "203.0.113.1/24").SetMTU(1412)
	edge.Plug("tunnel", tunnel, "203.0.113.2/24").SetMTU(1412)
	edge.Plug("rack", l.Data, lab.Gateway(3)+"/24")
	l.Managed(3).Plug("eth0", l.Data, lab.Routed(3)+"/24")
	l.Node(3).SetRoute(lab.Route{To: "0.0.0.0/0", Via: lab.Gateway(3)})
	edge.SetRoute(lab.Route{To: "0.0.0.0/0", Via: "203.0.113.1"})
	l.Router().SetRoute(lab.Route{To: "198.18.3.0/24", Via: "203.0.113.2"})
	for _, n := range l.Nodes() {
		n.Link("eth0").NoOffload()
	}

	acrossRacks(l, "2379,4789/udp,icmp").WantPass()
	if l.Router().Counter("IpFragFails")+edge.Counter("IpFragFails") == 0 {
		t.Error("no probe was too large for the tunnel, so size went untested")
	}
}
