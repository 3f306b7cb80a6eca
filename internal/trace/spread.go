package trace

import (
	"iter"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// mostPeers is how many peers a side's budget is spread over.
const mostPeers = 8

// spread returns n paths of a side for extra probes, going round its peers and their ports.
// It returns none if suits accepts none.
func (p *Planner) spread(s side, n int, suits func(evidence.Path) bool) []evidence.Path {
	var choices [][]evidence.Path
	for peer := range scatter(p.peers[s], s.Position) {
		pair := evidence.Pair{From: s.Endpoint, To: peer}
		if s.inbound {
			pair = pair.Reverse()
		}
		if paths := gentlest(each.Where(p.ev.Between(pair), suits)); len(paths) > 0 {
			choices = append(choices, paths)
		}
		if len(choices) == min(n, mostPeers) {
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
func scatter(peers []*evidence.Endpoint, own uint32) iter.Seq[*evidence.Endpoint] {
	start, _ := slices.BinarySearchFunc(peers, own, func(e *evidence.Endpoint, position uint32) int { return int(e.Position) - int(position) })
	stride := (len(peers) + mostPeers - 1) / mostPeers
	return func(yield func(*evidence.Endpoint) bool) {
		for offset := range stride {
			for i := offset; i < len(peers); i += stride {
				if !yield(peers[(start+i)%len(peers)]) {
					return
				}
			}
		}
	}
}

// gentlest passes over counted ports, then over real services, which may log each probe, and then
// over ICMP, which has no flows and is often rate limited, unless there is nothing else.
func gentlest(paths []evidence.Path) []evidence.Path {
	if uncounted := each.Where(paths, func(path evidence.Path) bool { return !path.Counted() }); len(uncounted) > 0 {
		paths = uncounted
	}
	for _, gentle := range []func(evidence.Path) bool{
		func(path evidence.Path) bool { return hasFlows(path) && !path.Destination.Node.HasService(path.Port) },
		func(path evidence.Path) bool { return path.Port.IsTCP() },
	} {
		if better := each.Where(paths, gentle); len(better) > 0 {
			return better
		}
	}
	return paths
}

func hasFlows(path evidence.Path) bool { return path.Port.Number != 0 }

// quota admits paths until their source or destination has had its share.
type quota struct {
	share int
	used  map[side]int
}

func newQuota(share int) quota { return quota{share, map[side]int{}} }

// admits takes a path if both of its ends have room, or if one has had nothing yet.
func (q quota) admits(path evidence.Path) bool {
	sides := sidesOf(path)
	a, b := q.used[sides[0]], q.used[sides[1]]
	if min(a, b) > 0 && max(a, b) >= q.share {
		return false
	}
	q.used[sides[0]]++
	q.used[sides[1]]++
	return true
}

// allowance is what a run may spend on one kind of step. Quotas bound each address, and this bounds
// their sum: one lossy host troubles every peer that it has.
type allowance int

// grant returns how many of the wanted steps a round may take. It leaves half for later rounds.
func (a *allowance) grant(wanted int) int {
	granted := min(wanted, int(*a)/2)
	*a -= allowance(granted)
	return granted
}

// evenly returns n of the items, from all along them.
func evenly[T any](items []T, n int) []T {
	picked := make([]T, n)
	for i := range picked {
		picked[i] = items[i*len(items)/n]
	}
	return picked
}
