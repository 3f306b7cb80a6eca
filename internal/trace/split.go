package trace

import (
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/run/onlink"
	"github.com/probemesh/probemesh/internal/run/pace"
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

// WithoutUnanswered returns the round less its probes between neighbours that have asked for each other in vain.
func (r Round) WithoutUnanswered(neighbors *pace.Neighbors) Round {
	r.Orders = slices.DeleteFunc(r.Orders, func(o Order) bool { return neighbors.Unanswered(o.Pair()) })
	return r
}
