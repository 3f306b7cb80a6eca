package diagnose

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// translation finds where a rule, in nft's syntax, sends a connection. With no address it is a redirect.
var translation = regexp.MustCompile(`\bdnat (?:ip6? )?to (\S+)`)

// loop says why a visit never left its node, or returns "" if it did or was not meant to.
func (d *diagnosis) loop(v *visit) string {
	link := v.node.Host.LinkOf(v.addr)
	switch {
	case v.addr.IsLoopback():
		meant := v.target.Addr.IsValid() || plan.IsLocalhost(v.target.Host) || d.policy.Select(v.target.Host)[d.member(v.node)]
		return pick(meant, "", "the name leads to loopback")
	case link != nil && (len(d.holders[v.addr]) > 1 || d.holdsVirtually(v.node, v.addr)):
		return "the address is on its own " + link.GetName()
	case link == nil && redirectsToItself(v):
		return "its firewall turns the connection back, in " + ruleText(v.GetFirewall())
	default:
		return ""
	}
}

func redirectsToItself(v *visit) bool {
	if v.GetFirewall().GetAction() != pb.FirewallAction_FIREWALL_ACTION_REDIRECT {
		return false
	}
	found := translation.FindStringSubmatch(v.GetFirewall().GetRule())
	if found == nil {
		return slices.Contains(strings.Fields(v.GetFirewall().GetRule()), "redirect")
	}
	to, err := netip.ParseAddr(found[1])
	if socket, withPort := netip.ParseAddrPort(found[1]); err != nil && withPort == nil {
		to = socket.Addr()
	}
	return to.IsLoopback() || v.node.Host.LinkOf(to) != nil
}

// holderFor names the machine that a visit was addressed to, as far as it is a node.
func (d *diagnosis) holderFor(v *visit) string {
	if v.addr.IsLoopback() || d.loop(v) != "" {
		return "itself"
	}
	// A virtual address on a dummy device serves that node, and need not be where others arrive.
	return nodeList(each.Where(d.holders[v.addr], func(n *node) bool { return !d.holdsVirtually(n, v.addr) }))
}

func (d *diagnosis) holdsVirtually(n *node, addr netip.Addr) bool {
	own := slices.Contains(d.member(n).Declared, addr) || slices.ContainsFunc(n.Endpoints, func(e *endpoint) bool { return e.Addr() == addr })
	return !own && n.Host.Reach(n.Host.LinkOf(addr)) == topology.Internal
}

func (d *diagnosis) loopingTargets() {
	looping := each.Where(d.visits, func(v *visit) bool { return d.loop(v) != "" })
	for _, group := range each.GroupBy(looping, func(v *visit) string { return v.target.Host }) {
		nodes := callers(group.Items)
		finding := &pb.Finding{
			Message: fmt.Sprintf("%s loops back to the caller on %s", group.Key, nodeList(nodes)),
			Remedy:  "Nothing, if a proxy on the node is meant to serve it. A result from there says nothing of the real endpoint, so check from a node that does not have it too.",
		}
		for _, why := range each.GroupBy(group.Items, d.loop) {
			finding.Evidence = append(finding.Evidence, fmt.Sprintf("On %s, %s: %s.", nodeList(callers(why.Items)),
				words.List(each.Distinct(why.Items, func(v *visit) string { return v.addr.String() })), why.Key))
		}
		if len(nodes) == 1 {
			finding.Node = nodes[0].GetName()
		}
		d.warn(EndpointLocal, finding).involves(group.Items)
	}
}
