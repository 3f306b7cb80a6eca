package causes

import (
	"fmt"

	"github.com/probemesh/probemesh/internal/test/lab"
)

var policyKinds = []kind{
	onHost("policy: discards", anywhere, func(w *network, p path) *fault {
		rule := fmt.Sprintf("to %s %s", p.to.address(p.family), pick(w.dice, "blackhole", "unreachable", "prohibit"))
		if p.port.protocol != icmp && w.oneIn(2) {
			rule = fmt.Sprintf("ipproto %s dport %d %s", p.port.protocol, p.port.number, rule)
		}
		return &fault{
			detail: rule,
			plant:  func() { p.from.ip("%s rule add pref 77 %s", p.family.choose("-4", "-6"), rule) },
			want:   at(p.from, "route-conflict").saying("rule 77"),
		}
	}),
	onHost("policy: a VPN takes the route", anywhere, func(_ *network, p path) *fault {
		return &fault{
			plant: func() {
				flag := p.family.choose("-4", "-6")
				p.from.ip("link add tailscale0 up type vxlan id 52 dstport 4052")
				p.from.ip("%s route add %s dev tailscale0 table 52", flag, p.to.address(p.family))
				p.from.ip("%s rule add pref 5270 lookup 52", flag)
			},
			want: at(p.from, "route-conflict").saying("Tailscale"),
		}
	}),
	onHost("policy: no local rule", anywhere, func(_ *network, p path) *fault {
		p.family = v4
		return &fault{
			plant: func() {
				p.from.ip("rule add pref 10 iif lo lookup local")
				p.from.ip("rule add pref 11 not iif %s lookup local", p.from.device)
				p.from.ip("rule del pref 0")
			},
			shows: p.reversed(),
			want:  at(p.from, "route-conflict").saying("lookup local"),
		}
	}),
	onPair("policy: a peer's address is local", anywhere, func(_ *network, p path) *fault {
		address := p.to.address(p.family)
		return &fault{
			detail: address,
			plant: func() {
				p.from.Sysctl("net.ipv4.conf.all.arp_ignore", "1")
				p.from.AddBridge("podman1", address+p.family.hostLength())
			},
			present: func() bool { return holds(p.from.Host, address) },
			want:    at(p.from, "route-conflict").saying("podman1"),
		}
	}),
	onHost("policy: a route through an unplugged card", anywhere, func(w *network, p path) *fault {
		p.family = v4
		return &fault{
			plant: func() {
				p.from.Plug("eth4", p.from.rack.Switch)
				p.from.Port("eth4").Down()
				p.from.SetRoute(lab.Route{To: p.peerOrItsRack(w), Device: "eth4"})
			},
			shows: p,
			want:  at(p.from, "route-conflict").saying("eth4, which has no carrier"),
		}
	}),
}

// addIdleVPN adds wg-quick's rules for a tunnel that takes none of the nodes' networks.
func addIdleVPN(n *node) {
	n.ip("link add wg0 up type vxlan id 51 dstport 4051")
	n.ip("address add 100.64.0.%d/24 dev wg0", n.number)
	n.ip("route add 100.65.0.0/16 dev wg0 table 51820")
	n.ip("rule add pref 32000 not fwmark 51820 lookup 51820")
}
