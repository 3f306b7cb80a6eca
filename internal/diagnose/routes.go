package diagnose

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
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

// judgeRoute examines the route of the host that sent a lost packet. A route that is merely odd is
// blamed only if nothing at all gets through by it.
func (d *diagnosis) judgeRoute(p *probe) routeFault {
	way, hop := p.Way(), p.Sender().GetHop()
	host := way.From.Node.Host
	out := host.Link(hop.GetNextHop().GetInterface())
	switch {
	case p.Place == evidence.SourceRoute || p.Place == evidence.ReplyRoute:
		return deadEnd
	case out == nil || p.Framed() || !p.Place.Stalled() && !p.Place.OnWire() && p.Place != evidence.Impostor:
		return soundRoute
	case out != way.From.Link && !d.isUplink(way.From.Node, out):
		return intoInternalDevice
	case p.Place.Stalled() && gatewayOf(p) == "" && !way.From.OnLinkWith(way.To):
		return onLinkByMistake
	case !slices.Contains([]string{"", out.GetName(), way.From.Link.GetName()}, leftBy(p)) && !d.Works(p.Path):
		return byOtherUplink // A rule on ports or marks, which a route look-up does not follow.
	case d.reaches(way) && !d.onlyFramesPassGateway(p):
		return soundRoute
	case out != way.From.Link && !slices.ContainsFunc(host.Addresses,
		func(a topology.Address) bool { return a.Link == out && a.Masked() == way.To.Masked() }):
		return byOtherUplink
	case gatewayOf(p) != "" && way.From.Contains(way.To.Addr()):
		return detour
	case waitsForGateway(p) && d.reaches(way.Reverse()) && !d.seemsMute(way.From): // Some router delivers, so the link is alive.
		return silentGateway
	default:
		return soundRoute
	}
}

// leftBy returns the interface that a witness saw a lost packet leave by, if one did.
func leftBy(p *probe) string {
	if devices := p.Departure().GetInterfaces(); len(devices) > 0 {
		return devices[0]
	}
	return ""
}

// seemsMute reports whether packets have left e's interface, and none has arrived.
func (d *diagnosis) seemsMute(e *endpoint) bool {
	var sent []leg
	for _, sibling := range each.Where(e.Node.Endpoints, func(other *endpoint) bool { return other.Link == e.Link }) {
		sent = append(sent, d.legsFrom[sibling]...)
	}
	return rateOf(sent, isLost).all()
}

func (d *diagnosis) isUplink(n *node, link *pb.Link) bool {
	return n.Host.Reach(link) == topology.Uplink || slices.ContainsFunc(n.Endpoints, func(e *endpoint) bool { return e.Link == link })
}

func routeConflicts(d *diagnosis) {
	type key struct {
		node  *node
		fault routeFault
		out   string
	}
	keyOf := func(p *probe) key {
		return key{p.Way().From.Node, d.judgeRoute(p), cmp.Or(leftBy(p), p.Sender().GetHop().GetNextHop().GetInterface())}
	}
	for _, group := range each.GroupBy(d.openWhere(func(p *probe) bool { return d.judgeRoute(p) != soundRoute }), keyOf) {
		n, out, lost := group.Key.node, group.Key.out, group.Items
		sample, peers := lost[0], peersOf(n, lost)
		finding := &pb.Finding{Node: n.GetName(), Interface: out, Direction: pb.Direction_DIRECTION_EGRESS}
		switch group.Key.fault {
		case deadEnd:
			finding.Interface = sample.Way().From.Link.GetName()
			finding.Message = fmt.Sprintf("%s has %s to %s", n.GetName(), deadEnds[sample.Sender().GetHop().GetError()], peers)
			finding.Remedy = "Add a route to them, or remove the route or rule that discards their packets."
		case intoInternalDevice:
			finding.Message = fmt.Sprintf("%s routes %s into %s, which does not lead to the network", n.GetName(), peers, out)
			finding.Remedy = "Move " + out + " to a range that the nodes do not use, or remove its route."
		case byOtherUplink:
			finding.Message = fmt.Sprintf("%s sends its packets for %s out of %s instead of %s, and they never arrive",
				n.GetName(), peers, out, sample.Way().From.Link.GetName())
			finding.Remedy = "Add a route to them through " + sample.Way().From.Link.GetName() + "."
		case detour:
			finding.Message = fmt.Sprintf("%s sends its packets for %s, on its own subnet, to the gateway %s, and they never arrive",
				n.GetName(), peers, gatewayOf(sample))
			finding.Remedy = "Remove that route."
		case onLinkByMistake:
			finding.Message = fmt.Sprintf("%s looks for %s on the link of %s, and they are on another subnet", n.GetName(), peers, out)
			finding.Remedy = "Give that route a gateway, or remove it."
		default:
			finding.Message = fmt.Sprintf("%s routes %s through %s, which does not answer %s",
				n.GetName(), peers, gatewayOf(sample), resolution(sample.Source))
			finding.Remedy = "Check the gateway's address in that route."
		}
		finding.Evidence = routeEvidence(lost)
		c := d.explain(d.fail(RouteConflict, finding), lost)
		if group.Key.fault == deadEnd || group.Key.fault == intoInternalDevice {
			d.addUnroutableArrivals(c, n)
		}
	}
}

