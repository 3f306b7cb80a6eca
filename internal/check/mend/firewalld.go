package mend

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
)

var (
	// The chains of zones and policies. With the iptables backend, they have no "filter_".
	zoneChain   = regexp.MustCompile(`^(?:filter_)?IN_(.+)$`)
	policyChain = regexp.MustCompile(`^filter_(?:IN|OUT)_policy_(.+)$`)
	// From release 2 on, what a zone leaves is rejected by a rule beside the jump to it.
	zoneSource = regexp.MustCompile(`^ip6? saddr ([0-9a-f.:/]+) `)
)

// firewalld adds rich rules of the first priority, to the running firewall and to the saved one.
// A reload would lose what other programs have added since the last.
func firewalld(match *pb.FirewallMatch, device string, openings []opening) (lines []string) {
	// firewall-cmd is slow to start, so one call adds several rules.
	const mostRules = 14
	requests := each.Where(openings, func(o opening) bool { return !o.answers })
	for _, group := range each.GroupBy(requests, func(o opening) string { return fmt.Sprint(o.inbound, o.peers) }) {
		first := group.Items[0]
		lookUp, place := firewalldPlace(match, device, first.inbound)
		if place == "" {
			continue
		}
		rules := slices.Concat(each.Map(group.Items, richRules)...)
		for some := range slices.Chunk(rules, mostRules) {
			lines = append(lines, fmt.Sprintf("%sfor peer in %s; do for keep in '' --permanent; do firewall-cmd $keep %s %s; done; done",
				lookUp, strings.Join(first.peers, " "), place, strings.Join(some, " ")))
		}
	}
	return lines
}

// firewalldPlace returns the option for the zone or the policy that stops a packet, and what must run
// before it. The option is empty if the packet is stopped before any of them.
func firewalldPlace(match *pb.FirewallMatch, device string, inbound bool) (lookUp, option string) {
	chains := chainsOf(match)
	if i := slices.IndexFunc(chains, policyChain.MatchString); i >= 0 {
		return "", "--policy=" + shell.Quote(policyChain.FindStringSubmatch(chains[i])[1])
	}
	if i := slices.IndexFunc(chains, zoneChain.MatchString); i >= 0 {
		return "", "--zone=" + shell.Quote(zoneChain.FindStringSubmatch(chains[i])[1])
	}
	leftOver := slices.Contains([]string{"INPUT", "filter_INPUT", "filter_INPUT_POLICIES"}, match.GetChain()) && !strings.Contains(match.GetRule(), "invalid")
	if !inbound || !leftOver {
		return "", ""
	}
	query := "--get-zone-of-interface=" + shell.Quote(device)
	if source := zoneSource.FindStringSubmatch(match.GetRule()); source != nil {
		query = "--get-zone-of-source=" + source[1]
	}
	return "zone=$(firewall-cmd " + query + " 2>/dev/null) || zone=$(firewall-cmd --get-default-zone); ", `--zone="$zone"`
}

// richRules returns the options that add an opening for $peer.
func richRules(o opening) []string {
	family, end := "ipv6", "destination"
	if o.ipv4 {
		family = "ipv4"
	}
	if o.inbound {
		end = "source"
	}
	elements := []string{"protocol value=" + o.protocol()}
	switch {
	case o.carrier.IsICMP():
		elements = []string{"icmp-type name=" + o.echo()}
	case o.carrier.HasNumber():
		elements = each.Map(o.ports("-"), func(ports string) string { return "port port=" + ports + " protocol=" + o.protocol() })
	}
	return each.Map(elements, func(element string) string {
		return fmt.Sprintf(`--add-rich-rule="rule priority=-32768 family=%s %s address=$peer %s accept"`, family, end, element)
	})
}
