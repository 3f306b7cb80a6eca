package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

const clockRemedy = "see that its time service runs and reaches the same servers as the others' (`timedatectl`, `chronyc sources`)."

// clock is a node's offset from the coordinator, which cancels out between any two.
type clock struct {
	node                *node
	offset, uncertainty time.Duration
}

func clockOf(n *node) clock {
	const farthest = 70 * 8766 * time.Hour // No sum of four overflows.
	return clock{n, min(max(n.GetClock().GetOffset().AsDuration(), -farthest), farthest), min(n.GetClock().GetUncertainty().AsDuration().Abs(), farthest)}
}

func (c clock) earliest() time.Duration { return c.offset - c.uncertainty }
func (c clock) latest() time.Duration   { return c.offset + c.uncertainty }
func (c clock) owner() *node            { return c.node }

// surelyFrom returns the least by which two clocks differ. It is negative if they may be the same.
func (c clock) surelyFrom(other clock) time.Duration {
	return max(c.earliest()-other.latest(), other.earliest()-c.latest())
}

func extremes(clocks []clock, of func(clock) time.Duration) (first, last clock) {
	by := func(a, b clock) int { return cmp.Compare(of(a), of(b)) }
	return slices.MinFunc(clocks, by), slices.MaxFunc(clocks, by)
}

// skewedClocks finds clocks that are further apart than the limit, whatever the error of measurement.
func skewedClocks(d *diagnosis) {
	limits := d.Limits()
	asked := each.Where(d.Nodes, func(n *node) bool { return n.GetClock() != nil })
	var clocks []clock
	for _, group := range each.GroupBy(asked, func(n *node) string { return n.GetClock().GetUnread() }) {
		if group.Key == "" {
			clocks = each.Map(group.Items, clockOf)
		} else {
			d.leaveOpen(limits.ClockSkewAsked, "The clock was not checked on %s: %s.", nodeList(group.Items), group.Key)
		}
	}
	if len(clocks) < 2 {
		return
	}

	agreeing, unrivalled := mostAgreeing(clocks, limits.ClockSkew)
	switch {
	case len(agreeing) == len(clocks):
		d.noteVagueClocks(clocks)
	case unrivalled && 2*len(agreeing) > len(clocks):
		majority := setOf(agreeing)
		for _, c := range each.Where(clocks, func(c clock) bool { return !majority[c] }) {
			d.strayClock(c, agreeing)
		}
	default:
		d.dividedClocks(clocks)
	}
}

// mostAgreeing returns the largest set of clocks of which no two surely differ by more than limit,
// and whether no other is as large.
func mostAgreeing(clocks []clock, limit time.Duration) (most []clock, unrivalled bool) {
	// Such a set has a member whose earliest time is the last, and all others reach to within limit of that.
	starts, ends := each.Map(clocks, clock.earliest), each.Map(clocks, clock.latest)
	slices.Sort(starts)
	slices.Sort(ends)
	best, size, ended := time.Duration(0), 0, 0
	for i, start := range starts {
		for start-ends[ended] > max(limit, 0) {
			ended++
		}
		if count := i + 1 - ended; count > size {
			best, size, unrivalled = start, count, true
		} else if count == size {
			unrivalled = false
		}
	}
	return each.Where(clocks, func(c clock) bool { return c.earliest() <= best && best-c.latest() <= max(limit, 0) }), unrivalled
}

func (d *diagnosis) noteVagueClocks(clocks []clock) {
	first, _ := extremes(clocks, clock.earliest)
	_, last := extremes(clocks, clock.latest)
	if apart := last.latest() - first.earliest(); apart > d.Limits().ClockSkew {
		_, vaguest := extremes(clocks, func(c clock) time.Duration { return c.uncertainty })
		d.leaveOpen(d.Limits().ClockSkewAsked, "The clocks are known to agree only to within %s, and the limit is %s: that of %s could be read to ±%s. Run from nearer the nodes.",
			span(apart), span(d.Limits().ClockSkew), vaguest.node.GetName(), span(vaguest.uncertainty))
	}
}

func (d *diagnosis) strayClock(c clock, majority []clock) {
	majority = slices.SortedFunc(slices.Values(majority), func(a, b clock) int { return cmp.Compare(a.offset, b.offset) })
	others, reference := "the others", majority[len(majority)/2]
	if c.surelyFrom(reference) <= d.Limits().ClockSkew {
		_, reference = extremes(majority, c.surelyFrom)
		others = "that of " + reference.node.GetName()
	}
	d.fail(ClockSkew, &pb.Finding{
		Node:    c.node.GetName(),
		Message: fmt.Sprintf("%s: the clock is %s %s %s", c.node.GetName(), span(c.offset-reference.offset), pick(c.offset > reference.offset, "ahead of", "behind"), others),
		Evidence: slices.Concat([]string{
			fmt.Sprintf("%s %s agree.", d.clockMargin(c, reference), nodeList(each.Map(majority, clock.owner))),
		}, kernelViews(append(majority, c))),
		Remedy: "On " + c.node.GetName() + ", " + clockRemedy,
	})
}

func (d *diagnosis) dividedClocks(clocks []clock) {
	behind, _ := extremes(clocks, clock.latest)
	_, ahead := extremes(clocks, clock.earliest)
	d.fail(ClockSkew, &pb.Finding{
		Peers:   sortedNames(each.Map(clocks, clock.owner)),
		Message: fmt.Sprintf("the clock of %s is %s ahead of that of %s", ahead.node.GetName(), span(ahead.offset-behind.offset), behind.node.GetName()),
		Evidence: slices.Concat([]string{
			d.clockMargin(ahead, behind),
			pick(len(clocks) == 2, "With two nodes", "With no clear majority among "+words.Count(len(clocks), "node")) + ", it cannot be told which is wrong.",
		}, kernelViews(clocks)),
		Remedy: "On each node, " + clockRemedy,
	})
}

func (d *diagnosis) clockMargin(a, b clock) string {
	return fmt.Sprintf("Measured to ±%s; the limit is %s.", span(a.uncertainty+b.uncertainty), span(d.Limits().ClockSkew))
}

func kernelViews(clocks []clock) (lines []string) {
	views := map[pb.ClockSync]string{pb.ClockSync_CLOCK_SYNC_SYNCHRONIZED: "synchronised", pb.ClockSync_CLOCK_SYNC_UNSYNCHRONIZED: "not synchronised"}
	for _, group := range each.GroupBy(each.Map(clocks, clock.owner), func(n *node) string { return views[n.GetClock().GetSync()] }) {
		if group.Key != "" {
			lines = append(lines, fmt.Sprintf("The kernel says that the clock is %s on %s.", group.Key, nodeList(group.Items)))
		}
	}
	return lines
}
