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
		targets := p.Trace.GetAtSource().GetFirewall().GetRedirectedTo()
		return p.LastSeen == evidence.Unplaced && len(targets) > 0 && !slices.ContainsFunc(targets, func(target string) bool {
			to, _ := netip.ParseAddrPort(target)
			return p.Destination.Node.Host.LinkOf(to.Addr()) != nil
		})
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

func matchesOf(lost []*evidence.Probe) []*pb.FirewallMatch {
	return each.Map(lost, (*evidence.Probe).Firewall)
}
