package topology

import (
	"net/netip"
	"regexp"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// pluginNames are the tunnels and dummy devices of pod networks that containerNames lacks.
var pluginNames = regexp.MustCompile(`^(tunl0$|nodelocaldns$|kilo|.*\.cali)`)

// ServesContainers reports whether a link's name is one that a container runtime or a pod network gives.
func ServesContainers(link *pb.Link) bool {
	const openVPN = "tun0" // OpenShift's device of that name is no tunnel.
	if link.GetName() == openVPN && IsTunnel(link) {
		return false
	}
	return containerNames.MatchString(link.GetName()) || pluginNames.MatchString(link.GetName())
}

// IsTunnel reports whether a link is a VPN's or an overlay's.
func IsTunnel(link *pb.Link) bool { return link.GetKind() == pb.LinkKind_LINK_KIND_TUNNEL }

// OnlyHoldsAddresses reports whether a link leads nowhere, so that packets from its addresses leave by others.
func (h *Host) OnlyHoldsAddresses(link *pb.Link) bool {
	switch link.GetKind() {
	case pb.LinkKind_LINK_KIND_LOOPBACK, pb.LinkKind_LINK_KIND_DUMMY:
		return true
	case pb.LinkKind_LINK_KIND_BRIDGE:
		return len(h.Members(link)) == 0 && hasNoSubnet(link)
	default:
		return link.GetVrfTable() != 0
	}
}

// hasNoSubnet tells a bridge that is used as a dummy from one that has lost its ports.
func hasNoSubnet(link *pb.Link) bool {
	return !slices.ContainsFunc(link.GetAddresses(), func(address *pb.Address) bool {
		prefix, _ := netip.ParsePrefix(address.GetPrefix())
		return prefix.Addr().IsGlobalUnicast() && !prefix.IsSingleIP()
	})
}

// NumbersALink reports whether an address is on a subnet with room for a router and no more.
func (a Address) NumbersALink() bool {
	spare := a.Addr().BitLen() - a.Bits()
	return spare == 1 || spare == 2
}

// Uplinks returns the links by which an address that is on no cable is routed: those of the routes that
// name it as their source, or else those that lead to a router and have no address fit for a node.
// If there are neither, it returns all that lead to a router, and meant is false.
func (h *Host) Uplinks(a Address) (links []*pb.Link, meant bool) {
	var sourced, routing []*pb.Link
	for _, route := range h.GetRoutes() {
		for _, hop := range route.GetNextHops() {
			link := h.Link(hop.GetInterface())
			if DestinationOf(route).Addr().Is4() != a.Addr().Is4() || h.Reach(link) == Internal || h.VRF(link) != h.VRF(a.Link) {
				continue
			}
			if route.GetSource() == a.Addr().String() {
				sourced = append(sourced, link)
			}
			if hop.GetGateway() != "" {
				routing = append(routing, link)
			}
		}
	}
	if len(sourced) > 0 {
		return each.Unique(sourced), true
	}
	routing = each.Unique(routing)
	unnumbered := each.Where(routing, func(link *pb.Link) bool {
		return !slices.ContainsFunc(h.Addresses, func(held Address) bool {
			return held.Link == link && held.Addr().Is4() == a.Addr().Is4() && held.Global() && !held.NumbersALink()
		})
	})
	if len(unnumbered) > 0 {
		return unnumbered, true
	}
	return routing, false
}

// OnlyOthersUse reports whether an address is on a card that the host's own traffic does not leave by,
// as a cloud's further cards for pods are. The main table prefers another way to its subnet, and no
// rule leads its own packets there.
func (h *Host) OnlyOthersUse(a Address) bool {
	neighbor := a.Masked().Addr().Next()
	described := h.GetRoutesOmitted() == 0 || slices.ContainsFunc(h.GetRoutes(), func(route *pb.Route) bool { return DestinationOf(route).Bits() > a.Bits() })
	if !described || !Running(a.Link) || h.VRF(a.Link) != nil || LeadsBy(h.RouteIn(MainTable, neighbor), a.Link) {
		return false
	}
	tables := map[uint32]bool{} // those with a way out by the card
	for _, route := range h.GetRoutes() {
		to := DestinationOf(route).Addr()
		if route.GetType() == "unicast" && to.Is4() == a.Addr().Is4() && !to.IsLinkLocalUnicast() && LeadsBy(route, a.Link) {
			tables[route.GetTable()] = true
		}
	}
	own := Packet{From: netip.AddrPortFrom(a.Addr(), 0), To: netip.AddrPortFrom(neighbor, 0)}
	for _, rule := range h.GetRoutingRules() {
		if table := rule.GetTarget(); table != MainTable && tables[table] && Selects(rule, own) {
			return false
		}
	}
	inMain := tables[MainTable]
	delete(tables, MainTable)
	hasSibling := slices.ContainsFunc(h.Addresses, func(other Address) bool {
		return other.Link != a.Link && other.Masked() == a.Masked() && h.Reach(other.Link) == Uplink && Running(other.Link)
	})
	hasOwnTable := len(tables) > 0
	return hasOwnTable && (hasSibling || !inMain) || hasSibling && !inMain
}
