package hosts

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// prefixMismatches finds neighbours that disagree on the size of their subnet. A lone address is
// no disagreement: floating addresses are added that way.
func prefixMismatches(c *check.Case) (found []*finding.Finding) {
	for _, network := range each.GroupBy(c.Endpoints, func(e *evidence.Endpoint) string { return e.Network }) {
		subnetted := each.Where(network.Items, func(e *evidence.Endpoint) bool { return !e.IsSingleIP() })
		voters := each.Where(subnetted, isFixed)
		votes := each.Index(voters, (*evidence.Endpoint).Bits)
		for _, e := range voters {
			outvotedBy := each.Where(subnetted, func(peer *evidence.Endpoint) bool {
				return peer.Bits() != e.Bits() && peer.Node != e.Node && peer.OnLinkWith(e) && outvotes(peer, e, votes)
			})
			if slices.ContainsFunc(outvotedBy, isFixed) {
				f := prefixMismatch(c, e, outvotedBy)
				c, found = c.With(f), append(found, f)
			}
		}
	}
	return found
}

func isFixed(e *evidence.Endpoint) bool { return e.Kind == evidence.HostAddress }

// outvotes reports whether more addresses have a's prefix length than b's. Of as many, the narrower wins.
func outvotes(a, b *evidence.Endpoint, votes map[int][]*evidence.Endpoint) bool {
	return cmp.Or(len(votes[a.Bits()])-len(votes[b.Bits()]), a.Bits()-b.Bits()) > 0
}

// disagreeOnRouter reports whether one of two addresses takes the other for a neighbour, and the other looks for a router.
func disagreeOnRouter(a, b *evidence.Endpoint) bool {
	return a.Contains(b.Addr()) != b.Contains(a.Addr())
}

// lostToPrefix returns the losses that an address's wrong prefix length would cause, to it or to its like on the device.
func lostToPrefix(c *check.Case, odd *evidence.Endpoint) []*evidence.Probe {
	sharesPrefix := func(e *evidence.Endpoint) bool { return e.Device() == odd.Device() && e.Masked() == odd.Masked() }
	return c.Unclaimed(func(p *evidence.Probe) bool {
		if !sharesPrefix(p.Source) && !sharesPrefix(p.Destination) || !disagreeOnRouter(p.Source, p.Destination) {
			return false
		}
		neverArrives := p.LastSeen.OnWire() && !c.Reaches(p.Way())
		return p.LastSeen.NoRoute() || p.LastSeen.Stalled() || neverArrives || failsReversePath(p)
	})
}

func prefixMismatch(c *check.Case, odd *evidence.Endpoint, outvotedBy []*evidence.Endpoint) *finding.Finding {
	peers, lost := each.Where(outvotedBy, isFixed), lostToPrefix(c, odd)
	theirs := each.Map(peers, func(peer *evidence.Endpoint) string { return peer.Node.GetName() + " has " + peer.String() })
	f := &finding.Finding{
		Code: finding.PrefixMismatch, Where: finding.On(odd.Device()), Claims: lost, Harmless: len(lost) == 0,
		Message:  fmt.Sprintf("%s has %s where its peers have /%d", odd.Device(), odd.Prefix, peers[0].Bits()),
		Evidence: []string{words.List(theirs) + "."},
		Remedy:   "Correct the prefix length.",
	}
	f.Where.Peers = say.Names(nodesOf(peers))
	if divided := each.Where(outvotedBy, func(peer *evidence.Endpoint) bool { return disagreeOnRouter(odd, peer) }); len(divided) > 0 {
		f.Evidence = append(f.Evidence, fmt.Sprintf("It and %s disagree on whether a router lies between them.", say.Nodes(nodesOf(divided))))
	}
	return f
}
