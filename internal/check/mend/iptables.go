package mend

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// iptables accepts at the head of the built-in chain, since a chain below it may serve other hooks too.
// In the tables mangle and nat that would skip rules that mark or translate the packet.
func iptables(match *pb.FirewallMatch, openings []opening) (lines []string) {
	table, chain := match.GetTable(), baseChain(match)
	if !slices.Contains([]string{"filter", "raw", "security"}, table) || !slices.Contains([]string{"INPUT", "OUTPUT", "PREROUTING"}, chain) {
		return nil
	}
	for _, family := range each.GroupBy(openings, func(o opening) bool { return o.ipv4 }) {
		// Where Debian, Red Hat and Arch keep the rules for the next boot.
		files := []string{"/etc/iptables/rules.v6", "/etc/sysconfig/ip6tables", "/etc/iptables/ip6tables.rules"}
		if family.Key {
			files = []string{"/etc/iptables/rules.v4", "/etc/sysconfig/iptables", "/etc/iptables/iptables.rules"}
		}
		lines = append(lines, xtChain{match.GetLegacy(), table, chain, files}.insert(family.Items)...)
	}
	return lines
}

// xtChain is a chain of iptables or ip6tables, with the files that may restore it.
type xtChain struct {
	legacy      bool
	table, name string
	files       []string
}

// insert returns a line for each opening, and one that saves them all. They are of one IP version.
func (x xtChain) insert(openings []opening) (lines []string) {
	program, backend := "ip6tables", "nft"
	if openings[0].ipv4 {
		program = "iptables"
	}
	if x.legacy {
		backend = "legacy"
	}
	var saved []string
	for _, o := range openings {
		rule := x.name + " " + xtRule(o)
		// A host with only one backend may have no name for it but the plain one.
		lines = append(lines, fmt.Sprintf(`xt=$(command -v %[1]s-%[2]s || echo %[1]s); "$xt" -w -t %[3]s -C %[4]s 2>/dev/null || "$xt" -w -t %[3]s -I %[4]s`,
			program, backend, x.table, rule))
		saved = append(saved, "'-I "+rule+"'")
	}
	add := fmt.Sprintf(`sed -i --follow-symlinks -e '/^[*]%s/,/^COMMIT/{' -e "/^COMMIT/i $rule" -e '}' "$file"`, x.table)
	for some := range slices.Chunk(saved, 4) { // as many as surely fit in a line
		lines = append(lines, fmt.Sprintf(`%s; if grep -qs '^[*]%s' "$file"; then for rule in %s; do grep -qxF -e "$rule" "$file" || %s; done; else %s; fi`,
			firstFile(x.files...), x.table, strings.Join(some, " "), add, notSaved("no boot file of "+program+" has this table")))
	}
	return lines
}

func xtRule(o opening) string {
	rule := "-d "
	if o.inbound {
		rule = "-s "
	}
	rule += strings.Join(o.peers, ",") + " -p " + o.protocol()
	switch {
	case o.carrier.IsICMP() && o.ipv4:
		rule += " -m icmp --icmp-type " + o.echo()
	case o.carrier.IsICMP():
		rule += " -m icmp6 --icmpv6-type " + o.echo()
	case o.carrier.IsTCP() && o.answers:
		rule += " ! --syn -m multiport --sports " + o.portList()
	case o.carrier.HasNumber():
		rule += " -m multiport --dports " + o.portList()
	}
	return rule + " -m comment --comment " + mark + " -j ACCEPT"
}
