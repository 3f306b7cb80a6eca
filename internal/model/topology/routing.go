package topology

import (
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// The routing tables that every host has.
const (
	MainTable  = 254
	LocalTable = 255
)

// VRF returns the VRF device that a link is, or belongs to. It returns nil outside any.
func (h *Host) VRF(link *pb.Link) *pb.Link {
	for _, device := range []*pb.Link{link, h.LinkAt(link.GetMaster())} {
		if device.GetVrfTable() != 0 {
			return device
		}
	}
	return nil
}

// TableOf returns the table that holds a link's routes unless someone has chosen another.
func (h *Host) TableOf(link *pb.Link) uint32 {
	if vrf := h.VRF(link); vrf != nil {
		return vrf.GetVrfTable()
	}
	return MainTable
}

// RouteIn returns a table's route to an address, or nil. It knows only the routes that were described.
func (h *Host) RouteIn(table uint32, to netip.Addr) (best *pb.Route) {
	for _, route := range h.GetRoutes() {
		if route.GetTable() != table || !DestinationOf(route).Contains(to) {
			continue
		}
		narrower := DestinationOf(route).Bits() - DestinationOf(best).Bits()
		if narrower > 0 || narrower == 0 && route.GetMetric() < best.GetMetric() {
			best = route
		}
	}
	return best
}

// DestinationOf returns a route's prefix, which is invalid for a nil route.
func DestinationOf(route *pb.Route) netip.Prefix {
	prefix, _ := netip.ParsePrefix(route.GetDestination())
	return prefix
}

// LeadsBy reports whether one of a route's next hops is on a link.
func LeadsBy(route *pb.Route, link *pb.Link) bool {
	return slices.ContainsFunc(route.GetNextHops(), func(hop *pb.NextHop) bool { return hop.GetInterface() == link.GetName() })
}

// Packet is what policy routing goes by. It has no mark, and belongs to root.
type Packet struct {
	From, To netip.AddrPort
	Protocol uint8
	// In is the device that it came in on, or nil for one of the host's own.
	In *pb.Link
	// VRF is the one that it is in, or nil.
	VRF *pb.Link
}

// Selects reports whether a rule applies to a packet.
func Selects(rule *pb.RoutingRule, p Packet) bool { return SelectsMarked(rule, p, 0) }

// SelectsMarked is Selects for a packet that the firewall has marked.
func SelectsMarked(rule *pb.RoutingRule, p Packet, mark uint32) bool {
	inPrefix := func(text string, addr netip.Addr) bool {
		prefix, _ := netip.ParsePrefix(text)
		return text == "" || prefix.Contains(addr)
	}
	inRange := func(r *pb.NumberRange, n uint16) bool {
		return r == nil || r.GetFirst() <= uint32(n) && uint32(n) <= r.GetLast()
	}
	in := []string{"", "lo"}
	if p.In != nil {
		in = []string{"", p.In.GetName(), p.VRF.GetName()}
	}
	addresses := inPrefix(rule.GetFrom(), p.From.Addr()) && inPrefix(rule.GetTo(), p.To.Addr())
	devices := slices.Contains(in, rule.GetInputInterface()) && slices.Contains([]string{"", p.VRF.GetName()}, rule.GetOutputInterface())
	ports := slices.Contains([]uint32{0, uint32(p.Protocol)}, rule.GetIpProtocol()) &&
		inRange(rule.GetSourcePorts(), p.From.Port()) && inRange(rule.GetDestinationPorts(), p.To.Port())
	labels := (rule.GetMark()^mark)&rule.GetMarkMask() == 0 && rule.GetTos() == 0 && inRange(rule.GetUsers(), 0)
	return rule.GetIpv6() == p.To.Addr().Is6() && (addresses && devices && ports && labels) != rule.GetInvert()
}

// Decision is how a host's rules dispose of a packet.
type Decision struct {
	// Rule is nil if none has an answer. Route is nil too if the rule itself discards the packet.
	Rule  *pb.RoutingRule
	Route *pb.Route
	// Local says that the host takes the packet for its own.
	Local bool
}

// Decide follows the rules as the kernel does. It serves to name the rule behind a loss that was
// seen: marks and routes that were not described can make it wrong.
func (h *Host) Decide(p Packet) Decision {
	var skipTo uint32
	for _, rule := range h.GetRoutingRules() {
		if rule.GetPriority() < skipTo || !Selects(rule, p) {
			continue
		}
		table := rule.GetTarget()
		switch rule.GetAction() {
		case pb.RoutingAction_ROUTING_ACTION_UNSPECIFIED:
			continue
		case pb.RoutingAction_ROUTING_ACTION_GOTO:
			skipTo = rule.GetTarget()
			continue
		case pb.RoutingAction_ROUTING_ACTION_LOOKUP_VRF:
			table = p.VRF.GetVrfTable()
		case pb.RoutingAction_ROUTING_ACTION_LOOKUP:
		default:
			return Decision{Rule: rule}
		}
		if holder := h.LinkOf(p.To.Addr()); holder != nil && table == h.localTableOf(holder) {
			return Decision{Rule: rule, Local: true}
		}
		route := h.RouteIn(table, p.To.Addr())
		suppressed := rule.SuppressPrefixLength != nil && DestinationOf(route).Bits() <= int(rule.GetSuppressPrefixLength())
		if route != nil && route.GetType() != "throw" && !suppressed {
			return Decision{Rule: rule, Route: route, Local: route.GetType() == "local"}
		}
	}
	return Decision{}
}

func (h *Host) localTableOf(link *pb.Link) uint32 {
	if vrf := h.VRF(link); vrf != nil {
		return vrf.GetVrfTable()
	}
	return LocalTable
}

// RuleBehind returns the rule that kept a packet from its usual table, if that agrees with the kernel's own answer.
func (h *Host) RuleBehind(packet Packet, hop *pb.Hop, usual uint32) *pb.RoutingRule {
	decision := h.Decide(packet)
	discards := decision.Route.GetType() != "unicast" && !decision.Local
	switch rule := decision.Rule; {
	case rule.GetAction() == pb.RoutingAction_ROUTING_ACTION_LOOKUP_VRF || decision.Local || decision.Route.GetTable() == usual:
		return nil
	case hop.GetNextHop() == nil && discards, hop.GetNextHop() != nil && hop.GetTable() == decision.Route.GetTable():
		return rule
	default:
		return nil
	}
}
