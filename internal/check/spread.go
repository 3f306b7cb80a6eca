package check

import (
	"iter"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// The budgets of each address, in each direction. They set a run's power to find a fault that
// only some flows meet.
const (
	// Flows is how many distinct flows an address sends and receives, the sweep's included.
	Flows = 48
	// FullSizeFlows is how many carry a packet of the full MTU.
	FullSizeFlows = 12
	// MostPeers is how many peers a budget is spread over.
	MostPeers = 8
)

// Side is an endpoint's traffic in one direction.
type Side struct {
	*evidence.Endpoint
	Inbound bool
}

// SidesOf returns the two that a path's requests belong to.
func SidesOf(path evidence.Path) [2]Side {
	return [2]Side{{path.Source, false}, {path.Destination, true}}
}

// TopUp calls send for paths that suit, until each side has had its budget. What one sends counts for its peer too.
func (p *Planner) TopUp(budget func(Side) int, suits func(evidence.Path) bool, send func(evidence.Path)) {
	had := map[Side]int{}
	for _, inbound := range []bool{false, true} {
		for _, e := range p.Endpoints {
			s := Side{e, inbound}
			due := budget(s) - had[s]
			if due <= 0 {
				continue
			}
			for _, path := range p.Spread(s, due, suits) {
				send(path)
				for _, end := range SidesOf(path) {
					had[end]++
				}
			}
		}
	}
}

// Spread returns n paths of a side for extra probes, going round its peers and their ports.
// It returns none if suits accepts none.
func (p *Planner) Spread(s Side, n int, suits func(evidence.Path) bool) []evidence.Path {
	var choices [][]evidence.Path
	for peer := range scatter(slices.Collect(p.peers[s].All()), s.Position) {
		pair := evidence.Pair{From: s.Endpoint, To: p.Endpoints[peer]}
		if s.Inbound {
			pair = pair.Reverse()
		}
		if paths := Gentlest(each.Where(p.Between(pair), suits)); len(paths) > 0 {
			choices = append(choices, paths)
		}
		if len(choices) == min(n, MostPeers) {
			break
		}
	}
	var picked []evidence.Path
	for i := 0; i < n && len(choices) > 0; i++ {
		peer, turn := i%len(choices), i/len(choices)
		picked = append(picked, choices[peer][(turn+peer)%len(choices[peer])])
	}
	return picked
}

// scatter orders peers so that the first few lie far apart, as racks tend to, and so that every
// endpoint starts elsewhere.
func scatter(peers []uint32, own uint32) iter.Seq[uint32] {
	start, _ := slices.BinarySearch(peers, own)
	stride := (len(peers) + MostPeers - 1) / MostPeers
	return func(yield func(uint32) bool) {
		for offset := range stride {
			for i := offset; i < len(peers); i += stride {
				if !yield(peers[(start+i)%len(peers)]) {
					return
				}
			}
		}
	}
}

// Gentlest passes over counted ports, then over borrowed ones, then over SYN proxies, then over real services,
// which may log each probe, and then over ICMP, which has no flows and is often rate limited, unless there is nothing else.
func Gentlest(paths []evidence.Path) []evidence.Path {
	if uncounted := each.Where(paths, func(path evidence.Path) bool { return !path.Counted() }); len(uncounted) > 0 {
		paths = uncounted
	}
	if slices.ContainsFunc(paths, func(path evidence.Path) bool { return path.HasFlows() && !path.Borrowed() }) {
		paths = each.Where(paths, func(path evidence.Path) bool { return !path.Borrowed() })
	}
	if direct := each.Where(paths, func(path evidence.Path) bool { return !path.Proxied() }); len(direct) > 0 {
		paths = direct
	}
	for _, gentle := range []func(evidence.Path) bool{
		func(path evidence.Path) bool { return path.HasFlows() && !path.Destination.Node.HasService(path.Port) },
		func(path evidence.Path) bool { return path.Port.IsTCP() },
	} {
		if better := each.Where(paths, gentle); len(better) > 0 {
			return better
		}
	}
	return paths
}

// Quota admits paths until their source or destination has had its share.
type Quota struct {
	share int
	used  map[Side]int
}

// NewQuota returns a quota that nothing has used.
func NewQuota(share int) Quota { return Quota{share, map[Side]int{}} }

// Admits takes a path if both of its ends have room, or if one has had nothing yet.
func (q Quota) Admits(path evidence.Path) bool {
	sides := SidesOf(path)
	a, b := q.used[sides[0]], q.used[sides[1]]
	if min(a, b) > 0 && max(a, b) >= q.share {
		return false
	}
	q.used[sides[0]]++
	q.used[sides[1]]++
	return true
}
