package cabling

import (
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/disjoint"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// segments is the groups of plugs between which broadcasts have passed. Unlike ARP, which a host
// answers on any card for any of its addresses, a broadcast shows where a cable leads.
//
// A plug is a card, or a bond or team as a whole: its switch gives a broadcast to any one member. VLANs
// on one plug run together, which can hide a wrong cable and never makes one up.
type segments struct {
	sets disjoint.Sets[evidence.Device]
	// plugs is each node's that have sent or heard a beacon.
	plugs map[*evidence.Node][]evidence.Device
}

func newSegments(ev *evidence.Evidence) segments {
	s := segments{disjoint.Sets[evidence.Device]{}, map[*evidence.Node][]evidence.Device{}}
	senders := each.Index(ev.Endpoints, (*evidence.Endpoint).Held)
	for _, n := range ev.Nodes {
		for _, heard := range n.GetBroadcasts() {
			source, _ := netip.ParseAddr(heard.GetSource())
			card := n.Host.Link(heard.GetInterface())
			if card != nil && len(senders[source]) == 1 { // Of an address that two hosts hold, nobody knows which was heard.
				s.join(plugOf(senders[source][0]), plugWith(n, card))
			}
		}
	}
	return s
}

func (s segments) join(sender, hearer evidence.Device) {
	s.sets.Join(sender, hearer)
	for _, plug := range []evidence.Device{sender, hearer} {
		if !slices.Contains(s.plugs[plug.Node], plug) {
			s.plugs[plug.Node] = append(s.plugs[plug.Node], plug)
		}
	}
}

func plugOf(e *evidence.Endpoint) evidence.Device {
	return evidence.Device{Node: e.Node, Link: e.Stack.Bottom()}
}

func plugWith(n *evidence.Node, card *pb.Link) evidence.Device {
	if master := n.Host.LinkAt(card.GetMaster()); isAggregate(master) {
		return evidence.Device{Node: n, Link: master}
	}
	return evidence.Device{Node: n, Link: card}
}

func isAggregate(link *pb.Link) bool {
	return link.GetKind() == pb.LinkKind_LINK_KIND_BOND || link.GetKind() == pb.LinkKind_LINK_KIND_TEAM
}

// of returns what stands for the segment that an address's cable leads to.
func (s segments) of(e *evidence.Endpoint) evidence.Device { return s.sets.Root(plugOf(e)) }

// otherPlugOn returns a plug of the address's host, other than its own, that is on a segment.
func (s segments) otherPlugOn(e *evidence.Endpoint, segment evidence.Device) (evidence.Device, bool) {
	for _, plug := range s.plugs[e.Node] {
		if plug != plugOf(e) && s.sets.Root(plug) == segment {
			return plug, true
		}
	}
	return evidence.Device{}, false
}

// subnet is the addresses that should share a segment, by the segment that each is on, the largest first.
type subnet struct {
	netip.Prefix
	groups []each.Group[evidence.Device, *evidence.Endpoint]
}

func (s segments) subnets(ev *evidence.Evidence) (all []subnet) {
	for _, members := range subnetsOf(ev) {
		groups := each.GroupBy(members.Items, s.of)
		slices.SortStableFunc(groups, func(a, b each.Group[evidence.Device, *evidence.Endpoint]) int { return len(b.Items) - len(a.Items) })
		all = append(all, subnet{members.Key, groups})
	}
	return all
}

// subnetsOf returns the subnets that have several addresses whose cables can be told.
func subnetsOf(ev *evidence.Evidence) []each.Group[netip.Prefix, *evidence.Endpoint] {
	plugged := each.Where(ev.Endpoints, func(e *evidence.Endpoint) bool {
		bottom := e.Stack.Bottom()
		ethernet := e.Link.GetMac() != "" && topology.Running(e.Link) && (e.Node.Host.IsCabled(bottom) || isAggregate(bottom))
		return ethernet && e.Node.GetWitnessing() && !e.Translated()
	})
	return each.Where(each.GroupBy(plugged, (*evidence.Endpoint).Masked), func(g each.Group[netip.Prefix, *evidence.Endpoint]) bool {
		return len(g.Items) > 1
	})
}
