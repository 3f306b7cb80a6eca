package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/evidence"
	"github.com/probemesh/probemesh/internal/words"
)

// prefixMismatches finds neighbours that disagree on the size of their subnet. A lone address is
// no disagreement: floating addresses are added that way.
func prefixMismatches(d *diagnosis) {
	for _, network := range each.GroupBy(d.Endpoints, func(e *endpoint) string { return e.Network }) {
		members := each.Where(network.Items, func(e *endpoint) bool { return !e.IsSingleIP() })
		votes := each.Index(members, func(e *endpoint) int { return e.Bits() })
		for _, e := range members {
			// Of two, the odd one is in the minority, or else the wider.
			outvotedBy := each.Where(members, func(peer *endpoint) bool {
				own, theirs := len(votes[e.Bits()]), len(votes[peer.Bits()])
				return peer.Bits() != e.Bits() && peer.Node != e.Node && peer.OnLinkWith(e) && (theirs > own || theirs == own && peer.Bits() > e.Bits())
			})
			if len(outvotedBy) > 0 {
				d.prefixMismatch(e, outvotedBy)
			}
		}
	}
}

func (d *diagnosis) prefixMismatch(e *endpoint, peers []*endpoint) {
	divided := each.Where(peers, func(peer *endpoint) bool { return e.Contains(peer.Addr()) != peer.Contains(e.Addr()) })
	lost := d.openWhere(func(p *probe) bool {
		_, noWayBack := reversePath(p)
		misrouted := noWayBack || p.Place == evidence.SourceRoute || p.Place == evidence.ReplyRoute || p.Place.Stalled() || p.Place.OnWire() && !d.reaches(p.Way())
		return misrouted && p.Touches(e) && slices.ContainsFunc(divided, p.Touches)
	})
	// If e fails with the peers that it agrees with too, the netmask is not the reason.
	if slices.ContainsFunc(d.stallsOf(e), func(p *probe) bool {
		return waitsForGateway(p) && len(peers) == len(divided) && !d.reaches(p.Way().Reverse())
	}) {
		lost = nil
	}
	finding := deviceOf(e).finding()
	finding.Peers = sortedNames(each.Map(peers, func(peer *endpoint) *node { return peer.Node }))
	finding.Message = fmt.Sprintf("%s has %s where its peers have /%d", deviceOf(e), e.Prefix, peers[0].Bits())
	finding.Evidence = []string{words.List(each.Map(peers, func(peer *endpoint) string { return peer.Node.GetName() + " has " + peer.String() })) + "."}
	if len(divided) > 0 {
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("It and %s disagree on whether a router lies between them.", nodeList(each.Map(divided, func(peer *endpoint) *node { return peer.Node }))))
	}
	finding.Remedy = "Correct the prefix length."
	d.failIfHarmful(PrefixMismatch, finding, lost)
}

func staleNeighbors(d *diagnosis) {
	// Where one MAC serves for addresses that work, a proxy answers for the peers.
	type entry struct {
		node *node
		mac  string
	}
	proxies := map[entry]bool{}
	for _, p := range each.Where(d.probes, func(p *probe) bool { return p.Place == evidence.Delivered && !p.Framed() }) {
		if mac := p.Trace.GetAtSource().GetHop().GetNeighborMac(); gatewayOf(p) == "" && !p.Destination.Node.Host.HasMAC(mac) {
			proxies[entry{p.Source.Node, mac}] = true
		}
	}
	stale := func(p *probe) bool {
		way, mac := p.Way(), p.Sender().GetHop().GetNeighborMac()
		astray := p.Place.OnWire() || p.Place == evidence.WrongMAC || p.Place == evidence.ReplyWrongMAC || p.Place == evidence.Impostor
		return astray && gatewayOf(p) == "" && mac != "" && way.To.Link.GetMac() != "" && !way.To.Node.Host.HasMAC(mac) && !proxies[entry{way.From.Node, mac}]
	}
	for _, group := range each.GroupBy(d.openWhere(stale), func(p *probe) device { return deviceOf(p.Way().From) }) {
		finding := group.Key.finding()
		finding.Direction = pb.Direction_DIRECTION_EGRESS
		finding.Message = fmt.Sprintf("%s has the wrong MAC for %s", group.Key, peersOf(group.Key.node, group.Items))
		finding.Evidence = each.Distinct(group.Items, func(p *probe) string {
			hop, to := p.Sender().GetHop(), p.Way().To
			kind := pick(hop.GetNeighbor() == pb.NeighborState_NEIGHBOR_STATE_STATIC, "permanent", "learnt")
			return fmt.Sprintf("Its %s entry for %s is %s; %s has %s.", kind, to.Addr(), hop.GetNeighborMac(), deviceOf(to), to.Link.GetMac())
		})
		finding.Remedy = fmt.Sprintf("Run `ip neigh del %s dev %s` on %s, and remove whatever configures the entry.", group.Items[0].Way().To.Addr(), group.Key.link.GetName(), group.Key.node.GetName())
		d.explainAll(d.fail(NeighborStale, finding), func(p *probe) bool { return stale(p) && deviceOf(p.Way().From) == group.Key })
	}

	// What is left was misaddressed by a router, and flooded to its host.
	flooded := d.openWhere(func(p *probe) bool {
		return (p.Place == evidence.WrongMAC || p.Place == evidence.ReplyWrongMAC) && gatewayOf(p) != ""
	})
	for _, group := range each.GroupBy(flooded, func(p *probe) *endpoint { return p.Way().To }) {
		e := group.Key
		finding := deviceOf(e).finding()
		finding.Direction = pb.Direction_DIRECTION_INGRESS
		finding.Message = fmt.Sprintf("%s: routed packets for %s arrive addressed to another MAC", deviceOf(e), e.Addr())
		finding.Evidence = []string{fmt.Sprintf("%s from %s came in frames that were not for %s.", words.Count(len(group.Items), "probe"), peersOf(e.Node, group.Items), e.Link.GetMac())}
		finding.Remedy = fmt.Sprintf("Clear the entry for %s on the router of its subnet.", e.Addr())
		d.explain(d.fail(NeighborStale, finding), group.Items)
	}
}
