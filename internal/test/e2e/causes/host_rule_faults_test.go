package causes

import (
	"fmt"
	"strings"
)

var hostRuleKinds = []kind{
	onHost("firewall: iptables-legacy", anywhere, func(w *network, p path) *fault {
		if p.port.protocol == icmp {
			return nil
		}
		n, shows := p.from, p.reversed()
		rule := fmt.Sprintf("%stables-legacy -I INPUT -i %s -p %s --dport %d -j %s", p.family, n.device, p.port.protocol, p.port.number, pick(w.dice, "DROP", "REJECT"))
		return byCommands(n, shows, at(n, "firewall-block").on(p.port).saying("tables-legacy table filter"), rule)
	}),
	onHost("firewall: peer in an ipset", anywhere, func(w *network, p path) *fault {
		n, banned := p.from, p.to.address(p.family)
		return byCommands(n, p.reversed(), at(n, "firewall-block").saying("The ipset banned holds "+banned),
			"ipset create banned hash:"+pick(w.dice, "ip", "net")+" family "+p.family.choose("inet", "inet6"), "ipset add banned "+banned,
			fmt.Sprintf("%stables-%s -I INPUT -m set --match-set banned src -j DROP", p.family, pick(w.dice, "nft", "legacy")))
	}),
	onHost("firewall: stale DNAT", anywhere, func(_ *network, p path) *fault {
		if p.port.protocol != tcp {
			return nil
		}
		n, gone := p.from, p.family.choose("172.30.9.9", "fd00:9::9")
		return byCommands(n, p.reversed(), at(n, "firewall-block").on(p.port).saying(gone),
			fmt.Sprintf("%stables-nft -t nat -I PREROUTING -i %s -p tcp --dport %d -j DNAT --to-destination %s", p.family, n.device, p.port.number, gone))
	}),
	onHost("firewall: drops ARP or discovery", anywhere, func(_ *network, p path) *fault {
		n := p.from
		if n.aliased {
			return nil
		}
		rule := p.family.choose("arptables-nft -I INPUT -i "+n.device+" -j DROP", "ip6tables-nft -I OUTPUT -o "+n.device+" -p icmpv6 -m hl --hl-eq 255 -j DROP")
		return byCommands(n, p, at(n, "firewall-block"), rule, "ip neighbor flush dev "+n.device)
	}),
}

func byCommands(n *node, shows path, want expectation, commands ...string) *fault {
	return &fault{detail: strings.Join(commands, "; "), plant: func() { n.runAll(commands...) }, shows: shows, want: want}
}

func (n *node) runAll(commands ...string) {
	for _, command := range commands {
		args := strings.Fields(command)
		n.Must(args[0], args[1:]...)
	}
}

// addIdleRules adds rules of the same kinds that stop nothing of the cluster's.
func addIdleRules(n *node) {
	n.runAll("ipset create strangers hash:net", "ipset add strangers 100.64.0.0/10",
		"iptables-legacy -A INPUT -m set --match-set strangers src -j DROP",
		"iptables-legacy -t nat -A PREROUTING -p tcp --dport 81 -j DNAT --to-destination 172.30.9.8",
		"arptables-nft -A INPUT -d 100.64.0.1 -j DROP")
}
