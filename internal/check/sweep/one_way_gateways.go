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

// oneWayGateways finds nodes that route one direction of other nodes' connections, and whose
// stateful firewall drops what it has not seen the other direction of.
func oneWayGateways(c *check.Case) (found []*finding.Finding) {
	lost := c.UnclaimedOfAnySize(func(p *evidence.Probe) bool {
		return (p.LastSeen == evidence.WireBack || p.LastSeen == evidence.FollowUpLost) && !c.Works(p.Path)
	})
	lost = each.Where(lost, func(p *evidence.Probe) bool { return p.Gateway() != "" && c.Reaches(p.Way()) })
	if len(lost) == 0 {
		return nil
	}
	for _, n := range c.Nodes {
		halved := each.Where(lost, func(p *evidence.Probe) bool {
			other, _ := p.Receiver()
			return oneWayRule(n, p) != nil && leadsTo(p.Sender().GetHop(), n) && other.GetHop() != nil && !leadsTo(other.GetHop(), n)
		})
		if len(halved) == 0 {
			continue
		}
		way, rule := halved[0].Way(), oneWayRule(n, halved[0])
		back, _ := halved[0].Receiver()
		remedy := fmt.Sprintf("Route both directions the same way, or accept this traffic on %s ahead of that rule; %s lists the chain.", n.GetName(), say.ListChain(rule))
		if _, managed := say.Keeper(rule); managed {
			remedy = "Route both directions the same way. That rule is the cluster's own, which undoes any change to it."
		}
		found = append(found, &finding.Finding{
			Code: finding.FirewallBlock, Where: finding.Place{Node: n.GetName()}, Claims: halved,
			Message: fmt.Sprintf("%s's stateful firewall drops %s that it forwards, because the routes are asymmetric", n.GetName(), say.PortsAsAsked(c.Policy, halved)),
			Evidence: slices.Concat(say.Rule(rule), []string{
				fmt.Sprintf("%s sends to %s through %s: %s.", way.From.Node.GetName(), way.To.Node.GetName(), n.GetName(), say.Route(way.From.Node.Host, halved[0].Sender().GetHop(), way.To.Addr())),
				fmt.Sprintf("%s sends back by %s.", way.To.Node.GetName(), say.Route(way.To.Node.Host, back.GetHop(), way.From.Addr())),
				"The rule was found by reading the ruleset. No packet was followed to it.",
			}),
			Remedy: remedy,
		})
	}
	return found
}

func oneWayRule(n *evidence.Node, p *evidence.Probe) *pb.FirewallMatch {
	if p.Source.Addr().Is4() {
		return n.GetRuleReading().GetOneWayIpv4()
	}
	return n.GetRuleReading().GetOneWayIpv6()
}

func leadsTo(hop *pb.Hop, n *evidence.Node) bool {
	gateway, err := netip.ParseAddr(hop.GetNextHop().GetGateway())
	return err == nil && n.Host.LinkOf(gateway) != nil
}
