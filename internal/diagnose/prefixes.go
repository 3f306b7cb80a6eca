package diagnose

import (
	"fmt"
	"slices"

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
