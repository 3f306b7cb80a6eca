package field

import (
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestAddressLeftOnABridgePort(t *testing.T) {
	l := threeHosts(t)
	l.DualStack(1, 2, 3)
	n2 := l.Node(2)
	runIP(n2, "link add br7 up type bridge", "link set eth0 master br7", "neigh flush dev eth0")
	ctl := l.StartMesh()
	ctl.Report("matrix", "--port", "6443").WantErrors(lab.Finding{Code: "route-conflict", Node: "n2", Interface: "eth0", Text: "a port of br7"})

	runIP(n2, "address flush dev eth0", "address add "+lab.Data(2)+"/24 dev br7")
	ctl.Report("matrix", "--port", "6443", "--network", lab.DataNetwork).WantPass()
}

func TestSysctlWithholdsARP(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		setting, value, link string
		fault, mend          []string
	}{
		"a second card in one subnet": {"arp_filter", "1", "eth1", nil,
			[]string{"route add " + lab.DataNetwork + " dev eth1 table 7", "rule add from " + lab.Data(13) + " lookup 7"}},
		"an address with no subnet": {"arp_ignore", "2", "eth0",
			[]string{"address flush dev eth0", "address add " + lab.Data(3) + "/32 dev eth0", "route add " + lab.DataNetwork + " dev eth0"},
			[]string{"address del " + lab.Data(3) + "/32 dev eth0", "address add " + lab.Data(3) + "/24 dev eth0"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := threeHosts(t)
			n3 := l.Node(3)
			if c.link == "eth1" {
				n3.Plug("eth1", l.Data, lab.Data(13)+"/24")
			}
			n3.Sysctl("net.ipv4.conf.all.arp_ignore", "1")
			n3.Sysctl("net.ipv4.conf."+c.link+"."+c.setting, c.value)
			runIP(n3, c.fault...)
			ctl, flags := l.StartMesh(), []string{"--port", "6443", "--network", lab.DataNetwork}
			ctl.Report("matrix", flags...).WantErrors(lab.Finding{Code: "route-conflict", Node: "n3", Interface: c.link, Text: c.setting + "=" + c.value})

			runIP(n3, c.mend...)
			ctl.Report("matrix", flags...).WantPass()
		})
	}
}

func TestCardWithoutARP(t *testing.T) {
	l := threeHosts(t)
	runIP(l.Node(2), "link set eth0 arp off")
	ctl := l.StartMesh()
	ctl.Report("matrix", "--port", "6443").WantErrors(lab.Finding{Code: "route-conflict", Node: "n2", Interface: "eth0", Text: "NOARP"})

	for _, k := range []int{1, 3} {
		l.Node(2).Link("eth0").SetNeighbor(lab.Data(k), l.Node(k).Link("eth0").MAC())
		l.Node(k).Link("eth0").SetNeighbor(lab.Data(2), l.Node(2).Link("eth0").MAC())
	}
	ctl.Report("matrix", "--port", "6443").WantPass()
}

func TestEndpointSharesTheCauseOfItsPath(t *testing.T) {
	l := threeHosts(t)
	l.Node(1).ServeTCP(6443)
	l.Node(2).Link("eth0").SetNeighbor(lab.Data(1), "02:00:00:00:00:99")
	l.StartMesh().Report("check", "-f", endpointSpec(l, lab.Data(1)), "--port", "6443", "--probe-timeout", "500ms").
		WantErrors(lab.Finding{Code: "neighbor-stale", Node: "n2"})
}

// An advertisement goes by the neighbour table, so the wrong entry leaves its peer without one.
func TestAWrongIPv6EntryIsOneFinding(t *testing.T) {
	l := threeHosts(t)
	l.DualStack(1, 2, 3)
	ctl, flags := l.StartMesh(), []string{"--port", "6443", "--network", lab.Data6Network}
	l.Node(2).Link("eth0").SetNeighbor(lab.Data6(1), "02:00:00:00:00:99")
	runIP(l.Node(1), "neigh flush dev eth0")
	ctl.Report("matrix", flags...).WantErrors(lab.Finding{Code: "neighbor-stale", Node: "n2"})

	l.Node(2).Link("eth0").SetNeighbor(lab.Data6(1), l.Node(1).Link("eth0").MAC())
	runIP(l.Node(1), "neigh flush dev eth0")
	ctl.Report("matrix", flags...).WantPass()
}
