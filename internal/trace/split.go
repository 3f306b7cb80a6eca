package trace

import (
	"slices"

	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/evidence"
	"github.com/probemesh/probemesh/internal/onlink"
	"github.com/probemesh/probemesh/internal/pace"
)

// Empty reports whether the round sends nothing.
func (r Round) Empty() bool { return len(r.Orders)+len(r.Defend)+len(r.Beacons)+len(r.Solicit) == 0 }

// Split returns the part of a round that a wave has room for, and the rest. On warm tables and a
// sound network that is all of it.
func (r Round) Split(wave *pace.Wave) (now, later Round) {
	now = Round{Number: r.Number, Patience: r.Patience, Gap: r.Gap, DefendFrames: wave.DefenceFrames(), Beacons: r.Beacons}
	later = Round{Number: r.Number, Patience: r.Patience, Gap: r.Gap}
	if wave.Warm() {
		now.Orders = r.Orders
	} else {
		for i, picked := range wave.Pick(each.Map(r.Orders, Order.Pair)) {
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
func (r Round) WithFewUnanswered(neighbors *pace.Neighbors, played []Order) Round {
	const fewest = 2
	kept, peers := map[evidence.Pair]bool{}, map[side]int{}
	keep := func(o Order) {
		if sides := sidesOf(o.Path); !kept[o.Pair()] && neighbors.Unanswered(o.Pair()) {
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
	for _, pair := range each.Where(each.Distinct(slices.Concat(played, r.Orders), Order.Pair), neighbors.Unanswered) {
		inVain[pair.From]++
		inVain[pair.To]++
	}
	r.Orders = each.Where(r.Orders, func(o Order) bool {
		sides := sidesOf(o.Path)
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
