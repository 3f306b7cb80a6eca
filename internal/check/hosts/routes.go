package hosts

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/check/slaves"
	"github.com/probemesh/probemesh/internal/check/stats"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// routeFault is a way in which a host's routes can be wrong for a packet.
type routeFault int

const (
	soundRoute routeFault = iota
	deadEnd
	intoInternalDevice
	byOtherUplink
	detour
	onLinkByMistake
	silentGateway
)

// badRoute is what the losses of one finding have in common.
type badRoute struct {
	node  *evidence.Node
	fault routeFault
	out   string
	rule  *pb.RoutingRule // nil if the usual table chose the route
}

func routeConflicts(c *check.Case) (found []*finding.Finding) {
	routeOf := func(p *evidence.Probe) badRoute {
		fault := judgeRoute(c, p)
		if fault == soundRoute {
			return badRoute{}
		}
		return badRoute{p.Way().From.Node, fault, cmp.Or(leftBy(p), routedBy(p)), steeringRule(p)}
	}
	for _, group := range each.GroupBy(each.Where(c.Losses, c.IsUnclaimed), routeOf) {
		route := group.Key
		if route.fault == soundRoute {
			continue
		}
		f := routeConflict(route, group.Items)
		if route.rule != nil {
			blameRule(f, route, group.Items)
		}
		if discarded := discardedFor(c, route, group.Items); len(discarded) > 0 {
			f.Claims = slices.Concat(f.Claims, discarded, stalledByFilter(c, discarded))
			f.Evidence = append(f.Evidence, "With no way back, rp_filter also discards what arrives from them.")
		}
		c, found = c.With(f), append(found, f)
	}
	return found
}

// judgeRoute examines the route of the host that sent a lost packet. A route that is merely odd is
// blamed only if nothing at all gets through by it.
func judgeRoute(c *check.Case, p *evidence.Probe) routeFault {
	if p.LastSeen.NoRoute() {
		return deadEnd
	}
	way := p.Way()
	out := way.From.Node.Host.Link(routedBy(p))
	astray := p.LastSeen.BetweenHosts() || p.LastSeen == evidence.Impostor
	switch {
	case out == nil || p.Framed() || !astray:
		return soundRoute
	case topology.IsTunnel(out) && c.Reaches(way): // Some clusters send all between their nodes through a VPN.
		return soundRoute
	case !isUplink(way.From.Node, out):
		return intoInternalDevice
	case p.LastSeen.Stalled() && p.Gateway() == "" && !takesForNeighbor(way):
		return onLinkByMistake
	case singledOut(p) && !way.From.SendsBy(way.From.Node.Host.Link(leftBy(p))) && !c.Works(p.Path):
		return byOtherUplink
	case c.Reaches(way) && !onlyFramesPassGateway(c, p):
		return soundRoute
	case !way.From.SendsBy(out) && !hasAddressIn(way.From.Node.Host, out, way.To.Masked()):
		return byOtherUplink
	case p.Gateway() != "" && way.From.Contains(way.To.Addr()) && !allDetour(c, p):
		return detour
	case p.WaitsForGateway() && c.Reaches(way.Reverse()) && !seemsMute(c, way.From): // Some router delivers, so the link is alive.
		return silentGateway
	default:
		return soundRoute
	}
}

func takesForNeighbor(way evidence.Pair) bool {
	return way.From.OnLinkWith(way.To) || slices.ContainsFunc(way.From.Node.Host.Addresses, func(a topology.Address) bool {
		return a.Addr() == way.From.Held() && a.Contains(way.To.Addr())
	})
}

// allDetour reports whether the peer too sends by the gateway, which answers. That is how some clouds
// are built, and the loss is then no sign of a wrong route.
func allDetour(c *check.Case, p *evidence.Probe) bool {
	return !p.LastSeen.Stalled() && slices.ContainsFunc(c.LegsFrom[p.Way().To], func(l evidence.Leg) bool {
		return !l.Reply && l.Probe.Trace.GetAtSource().GetHop().GetNextHop().GetGateway() == p.Gateway() && l.From.Contains(l.To.Addr())
	})
}

// routedBy returns the interface that a route look-up gave for a lost packet, if any.
func routedBy(p *evidence.Probe) string { return p.Sender().GetHop().GetNextHop().GetInterface() }

// leftBy returns the interface that a witness saw a lost packet leave by, if one did.
func leftBy(p *evidence.Probe) string {
	if devices := p.Departure().GetInterfaces(); len(devices) > 0 {
		return devices[0]
	}
	return ""
}

// leftAgainstRoute is the sign of a rule on marks, which a route look-up does not follow.
func leftAgainstRoute(p *evidence.Probe) bool { return leftBy(p) != "" && leftBy(p) != routedBy(p) }

// singledOut reports whether a packet left another way than the pair's other traffic may, for its port or its mark.
func singledOut(p *evidence.Probe) bool {
	if leftBy(p) == "" || leftAgainstRoute(p) {
		return leftAgainstRoute(p)
	}
	rule := steeringRule(p)
	return rule.GetIpProtocol() != 0 || rule.GetSourcePorts() != nil || rule.GetDestinationPorts() != nil
}

