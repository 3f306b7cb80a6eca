package sweep

import (
	"iter"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// solicitedPeers is how many neighbours, and how many routed peers, an address asks the way to.
// As many neighbours ask for it.
const solicitedPeers = 2

// solicitNextHops has both ends of a few doubted paths ask for their next hop. That tells a dead
// link from a blocked port, and a wrong neighbour entry from both.
func (r repeater) solicitNextHops() {
	ways := r.waysInDoubt()
	inTouch := map[*evidence.Endpoint]bool{} // The sweep has shown what asking would.
	for _, way := range ways {
		if way.From.OnLinkWith(way.To) && (r.answered(way) || r.answered(way.Reverse())) {
			inTouch[way.From] = true
		}
	}
	askers := map[*evidence.Endpoint]int{}
	for _, way := range ways {
		switch {
		case !way.From.OnLinkWith(way.To):
			r.Round.Solicit = append(r.Round.Solicit, way)
		case !inTouch[way.From] && askers[way.To] < solicitedPeers:
			askers[way.To]++
			r.Round.Solicit = append(r.Round.Solicit, way)
		}
	}
}

// waysInDoubt returns the first few on which each address had trouble, on its link and beyond it.
func (r repeater) waysInDoubt() (ways []evidence.Pair) {
	type kind struct {
		*evidence.Endpoint
		onLink bool
	}
	peers := map[kind][]*evidence.Endpoint{}
	for _, doubts := range []iter.Seq[evidence.Doubt]{r.Doubts(), r.BarredDoubts()} {
		for doubt := range each.Among(doubts, evidence.Doubt.Tried) {
			for _, way := range []evidence.Pair{doubt.Pair(), doubt.Pair().Reverse()} {
				k := kind{way.From, way.From.OnLinkWith(way.To)}
				if len(peers[k]) < solicitedPeers && !slices.Contains(peers[k], way.To) {
					peers[k], ways = append(peers[k], way.To), append(ways, way)
				}
			}
		}
	}
	return ways
}

// answered reports whether any of a pair's probes made the round trip in the sweep.
func (r repeater) answered(pair evidence.Pair) bool {
	return slices.ContainsFunc(r.Between(pair), func(path evidence.Path) bool { return r.Swept(path) && !path.Port.IsOneWay() })
}
