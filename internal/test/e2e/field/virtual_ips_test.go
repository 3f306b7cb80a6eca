package field

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func endpointSpec(l *lab.Lab, address string) string {
	return l.WriteFile("spec.yaml", fmt.Sprintf("version: 1\nendpoints: [{from: all, url: 'tcp://%s'}]\n", net.JoinHostPort(address, "6443")))
}

func TestBalancerHandsABackendItsOwnConnection(t *testing.T) {
	t.Parallel()
	for family, c := range map[string]struct{ vip, backend, length string }{
		"ip":  {lab.Data(100), lab.Data(1), "/24"},
		"ip6": {lab.Data6(100), lab.Data6(1), "/64"},
	} {
		t.Run(family, func(t *testing.T) {
			l := threeHosts(t)
			l.DualStack(1, 2, 3)
			l.Node(1).ServeTCP(6443)
			lb := l.NewHost("lb")
			lb.Plug("eth0", l.Data, c.vip+c.length)
			lb.Sysctl("net.ipv4.ip_forward", "1")
			lb.Sysctl("net.ipv6.conf.all.forwarding", "1")
			lb.Nft(fmt.Sprintf(`table %[1]s nat {
				chain in { type nat hook prerouting priority -100; tcp dport 6443 dnat to %[2]s; }
				chain out { type nat hook postrouting priority 100; %[1]s saddr != %[2]s meta l4proto tcp masquerade; }
			}`, family, c.backend))
			ctl, spec := l.StartMesh(), endpointSpec(l, c.vip)
			ctl.Report("check", "-f", spec).WantErrors(lab.Finding{Code: "network-block", Node: "n1", Text: "hairpin"})

			lb.Nft("add rule " + family + " nat out meta l4proto tcp masquerade")
			ctl.Report("check", "-f", spec).WantPass()
		})
	}
}

func TestVirtualIPFailedDuplicateDetection(t *testing.T) {
	l := threeHosts(t)
	l.DualStack(1, 2, 3)
	n1, vip := l.Node(1), lab.Data6(100)+"/128 dev eth0"
	n1.ServeTCP(6443)
	runIP(l.Node(2), "address add "+vip+" nodad")
	n1.Sysctl("net.ipv6.conf.eth0.accept_dad", "1")
	runIP(n1, "address add "+vip)
	l.Await("the address is dadfailed", func() bool { return strings.Contains(n1.Must("ip", "address"), "dadfailed") })
	ctl, spec := l.StartMesh(), endpointSpec(l, lab.Data6(100))
	ctl.Report("matrix", "--port", "6443", "--network", lab.Data6Network).WantErrors(lab.Finding{Code: "address-duplicate", Node: "n1", Text: "dadfailed"})

	runIP(l.Node(2), "address del "+vip)
	ctl.Report("check", "-f", spec).WantErrors(lab.Finding{Code: "address-missing", Node: "n1", Interface: "eth0", Text: "dadfailed"})

	runIP(n1, "address del "+vip, "address add "+vip+" nodad")
	for _, n := range l.Nodes() {
		runIP(n, "neigh flush dev eth0")
		l.Await("the new holder answers", func() bool { return n.Connects(lab.Data6(100), 6443) })
	}
	ctl.Report("check", "-f", spec).WantPass()
}
