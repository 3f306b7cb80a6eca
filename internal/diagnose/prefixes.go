package diagnose

import (
	"fmt"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// prefixMismatches finds neighbours that disagree on the size of their subnet. A lone address is
// no disagreement: floating addresses are added that way.
func prefixMismatches(d *diagnosis) {
	for _, network := range each.GroupBy(d.Endpoints, func(e *endpoint) string { return e.Network }) {
		members := each.Where(network.Items, func(e *endpoint) bool { return !e.IsSingleIP() })
		fixed := each.Where(members, func(e *endpoint) bool { return !e.Floating })
		votes := each.Index(fixed, func(e *endpoint) int { return e.Bits() })
		for _, e := range fixed {
			// Of two, the odd one is in the minority, or else the wider.
			outvotedBy := each.Where(members, func(peer *endpoint) bool {
				own, theirs := len(votes[e.Bits()]), len(votes[peer.Bits()])
				return peer.Bits() != e.Bits() && peer.Node != e.Node && peer.OnLinkWith(e) && (theirs > own || theirs == own && peer.Bits() > e.Bits())
			})
			if slices.ContainsFunc(outvotedBy, func(peer *endpoint) bool { return !peer.Floating }) {
				d.prefixMismatch(e, outvotedBy)
			}
		}
	}
}

func (d *diagnosis) prefixMismatch(e *endpoint, peers []*endpoint) {
	// One of the two takes the other for a neighbour, and the other looks for a router.
	divides := func(way pair) bool {
		own := deviceOf(way.From) == deviceOf(e) && way.From.Masked() == e.Masked()
		return own && way.From.Contains(way.To.Addr()) != way.To.Contains(way.From.Addr())
	}
	divided := each.Where(peers, func(peer *endpoint) bool { return divides(pair{From: e, To: peer}) })
	lost := d.openWhere(func(p *probe) bool {
		_, noWayBack := reversePath(p)
		misrouted := noWayBack || p.Place == evidence.SourceRoute || p.Place == evidence.ReplyRoute ||
			p.Place.Stalled() || p.Place.OnWire() && !d.reaches(p.Way())
		return misrouted && (divides(p.Pair()) || divides(p.Pair().Reverse()))
	})
	peers = each.Where(peers, func(peer *endpoint) bool { return !peer.Floating })
	finding := deviceOf(e).finding()
	finding.Peers = sortedNames(each.Map(peers, func(peer *endpoint) *node { return peer.Node }))
	finding.Message = fmt.Sprintf("%s has %s where its peers have /%d", deviceOf(e), e.Prefix, peers[0].Bits())
	finding.Evidence = []string{words.List(each.Map(peers,
		func(peer *endpoint) string { return peer.Node.GetName() + " has " + peer.String() })) + "."}
	if len(divided) > 0 {
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("It and %s disagree on whether a router lies between them.",
			nodeList(each.Map(divided, func(peer *endpoint) *node { return peer.Node }))))
	}
	finding.Remedy = "Correct the prefix length."
	d.failIfHarmful(PrefixMismatch, finding, lost)
}
