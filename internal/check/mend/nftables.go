package mend

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/say"
)

// nftables accepts at the head of the base chain that leads to the rule. An accept in a table of our
// own would not keep this one from dropping the packet.
func nftables(match *pb.FirewallMatch, openings []opening) []string {
	return nftInsert(match, each.Map(openings, nftRule))
}

func nftInsert(match *pb.FirewallMatch, statements []string) []string {
	if !slices.Contains([]string{"inet", "ip", "ip6"}, match.GetFamily()) || !say.IsNftName(match.GetTable()) || !say.IsNftName(baseChain(match)) {
		return nil
	}
	table := match.GetFamily() + " " + match.GetTable()
	chain := table + " " + baseChain(match)
	rules := each.Map(statements, func(statement string) string {
		// nft rewrites a rule as it lists it, so a rule is known again by its comment.
		rule := chain + " " + statement
		return fmt.Sprintf(`insert rule %s comment "%s %.4x"`, rule, mark, sha256.Sum256([]byte(rule)))
	})
	apply := fmt.Sprintf(`nft list chain %s | grep -F "${rule#* comment }" >/dev/null || nft "$rule"`, chain)
	// A line for a chain that the boot file does not make would have the host start with no firewall.
	// So a dry run first loads the file as if the table were not there yet.
	loads := fmt.Sprintf(`[ -f "$file" ] && { echo 'delete table %s'; cat "$file"; echo; echo "$rule"; } | nft --check -f - 2>/dev/null`, table)
	save := fmt.Sprintf(`grep -qsxF "$rule" "$file" || if %s; then { echo; echo "$rule"; } >>"$file"; else %s; fi`, loads, notSaved)
	return forEachRule(rules, firstFile("/etc/nftables.conf", "/etc/sysconfig/nftables.conf"), apply, save)
}

func nftRule(o opening) string {
	version, icmp, end := "ip6", "icmpv6", "daddr"
	if o.ipv4 {
		version, icmp = "ip", "icmp"
	}
	if o.inbound {
		end = "saddr"
	}
	var what string
	switch ports := nftSet(o.ports("-")); {
	case o.carrier.IsICMP():
		what = icmp + " type " + o.echo()
	case o.carrier.IsTCP() && o.answers:
		what = "tcp sport " + ports + " tcp flags & (syn | ack) != syn"
	case o.carrier.HasNumber():
		what = o.protocol() + " dport " + ports
	default:
		what = "meta l4proto " + o.protocol()
	}
	return fmt.Sprintf("%s %s %s %s accept", version, end, nftSet(o.peers), what)
}

func nftSet(elements []string) string {
	if len(elements) == 1 {
		return elements[0]
	}
	return "{ " + strings.Join(elements, ", ") + " }"
}