func isUplink(n *evidence.Node, link *pb.Link) bool {
	return slices.ContainsFunc(n.Endpoints, func(e *evidence.Endpoint) bool { return e.SendsBy(link) }) || n.Host.Reach(link) == topology.Uplink
}

func hasAddressIn(host *topology.Host, link *pb.Link, subnet netip.Prefix) bool {
	return slices.ContainsFunc(host.Addresses, func(a topology.Address) bool { return a.Link == link && a.Masked() == subnet })
}

// seemsMute reports whether packets have left e's interface, and none has arrived.
func seemsMute(c *check.Case, e *evidence.Endpoint) bool {
	var sent []evidence.Leg
	for _, sibling := range e.Node.Endpoints {
		if sibling.Link == e.Link {
			sent = append(sent, c.LegsFrom[sibling]...)
		}
	}
	return stats.Of(sent, evidence.Leg.IsLost).All()
}

// onlyFramesPassGateway reports whether a bond of sound slaves cannot find its gateway. Its frames
// then prove nothing of the route: they are given to whichever router delivers the peer's.
func onlyFramesPassGateway(c *check.Case, p *evidence.Probe) bool {
	way := p.Way()
	stuck := p.WaitsForGateway() && !c.AnyWorks(way)
	return stuck && way.From.Stack.Bond != nil && !slaves.HasLossySlave(c, way.From)
}

// discardedFor returns the packets that rp_filter discarded because a route leads nowhere.
func discardedFor(c *check.Case, route badRoute, unrouted []*evidence.Probe) []*evidence.Probe {
	if route.fault != deadEnd && route.fault != intoInternalDevice {
		return nil
	}
	// A rule on ports leaves the plain way back open, so only the kernel's word shows its part.
	ways := each.Set(each.Map(unrouted, (*evidence.Probe).Way))
	return c.Unclaimed(func(p *evidence.Probe) bool {
		return p.Way().To.Node == route.node && (failsReversePath(p) || p.DroppedByReversePath() && ways[p.Way().Reverse()])
	})
}

func routeConflict(route badRoute, lost []*evidence.Probe) *finding.Finding {
	const mostLines = 3
	sample := lost[0]
	node, peers, own := route.node.GetName(), say.Peers(route.node, lost), say.Links(sample.Way().From.WaysOut())
	f := &finding.Finding{
		Code: finding.RouteConflict, Where: finding.Place{Node: node, Interface: route.out}.Egress(), Claims: lost,
		Evidence: each.AtMost(mostLines, each.Distinct(lost, describeRoute)),
	}
	switch route.fault {
	case deadEnd:
		f.Where.Interface = sample.Way().From.Link.GetName()
		f.Message = fmt.Sprintf("%s has %s to %s", node, say.DeadEnd(sample.Sender().GetHop().GetError()), peers)
		f.Remedy = "Add a route to them, or remove the route or rule that discards their packets."
	case intoInternalDevice:
		f.Message = fmt.Sprintf("%s routes %s into %s, which does not lead to the network", node, peers, route.out)
		f.Remedy = "Move " + route.out + " to a range that the nodes do not use, or remove its route."
		if route.node.Host.Link(route.out).GetKind() == pb.LinkKind_LINK_KIND_LOOPBACK {
			f.Message = fmt.Sprintf("%s takes the addresses of %s for its own", node, peers)
			f.Remedy = "Remove the local route that covers them, or shorten the prefix on " + route.out + " to a single address."
		}
	case byOtherUplink:
		f.Message = fmt.Sprintf("%s sends its packets for %s out of %s instead of %s, and they never arrive", node, peers, route.out, own)
		f.Remedy = "Add a route to them through " + own + "."
	case detour:
		f.Message = fmt.Sprintf("%s sends its packets for %s, on its own subnet, to the gateway %s, and they never arrive", node, peers, sample.Gateway())
		f.Remedy = "Remove that route."
	case onLinkByMistake:
		f.Message = fmt.Sprintf("%s looks for %s on the link of %s, and they are on another subnet", node, peers, route.out)
		f.Remedy = "Give that route a gateway, or remove it."
	default:
		f.Message = fmt.Sprintf("%s routes %s through %s, which does not answer %s", node, peers, sample.Gateway(), say.Resolution(sample.Source.Addr()))
		f.Remedy = "Check the gateway's address in that route."
	}
	return f
}

func describeRoute(p *evidence.Probe) string {
	from, to := p.Way().From, p.Way().To.Addr()
	if leftAgainstRoute(p) {
		return fmt.Sprintf("%s to %s left by %s, against the plain route: see `ip rule`.", p.Port, to, leftBy(p))
	}
	return fmt.Sprintf("From %s to %s: %s.", from.Held(), to, say.Route(from.Node.Host, p.Sender().GetHop(), to))
}
