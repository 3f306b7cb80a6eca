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
	"github.com/probemesh/probemesh/internal/model/port"
)

// neighborFilter is a rule that stops ARP or neighbour discovery at an address.
type neighborFilter struct {
	*pb.NeighborBlock
	at        *evidence.Endpoint
	neighbors []netip.Prefix
	// gateways is the routers by which the address sends, and reached the peers whose packets come in.
	gateways []netip.Addr
	reached  map[*evidence.Endpoint]bool
}

// filteredNeighbors finds hosts whose own rules stop ARP or neighbour discovery, where that is relied on.
func filteredNeighbors(c *check.Case) (found []*finding.Finding) {
	for _, n := range c.Nodes {
		var felt []neighborFilter
		for _, filter := range neighborFilters(c, n) {
			if len(c.Unclaimed(filter.explains)) > 0 || slices.ContainsFunc(c.Telling, filter.isReliedOn) {
				felt = append(felt, filter)
			}
		}
		for _, family := range each.GroupBy(felt, func(f neighborFilter) bool { return f.at.Addr().Is4() }) {
			f := describeNeighborFilters(c, family.Items)
			found, c = append(found, f), c.With(f)
		}
	}
	return found
}

func neighborFilters(c *check.Case, n *evidence.Node) (filters []neighborFilter) {
	for _, block := range n.GetRuleReading().GetNeighborBlocks() {
		for _, e := range each.Where(n.Endpoints, func(e *evidence.Endpoint) bool { return e.Addr().String() == block.GetAddress() }) {
			f := neighborFilter{NeighborBlock: block, at: e, reached: map[*evidence.Endpoint]bool{}}
			for _, text := range block.GetNeighbors() {
				prefix, _ := netip.ParsePrefix(text) // An invalid one contains nothing.
				f.neighbors = append(f.neighbors, prefix)
			}
			for _, l := range c.LegsFrom[e] {
				if _, _, neighbor := f.ends(l.Probe); neighbor != l.To.Addr() && !slices.Contains(f.gateways, neighbor) {
					f.gateways = append(f.gateways, neighbor)
				}
			}
			for _, l := range c.LegsTo[e] {
				f.reached[l.From] = f.reached[l.From] || !l.Lost && !l.Probe.Framed()
			}
			filters = append(filters, f)
		}
	}
	return filters
}

func (f neighborFilter) covers(neighbor netip.Addr) bool {
	return slices.ContainsFunc(f.neighbors, func(prefix netip.Prefix) bool { return prefix.Contains(neighbor) })
}

// blinds reports whether the host cannot learn a neighbour's MAC. Otherwise the neighbour cannot learn the host's.
func (f neighborFilter) blinds() bool { return f.GetInbound() == f.GetReply() }

// ends returns the testimonies of the filter's host and of its peer, and the host's neighbour on the way there.
func (f neighborFilter) ends(p *evidence.Probe) (own, peer *pb.Testimony, neighbor netip.Addr) {
	own, peer = p.Trace.GetAtSource(), p.Trace.GetAtDestination()
	if p.Destination == f.at {
		own, peer = peer, own
	}
	neighbor, err := netip.ParseAddr(own.GetHop().GetNextHop().GetGateway())
	if err != nil {
		neighbor = p.EndAwayFrom(f.at.Node).Addr()
	}
	return own, peer, neighbor
}

// explains reports whether a probe was lost for want of the MAC that the filter withholds.
func (f neighborFilter) explains(p *evidence.Probe) bool {
	if !p.Touches(f.at) || !p.LastSeen.BetweenHosts() {
		return false
	}
	_, _, neighbor := f.ends(p)
	switch sent := p.Way().From == f.at; {
	case sent != f.blinds():
		return false
	case sent || p.Source.OnLinkWith(p.Destination):
		return p.LastSeen.Stalled() && f.covers(neighbor)
	default: // It waits at the host's gateway.
		return p.LastSeen.OnWire() && slices.ContainsFunc(f.gateways, f.covers) && !f.reached[p.Way().From]
	}
}

// isReliedOn reports whether a probe went by an entry that the filter keeps from being renewed. Such
// an entry was learnt from a request the other way. One that is static, or that holds the MAC of a
// network which answers for its hosts, needs no renewal by this host.
func (f neighborFilter) isReliedOn(p *evidence.Probe) bool {
	if !p.Touches(f.at) {
		return false
	}
	own, peer, neighbor := f.ends(p)
	if f.blinds() {
		return f.covers(neighbor) && own.GetHop().GetNeighbor() == pb.NeighborState_NEIGHBOR_STATE_LEARNT
	}
	return f.covers(neighbor) && peer.GetHop().GetNeighbor() == pb.NeighborState_NEIGHBOR_STATE_LEARNT &&
		peer.GetHop().GetNeighborMac() == f.at.Link.GetMac()
}

// endangers reports whether a path is between the filter's address and a neighbour that it covers.
func (f neighborFilter) endangers(path evidence.Path) bool {
	return path.Touches(f.at) && f.covers(path.EndAwayFrom(f.at.Node).Addr())
}

func describeNeighborFilters(c *check.Case, filters []neighborFilter) *finding.Finding {
	first := filters[0]
	inbound := slices.ContainsFunc(filters, neighborFilter.GetInbound)
	outbound := slices.ContainsFunc(filters, func(f neighborFilter) bool { return !f.GetInbound() })
	f := &finding.Finding{
		Code: finding.FirewallBlock, Where: finding.On(first.at.Device()).Facing(outbound, inbound),
		Message: fmt.Sprintf("%s's own firewall drops %s", first.at.Node.GetName(), say.Resolution(first.at.Addr())),
		Affects: func(path evidence.Path) bool {
			return slices.ContainsFunc(filters, func(f neighborFilter) bool { return f.endangers(path) })
		},
		Claims: c.UnclaimedOfAnySize(func(p *evidence.Probe) bool {
			return slices.ContainsFunc(filters, func(f neighborFilter) bool { return f.explains(p) })
		}),
	}
	for _, filter := range filters {
		f.Evidence = slices.Concat(f.Evidence, say.Rule(filter.GetRule()), say.Sets(filter.GetRule()))
	}
	for _, filter := range filters {
		if filter.blinds() {
			f.Evidence = append(f.Evidence, fmt.Sprintf("%s cannot ask for its neighbours' MACs.", filter.at.Device()))
		} else {
			f.Evidence = append(f.Evidence, fmt.Sprintf("Its neighbours cannot ask for the MAC of %s.", filter.at.Addr()))
		}
	}
	if len(f.Claims) == 0 {
		f.Evidence = append(f.Evidence, "Packets pass for now, by entries that were learnt otherwise and that will expire.")
	}
	f.Evidence = each.Unique(f.Evidence)
	what := "ARP"
	if first.at.Addr().Is6() {
		what = "the ICMPv6 types nd-neighbor-solicit and nd-neighbor-advert (135 and 136)"
	}
	f.Remedy = say.RuleRemedy(fmt.Sprintf("Accept %s ahead of that rule; %s lists the chain. Save the change.", what, say.ListChain(first.GetRule())), port.Port{}, first.GetRule())
	return f
}