var deadEnds = map[pb.RouteError]string{
	pb.RouteError_ROUTE_ERROR_UNSPECIFIED: "no usable route",
	pb.RouteError_ROUTE_ERROR_NO_ROUTE:    "no route",
	pb.RouteError_ROUTE_ERROR_BLACKHOLE:   "a blackhole route",
	pb.RouteError_ROUTE_ERROR_UNREACHABLE: `an "unreachable" route`,
	pb.RouteError_ROUTE_ERROR_PROHIBIT:    `a "prohibit" route`,
}

func routeEvidence(lost []*probe) []string {
	const mostLines = 3
	lines := each.Distinct(lost, func(p *probe) string {
		way := p.Way()
		if out := leftBy(p); out != "" && out != p.Sender().GetHop().GetNextHop().GetInterface() {
			return fmt.Sprintf("%s to %s left by %s, against the plain route: see `ip rule`.", p.Port, way.To.Addr(), out)
		}
		return fmt.Sprintf("From %s to %s: %s.", way.From.Addr(), way.To.Addr(),
			routeTaken(way.From.Node.Host, p.Sender().GetHop(), way.To.Addr()))
	})
	return lines[:min(len(lines), mostLines)]
}

// routeTaken writes the kernel's answer as `ip route` would, with the route that agrees with it.
func routeTaken(host *topology.Host, hop *pb.Hop, to netip.Addr) string {
	const mainTable = 254
	var best netip.Prefix
	kind := ""
	for _, route := range host.GetRoutes() {
		prefix, _ := netip.ParsePrefix(route.GetDestination())
		agrees := route.GetTable() == hop.GetTable() && slices.ContainsFunc(route.GetNextHops(), func(next *pb.NextHop) bool {
			return next.GetInterface() == hop.GetNextHop().GetInterface() && next.GetGateway() == hop.GetNextHop().GetGateway()
		})
		discards := "ROUTE_ERROR_"+strings.ToUpper(route.GetType()) == hop.GetError().String()
		if (agrees || discards) && prefix.Contains(to) && prefix.Bits() > best.Bits() {
			best, kind = prefix, pick(discards, route.GetType()+" ", "")
		}
	}
	if hop.GetNextHop() == nil {
		return pick(best.IsValid(), kind+best.String(), deadEnds[hop.GetError()])
	}
	text := pick(best.Bits() == 0, "default", pick(best.IsValid(), best.String(), to.String()))
	text += pick(hop.GetNextHop().GetGateway() == "", "", " via "+hop.GetNextHop().GetGateway()) + " dev " + hop.GetNextHop().GetInterface()
	return text + pick(hop.GetTable() == mainTable, "", fmt.Sprintf(" table %d", hop.GetTable()))
}
