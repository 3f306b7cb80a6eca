package tunnels

import (
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestTunnelsPassBeforeAnyHostHasOne(t *testing.T) {
	l := newLab(t)
	l.Plain(1, 2)
	l.DualStack(1, 2)
	ctl := l.StartMesh()
	ctl.Report("matrix", onData(everyTunnel+",8472/udp")...).WantPass().WantPaths(lab.Paths{Passed: 2 * 2 * 6})
	ctl.Run("probe", "n1", "n2", "--port", "ipip", "--network", lab.DataNetwork).WantStatus(0).WantOutput("n2 admits it", "largest packet 1500 bytes")
}

func TestTheRuleThatStopsEachTunnelIsNamed(t *testing.T) {
	l := newLab(t, "nft")
	l.Plain(1, 2)
	l.DualStack(1, 2)
	l.Node(2).Nft(`table inet site { chain input { type filter hook input priority 0
		icmp type echo-request drop
		udp dport 8472 @th,64,32 0x08000000 drop
		udp dport 6081 reject
		meta l4proto { 4, 41 } drop
		esp spi 1-15 accept
		meta l4proto esp drop
	}; }`)
	l.Node(1).Nft(`table inet site { chain output { type filter hook output priority 0; meta l4proto 112 drop; }; }`)
	atN2 := func(port, rule string) lab.Finding {
		return lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Ingress, Port: port, Text: "chain input: " + rule}
	}
	l.StartMesh().Report("matrix", onData(everyTunnel+",8472/udp")...).WantErrors(
		atN2("8472/vxlan", "udp dport 8472"), atN2("6081/geneve", "udp dport 6081"), atN2("ipip", "meta l4proto"), atN2("esp", "meta l4proto"),
		lab.Finding{Code: "firewall-block", Node: "n1", Direction: lab.Egress, Port: "vrrp", Text: "chain output: meta l4proto"},
	).WantPaths(lab.Paths{Passed: 14, Failed: 10})
}

func TestANetworkThatCarriesOnlyPlainDatagrams(t *testing.T) {
	l := newLab(t, "nft")
	l.Routed(1, 2)
	l.Router().Nft(`table inet site { chain forward { type filter hook forward priority 0
		udp dport 8472 @th,64,32 0x08000000 drop
		udp dport 6081 @th,80,16 0x6558 drop
		ip protocol { 4, 50, 112 } drop
	}; }`)
	ctl := l.StartMesh()
	ctl.Report("matrix", "--port", "8472/udp,8472/vxlan", "--network", lab.RoutedNetwork).
		WantErrors(lab.Finding{Code: "network-block", Port: "8472/vxlan", Text: "Plain datagrams to 8472/udp arrive"}).
		WantPaths(lab.Paths{Passed: 2, Failed: 2})
	ctl.Report("matrix", "--port", "179,6081/geneve,ipip,esp,vrrp", "--network", lab.RoutedNetwork).
		WantErrors(lab.Finding{Code: "network-block", Port: "6081/geneve", Text: "esp is IP protocol 50"}).
		WantPaths(lab.Paths{Passed: 2, Failed: 8})
}

// The second run finds the state that the first has left in both directions, and every probe gets through.
func TestAReplyIsNoProofThatAFirewallIsOpen(t *testing.T) {
	l := newLab(t, "nft")
	l.Plain(1, 2)
	l.DualStack(1, 2)
	l.Node(2).Nft(`table inet site {
		chain input { type filter hook input priority 0; ct state established accept; meta l4proto { 4, 41 } drop; }
		chain output { type filter hook output priority 0; ct state established accept; meta l4proto esp drop; }
	}`)
	ctl := l.StartMesh()
	for range 2 {
		ctl.Report("matrix", onData("ipip,esp,vrrp")...).WantErrors(
			lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Ingress, Port: "ipip", Text: "only as replies"},
			lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Egress, Port: "esp", Text: "chain output"},
		).WantPaths(lab.Paths{Passed: 8, Failed: 4})
	}
}

func TestTunnelsAreUncheckedWithoutRawSockets(t *testing.T) {
	l := newLab(t)
	l.Plain(1, 2)
	l.Node(2).Withhold(lab.NetRaw)
	l.StartMesh().Report("matrix", "--port", "8472/vxlan,ipip", "--network", lab.DataNetwork).WantPaths(lab.Paths{Passed: 1, Unchecked: 3})
}

func TestAFirewallOpenedForATunnelMeetsABlockedRange(t *testing.T) {
	l := newLab(t)
	l.Plain(1, 2)
	for _, node := range l.Nodes() {
		addVXLAN(node, 1450)
		node.Firewall(lab.Input).Drop(lab.UDP(8473))
	}
	spec := l.WriteFile("spec.yaml", "version: 1\nprofiles: [flannel]\nrules: [{from: all, to: all, ports: [8472-8473/udp], expect: blocked}]\n")
	l.StartMesh().Report("check", "--spec", spec, "--network", lab.DataNetwork).WantPass().WantPaths(lab.Paths{Passed: 4})
}
