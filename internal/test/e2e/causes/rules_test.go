package causes

import (
	"fmt"
	"strings"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// No filter here touches ARP, so none touches its counterpart in IPv6.
const admitDiscovery = "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept"

// filter adds rules in nft's language to a host's firewall.
func filter(h *lab.Host, hook lab.Hook, rules ...string) {
	h.Nft(fmt.Sprintf("table inet local {\nchain %s {\ntype filter hook %[1]s priority 0\n%s\n%s\n}\n}",
		hook, admitDiscovery, strings.Join(rules, "\n")))
}

// way is a direction on a cable, by the name of the switch port's hook that sees it.
type way string

const (
	fromHost way = "ingress"
	toHost   way = "egress"
)

// filterCable adds rules to a switch port, where no agent can read them.
func filterCable(l *lab.Lab, p *lab.Port, w way, rules ...string) {
	l.Fabric.Nft(fmt.Sprintf("table netdev cables {\nchain %s_%s {\ntype filter hook %[2]s device %[1]s priority 0\n%[3]s\n%[4]s\n}\n}",
		p.Name, w, admitDiscovery, strings.Join(rules, "\n")))
}

// translate adds a rule for source NAT.
func translate(h *lab.Host, rule string) {
	h.Nft("table inet translation {\nchain out {\ntype nat hook postrouting priority 100\n" + rule + "\n}\n}")
}

// denyByDefault admits the given ports, and beyond them only what control and the test itself need.
func denyByDefault(h *lab.Host, open []port) {
	rules := []string{
		"ct state established,related accept", "iifname lo accept", admitDiscovery,
		"iifname mgmt0 tcp dport { 9046, 9047 } accept", "iifname mgmt0 udp dport 9046 accept",
		port{udp, ownPort}.requests(v4) + " accept",
	}
	for _, p := range open {
		rules = append(rules, p.requests(v4)+" accept")
		if p.protocol == icmp {
			rules = append(rules, p.requests(v6)+" accept")
		}
	}
	h.Nft("table inet baseline {\nchain input {\ntype filter hook input priority 10; policy drop\n" + strings.Join(rules, "\n") + "\n}\n}")
}

func randomly(percent int) string { return fmt.Sprintf("numgen random mod 100 < %d", percent) }

// oneFlowIn matches the flows that hash to one of several equal paths.
func oneFlowIn(paths int, f family) string {
	return fmt.Sprintf("meta l4proto { tcp, udp } jhash %s saddr . th sport . th dport mod %d seed 41 == 0", f, paths)
}
