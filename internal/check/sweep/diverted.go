package sweep

import (
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// divertedProbes finds hosts whose own NAT sends a peer's packets to another machine, which answers them.
func divertedProbes(c *check.Case) (found []*finding.Finding) {
	diverted := c.Unclaimed(func(p *evidence.Probe) bool {
		targets := evidence.RedirectedTo(p.Trace.GetAtSource().GetFirewall())
		isOfDestination := func(addr netip.Addr) bool { return p.Destination.Node.Host.LinkOf(addr) != nil }
		return p.LastSeen == evidence.Unplaced && len(targets) > 0 && !slices.ContainsFunc(targets, isOfDestination)
	})
	for _, group := range each.GroupBy(diverted, (*evidence.Probe).Filter) {
		match := group.Items[0].Firewall()
		found = append(found, &finding.Finding{
			Code: finding.FirewallBlock, Where: onFilter(group.Key), Claims: group.Items,
			Message:  fmt.Sprintf("%s's own firewall redirects %s %s", group.Key.Node.GetName(), traffic(c, group.Items), farEnds(group.Key, group.Items)),
			Evidence: append(say.Rule(match), "Something there answers, so connecting succeeds."),
			Remedy:   say.RuleRemedy("", group.Items[0].Port, match),
		})
	}
	return found
}

// staleEntries finds entries of connection tracking that go on translating after their rule has gone.
// One entry takes the packets of both directions, and of the pair that it redirects to.
func staleEntries(c *check.Case) (found []*finding.Finding) {
	caught := c.Unclaimed(func(p *evidence.Probe) bool { return p.LastSeen.Filtered() && p.Firewall().GetEntry() != nil })
	eitherWay := func(p *evidence.Probe) evidence.Filter {
		return evidence.Filter{Node: p.Filter().Node, Rule: p.Filter().Rule}
	}
	for _, group := range each.GroupBy(caught, eitherWay) {
		n, match := group.Key.Node, group.Items[0].Firewall()
		found = append(found, &finding.Finding{
			Code: finding.FirewallBlock, Where: finding.Place{Node: n.GetName()}, Claims: group.Items,
			Message:  fmt.Sprintf("a stale conntrack entry on %s diverts %s with %s", n.GetName(), say.Ports(group.Items), say.Peers(n, group.Items)),
			Evidence: say.Rule(match), Remedy: say.RuleRemedy("", group.Items[0].Port, match),
		})
	}
	return found
}

func matchesOf(lost []*evidence.Probe) []*pb.FirewallMatch {
	return each.Map(lost, (*evidence.Probe).Firewall)
}
