package diagnose

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/disjoint"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

const healedReason = "the network was split when the run began, and healed or answered late; run again, on a slow network with a longer --probe-timeout"

// healedPaths returns the paths that came to work after the sweep had found their ends on two sides
// of a partition. Stray losses leave no such cut, and a path across it has not shown that it can be relied on.
func (d *diagnosis) healedPaths() map[path]bool {
	late := each.Where(d.Doubts, func(doubt evidence.Doubt) bool { return vanished(doubt) && d.Works(doubt.Path) })
	if len(late) <= fewestLosses {
		return nil
	}
	heard := func(p path) bool {
		doubt, doubted := d.Doubt(p)
		return !doubted || doubt.Tried() && !vanished(doubt)
	}
	sides := disjoint.Sets[*endpoint]{}
	for way := range d.Pairs() {
		if sides.Root(way.From) != sides.Root(way.To) && slices.ContainsFunc(d.Between(way), heard) {
			sides.Join(way.From, way.To)
		}
	}
	across := each.Where(late, func(doubt evidence.Doubt) bool { return sides.Root(doubt.Source) != sides.Root(doubt.Destination) })
	if len(across) <= fewestLosses {
		return nil
	}
	return setOf(each.Map(across, func(doubt evidence.Doubt) path { return doubt.Path }))
}

// vanished reports whether the sweep's probe was sent, and its destination knows nothing of it.
func vanished(doubt evidence.Doubt) bool {
	return !doubt.Admitted && slices.Contains([]pb.Outcome{pb.Outcome_OUTCOME_SENT, pb.Outcome_OUTCOME_TIMEOUT, pb.Outcome_OUTCOME_UNREACHABLE}, doubt.Outcome)
}

// wasCutOff reports whether nothing at all arrived in a region in the last two rounds before the
// slow probes. A rate limit that passes those lets the first packets of a round through as well.
func (d *diagnosis) wasCutOff(r region) bool {
	fast := each.Where(d.legs, func(l leg) bool {
		return r.holds(l.Pair, l.Probe.Port) && l.Probe.Trace.GetPurpose() != pb.Purpose_PURPOSE_PACED
	})
	rounds := each.GroupBy(fast, func(l leg) uint32 { return l.Probe.Trace.GetRound() })
	return !slices.ContainsFunc(rounds[max(len(rounds)-2, 0):], func(round each.Group[uint32, leg]) bool {
		return each.Count(round.Items, isLost) < len(round.Items)
	})
}
