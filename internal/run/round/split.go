// Package round turns a planned round into each node's orders, and their results into evidence. It does no I/O.
package round

import (
	"iter"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/run/onlink"
	"github.com/probemesh/probemesh/internal/run/pace"
)

// mostRoutine bounds the routine probes whose results the coordinator holds at once.
const mostRoutine = 1 << 15

// Part is as much of a round as is played at one time.
type Part struct {
	check.Round
	// DefendFrames is how often to ask for each address of Defend.
	DefendFrames int
}

// Portions yields a round with its routine probes among the orders, whole unless it has very many.
// Those are dealt out, so that every node has a share in each portion.
func Portions(r check.Round) iter.Seq[check.Round] {
	portions := len(r.Routine)/mostRoutine + 1
	return func(yield func(check.Round) bool) {
		for i := range portions {
			portion := r.Blank()
			if i == 0 {
				portion = r
				portion.Orders, portion.Routine = slices.Clip(r.Orders), nil
			}
			for position := i; position < len(r.Routine); position += portions {
				portion.Orders = append(portion.Orders, check.RoutineOrder(r.Routine[position]))
			}
			if !yield(portion) {
				return
			}
		}
	}
}

// Split returns the part of a round that a wave has room for, and the rest. On warm tables and a
// sound network that is all of it.
func Split(r check.Round, wave *pace.Wave) (now Part, later check.Round) {
	now, later = Part{Round: r.Blank(), DefendFrames: wave.DefenceFrames()}, r.Blank()
	now.Beacons = r.Beacons
	if wave.Warm() {
		now.Orders = r.Orders
	} else {
		for i, picked := range wave.Pick(each.Map(r.Orders, check.Order.Pair)) {
			put(r.Orders[i], picked, &now.Orders, &later.Orders)
		}
	}
	for _, e := range r.Defend {
		put(e, wave.Question(now.DefendFrames, e), &now.Defend, &later.Defend)
	}
	for _, way := range r.Solicit {
		ends := []*evidence.Endpoint{way.From}
		if way.From.OnLinkWith(way.To) {
			ends = append(ends, way.To)
		}
		if !wave.Unanswered(way) { // The kernel has asked already.
			put(way, wave.Question(onlink.QuestionFrames, ends...), &now.Solicit, &later.Solicit)
		}
	}
	return now, later
}

func put[T any](item T, fits bool, now, later *[]T) {
	if fits {
		*now = append(*now, item)
	} else {
		*later = append(*later, item)
	}
}

// WithFewUnanswered thins out the probes between neighbours that have asked for each other in vain.
// With those that have been played, each address keeps a few such peers in each direction.
func WithFewUnanswered(r check.Round, neighbors *pace.Neighbors, played []check.Order) check.Round {
	const fewest = 2
	kept, peers := map[evidence.Pair]bool{}, map[check.Side]int{}
	keep := func(o check.Order) {
		if sides := check.SidesOf(o.Path); !kept[o.Pair()] && neighbors.Unanswered(o.Pair()) {
			kept[o.Pair()] = true
			peers[sides[0]]++
			peers[sides[1]]++
		}
	}
	for _, o := range played {
		keep(o)
	}
	// A sound host has one dead peer or a few, and a dead one has many.
	inVain := map[*evidence.Endpoint]int{}
	for _, pair := range each.Where(each.Distinct(slices.Concat(played, r.Orders), check.Order.Pair), neighbors.Unanswered) {
		inVain[pair.From]++
		inVain[pair.To]++
	}
	r.Orders = each.Where(r.Orders, func(o check.Order) bool {
		sides := check.SidesOf(o.Path)
		suspect := sides[0]
		if inVain[o.Destination] > inVain[o.Source] {
			suspect = sides[1]
		}
		if peers[suspect] < fewest {
			keep(o)
		}
		return kept[o.Pair()] || !neighbors.Unanswered(o.Pair())
	})
	return r
}
