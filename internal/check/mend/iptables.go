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
		lines = append(lines, xtChain{match.GetLegacy(), table, chain, bootFiles(family.Key)}.insert(family.Items)...)
	}
	return lines
}

// bootFiles is where Debian, Red Hat and Arch keep the rules for the next boot.
func bootFiles(ipv4 bool) []string {
	if ipv4 {
		return []string{"/etc/iptables/rules.v4", "/etc/sysconfig/iptables", "/etc/iptables/iptables.rules"}
	}
	return []string{"/etc/iptables/rules.v6", "/etc/sysconfig/ip6tables", "/etc/iptables/ip6tables.rules"}
}

// xtChain is a chain of iptables or ip6tables, with the files that may restore it.
type xtChain struct {
	legacy      bool
	table, name string
	files       []string
}

// insert returns the lines that add and save some openings of one IP version.
func (x xtChain) insert(openings []opening) []string {
	return x.add(openings[0].ipv4, `$xt -I $rule`, each.Map(openings, xtRule))
}

// add returns the lines that apply some rules by a command, and save them.
func (x xtChain) add(ipv4 bool, command string, rules []string) []string {
	program, backend := "ip6tables", "nft"
	if ipv4 {
		program = "iptables"
	}
	if x.legacy {
		backend = "legacy"
	}
	// A host with only one backend may have no name for it but the plain one.
	lookUp := fmt.Sprintf(`xt="$(command -v %[1]s-%[2]s || echo %[1]s) -w -t %[3]s"; %[4]s`, program, backend, x.table, firstFile(x.files...))
	apply := `$xt -C $rule 2>/dev/null || ` + command
	save := fmt.Sprintf(`grep -qsxF -e "-I $rule" "$file" || if grep -qs '^[*]%[1]s' "$file"; `+
		`then sed -i --follow-symlinks -e '/^[*]%[1]s/,/^COMMIT/{' -e "/^COMMIT/i -I $rule" -e '}' "$file"; else %[2]s; fi`, x.table, notSaved)
	return forEachRule(each.Map(rules, func(rule string) string { return x.name + " " + rule }), lookUp, apply, save)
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
