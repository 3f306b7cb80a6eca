package hosts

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
	"github.com/probemesh/probemesh/internal/model/topology"
)

// asSent returns a lost packet as its sender's rules saw it.
func asSent(p *evidence.Probe) topology.Packet {
	way, from, to := p.Way(), p.SourcePort, p.Port.Number
	if p.LastSeen.OnReturn() {
		from, to = to, from
	}
	return topology.Packet{
		From: netip.AddrPortFrom(way.From.Held(), from), To: netip.AddrPortFrom(way.To.Addr(), to),
		Protocol: p.Port.IPProtocol(way.To.Addr().Is4()), VRF: way.From.Node.Host.VRF(way.From.Link),
	}
}

// asReceived returns it as its receiver's rules would see it.
func asReceived(p *evidence.Probe, in *pb.Link) topology.Packet {
	way, packet := p.Way(), asSent(p)
	packet.From, packet.To = netip.AddrPortFrom(way.From.Addr(), packet.From.Port()), netip.AddrPortFrom(way.To.Held(), packet.To.Port())
	packet.In, packet.VRF = in, way.To.Node.Host.VRF(in)
	return packet
}

// steeringRule returns the rule that kept a lost packet from its host's usual table, or nil.
func steeringRule(p *evidence.Probe) *pb.RoutingRule {
	from, packet := p.Way().From, asSent(p)
	host := from.Node.Host
	if leftAgainstRoute(p) {
		return ruleOnMarks(host, packet, host.Link(leftBy(p)))
	}
	return host.RuleBehind(packet, p.Sender().GetHop(), host.TableOf(from.Link))
}

// ruleOnMarks returns the rule for marked packets whose table leads to the device that one left by.
func ruleOnMarks(host *topology.Host, packet topology.Packet, out *pb.Link) *pb.RoutingRule {
	for _, rule := range host.GetRoutingRules() {
		marked := rule.GetMarkMask() != 0 && topology.SelectsMarked(rule, packet, rule.GetMark())
		if marked && topology.LeadsBy(host.RouteIn(rule.GetTarget(), packet.To.Addr()), out) {
			return rule
		}
	}
	return nil
}

// blameRule makes a finding on a route into one on the rule that chose it.
func blameRule(f *finding.Finding, route badRoute, lost []*evidence.Probe) {
	host, rule := route.node.Host, route.rule
	if rule.GetAction() != pb.RoutingAction_ROUTING_ACTION_LOOKUP {
		f.Message = fmt.Sprintf("%s has a routing rule that discards its packets for %s", route.node.GetName(), say.Peers(route.node, lost))
		f.Evidence = nil
	} else {
		f.Message += ", because of a routing rule"
	}
	f.Evidence = append(f.Evidence, say.RoutingRule(rule), say.MainTable(host, lost[0].Way().To.Addr()))
	f.Remedy = say.RoutingRuleRemedy(rule, host.Link(route.out), networkOf(lost[0].Way().To))
}

// describeWayBack names the rule, if there is one, that chose a receiver's way back to the sender of a lost packet.
func describeWayBack(p *evidence.Probe) string {
	host, packet := p.Way().To.Node.Host, asReceived(p, p.Way().To.Link)
	packet.From, packet.To, packet.In = packet.To, packet.From, nil
	if rule := host.RuleBehind(packet, wayBack(p), host.TableOf(p.Way().To.Link)); rule != nil {
		return say.RoutingRule(rule)
	}
	return ""
}

// diversion is a host's rules failing to take its own packets for its own.
type diversion struct {
	evidence.Device
	rule *pb.RoutingRule // nil if no rule has an answer
	// noLocalRule says that no later rule would have looked them up either.
	noLocalRule, ipv6 bool
}

// divertedArrivals finds hosts whose rules route away what is addressed to them. They do not answer ARP either.
func divertedArrivals(c *check.Case) (found []*finding.Finding) {
	lost := c.UnclaimedOfAnySize(func(p *evidence.Probe) bool { return diversionOf(p).Node != nil })
	for _, group := range each.GroupBy(lost, diversionOf) {
		d := group.Key
		if !slices.ContainsFunc(group.Items, func(p *evidence.Probe) bool { return c.IsUnclaimed(p) && !c.Works(p.Path) }) {
			continue
		}
		f := &finding.Finding{
			Code: finding.RouteConflict, Where: finding.On(d.Device).Ingress(), Claims: slices.Concat(group.Items, stalledBehind(c, d, group.Items)),
			Message:  fmt.Sprintf("%s: a routing rule takes away what arrives for %s before the host sees it as its own", d.Device, group.Items[0].Way().To.Held()),
			Evidence: []string{say.RoutingRule(d.rule)},
			Remedy:   restoreLocalRule(d),
		}
		if d.noLocalRule {
			f.Message = fmt.Sprintf("%s: no routing rule looks up the local table, so what arrives for %s is not delivered", d.Device, group.Items[0].Way().To.Held())
		}
		found = append(found, f)
	}
	return found
}

// diversionOf returns the zero diversion if the receiver's rules are not what lost a packet.
func diversionOf(p *evidence.Probe) diversion {
	to, at := p.Way().To, arrivalOf(p)
	if p.LastSeen.Stalled() && p.Gateway() == "" && to.Addr().Is4() {
		at.Link = to.Link
	} else if !p.LastSeen.DiscardedOnArrival() || evidence.Blocks(p.Firewall()) {
		return diversion{}
	}
	host, packet := to.Node.Host, asReceived(p, at.Link)
	if p.LastSeen.Stalled() { // It is ARP that must be taken in.
		packet.From, packet.To, packet.Protocol = netip.AddrPortFrom(packet.From.Addr(), 0), netip.AddrPortFrom(packet.To.Addr(), 0), 0
	}
	if at.Link == nil || len(host.GetRoutingRules()) == 0 || packet.VRF != host.VRF(to.Link) {
		return diversion{}
	}
	decision := host.Decide(packet)
	if decision.Local {
		return diversion{}
	}
	looksUpLocal := func(rule *pb.RoutingRule) bool {
		return rule.GetTarget() == topology.LocalTable && topology.Selects(rule, packet)
	}
	return diversion{at, decision.Rule, !slices.ContainsFunc(host.GetRoutingRules(), looksUpLocal), to.Addr().Is6()}
}

// stalledBehind returns the host's own packets that wait for a MAC, and those that a router cannot
// deliver to it: the answers to its ARP and neighbour discovery are diverted too.
func stalledBehind(c *check.Case, d diversion, diverted []*evidence.Probe) []*evidence.Probe {
	ways := each.Set(each.Map(diverted, (*evidence.Probe).Way))
	return c.Unclaimed(func(p *evidence.Probe) bool {
		return p.LastSeen.Stalled() && (ways[p.Way().Reverse()] || ways[p.Way()]) && (p.Way().From.Node == d.Node || p.Gateway() == "")
	})
}
