package firewall

import (
	"net/netip"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestWhatKubeProxyMakesOfAPort(t *testing.T) {
	const unknown, free, idle, served = pb.NodePortUse_NODE_PORT_USE_UNSPECIFIED, pb.NodePortUse_NODE_PORT_USE_FREE,
		pb.NodePortUse_NODE_PORT_USE_IDLE, pb.NodePortUse_NODE_PORT_USE_SERVED
	for name, test := range map[string]struct {
		rules string
		want  map[string]pb.NodePortUse
	}{
		"IPVS, whose packets do cross the input chain": {`*nat
:KUBE-NODE-PORT -
:KUBE-MARK-MASQ -
-A PREROUTING -m addrtype --dst-type LOCAL -j KUBE-NODE-PORT
-A KUBE-NODE-PORT -p tcp -m set --match-set KUBE-NODE-PORT-TCP dst -j KUBE-MARK-MASQ
-A POSTROUTING -m mark --mark 0x4000 -j MASQUERADE
COMMIT
*filter
-A INPUT -p tcp --dport 30001:30002 -j DROP
COMMIT
`, map[string]pb.NodePortUse{"30000": served, "30001": unknown, "30002": unknown, "30003": unknown}},
		"iptables": {`*nat
:KUBE-NODEPORTS -
:KUBE-XLB-A -
:KUBE-MARK-DROP -
-A PREROUTING -m addrtype --dst-type LOCAL -j KUBE-NODEPORTS
-A KUBE-NODEPORTS -p tcp --dport 30000 -j KUBE-XLB-A
-A KUBE-XLB-A -m comment --comment "a/b has no local endpoints" -j KUBE-MARK-DROP
-A KUBE-MARK-DROP -j MARK --or-mark 0x8000
-A POSTROUTING -m mark --mark 0x4000 -j MASQUERADE
COMMIT
*raw
-A PREROUTING -p tcp --dport 30002 -j DROP
COMMIT
*filter
:INPUT DROP
:KUBE-EXTERNAL-SERVICES -
-A INPUT -j KUBE-EXTERNAL-SERVICES
-A KUBE-EXTERNAL-SERVICES -d 192.0.2.1 -p tcp --dport 443 -m comment --comment "a/c has no endpoints" -j REJECT
COMMIT
`, map[string]pb.NodePortUse{"30000": idle, "30001": free, "30002": unknown, "443": unknown}},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			l.host.run("ipset restore", "create KUBE-NODE-PORT-TCP bitmap:port range 0-65535\nadd KUBE-NODE-PORT-TCP 30000-30001\n")
			l.host.run(iptables, test.rules)
			ruleset := l.snapshot()
			for number, want := range test.want {
				p := l.probe("in tcp " + number + " 192.0.2.2")
				p.NodePort = p.Destination.Port() >= 30000
				if got := ruleset.Explain(p); got.GetNodePort() != want {
					t.Errorf("port %s: got %s, want %s", number, got, want)
				}
			}
		})
	}
}

func TestStockFirewallsPassNeighborDiscovery(t *testing.T) {
	for loader, file := range map[string]string{ip6tables: "ufw.ip6tables", legacy6: "ufw.ip6tables", nft: "firewalld.nft"} {
		l := newLab(t)
		l.host.run(loader, testdata(t, file))
		own := netip.MustParsePrefix("2001:db8::1/64")
		if blocks := l.snapshot().NeighborBlocks(own.Addr(), own.Masked(), []Device{eth0}); blocks != nil {
			t.Errorf("%s: got %v", file, blocks)
		}
	}
}
