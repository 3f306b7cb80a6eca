package hosts

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

const clockRemedy = "see that its time service runs and reaches the same servers as the others' (`timedatectl`, `chronyc sources`)."

// clock is a node's offset from the coordinator, which cancels out between any two.
type clock struct {
	node                *evidence.Node
	offset, uncertainty time.Duration
}

// readClocks returns those that could be read.
func readClocks(c *check.Case) (clocks []clock) {
	const farthest = 70 * 8766 * time.Hour // No sum of four overflows.
	for _, n := range c.Nodes {
		if read := n.GetClock(); read != nil && read.GetUnread() == "" {
			offset, uncertainty := read.GetOffset().AsDuration(), read.GetUncertainty().AsDuration().Abs()
			clocks = append(clocks, clock{n, min(max(offset, -farthest), farthest), min(uncertainty, farthest)})
		}
	}
	return clocks
}

func (c clock) earliest() time.Duration { return c.offset - c.uncertainty }
func (c clock) latest() time.Duration   { return c.offset + c.uncertainty }
func (c clock) owner() *evidence.Node   { return c.node }

// surelyFrom returns the least by which two clocks differ. It is negative if they may be the same.
func (c clock) surelyFrom(other clock) time.Duration {
	return max(c.earliest()-other.latest(), other.earliest()-c.latest())
}

func extremes(clocks []clock, of func(clock) time.Duration) (first, last clock) {
	by := func(a, b clock) int { return cmp.Compare(of(a), of(b)) }
	return slices.MinFunc(clocks, by), slices.MaxFunc(clocks, by)
}

// skewedClocks finds clocks that are further apart than the limit, whatever the error of measurement.
func skewedClocks(c *check.Case) (found []*finding.Finding) {
	clocks, limit := readClocks(c), c.Limits().ClockSkew
	agreeing, unrivalled := mostAgreeing(clocks, limit)
	if len(agreeing) == len(clocks) {
		return nil
	}
	if !unrivalled || 2*len(agreeing) <= len(clocks) {
		return []*finding.Finding{dividedClocks(clocks, limit)}
	}
	inMajority := each.Set(agreeing)
	for _, one := range clocks {
		if !inMajority[one] {
			found = append(found, strayClock(one, agreeing, limit))
		}
	}
	return found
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

func strayClock(stray clock, majority []clock, limit time.Duration) *finding.Finding {
	majority = slices.SortedFunc(slices.Values(majority), func(a, b clock) int { return cmp.Compare(a.offset, b.offset) })
	others, reference := "the others", majority[len(majority)/2]
	if stray.surelyFrom(reference) <= limit {
		_, reference = extremes(majority, stray.surelyFrom)
		others = "that of " + reference.node.GetName()
	}
	name, side := stray.node.GetName(), "behind"
	if stray.offset > reference.offset {
		side = "ahead of"
	}
	measured := fmt.Sprintf("%s %s agree.", clockMargin(stray, reference, limit), say.Nodes(each.Map(majority, clock.owner)))
	return &finding.Finding{
		Code: finding.ClockSkew, Where: finding.Place{Node: name},
		Message:  fmt.Sprintf("%s: the clock is %s %s %s", name, say.Span(stray.offset-reference.offset), side, others),
		Evidence: append([]string{measured}, kernelViews(append(majority, stray))...),
		Remedy:   "On " + name + ", " + clockRemedy,
	}
}

func dividedClocks(clocks []clock, limit time.Duration) *finding.Finding {
	behind, _ := extremes(clocks, clock.latest)
	_, ahead := extremes(clocks, clock.earliest)
	undecided := "With two nodes, it cannot be told which is wrong."
	if len(clocks) > 2 {
		undecided = fmt.Sprintf("With no clear majority among %d nodes, it cannot be told which is wrong.", len(clocks))
	}
	return &finding.Finding{
		Code: finding.ClockSkew, Where: finding.Place{Peers: say.Names(each.Map(clocks, clock.owner))},
		Message:  fmt.Sprintf("the clock of %s is %s ahead of that of %s", ahead.node.GetName(), say.Span(ahead.offset-behind.offset), behind.node.GetName()),
		Evidence: append([]string{clockMargin(ahead, behind, limit), undecided}, kernelViews(clocks)...),
		Remedy:   "On each node, " + clockRemedy,
	}
}

func clockMargin(a, b clock, limit time.Duration) string {
	return fmt.Sprintf("Measured to ±%s; the limit is %s.", say.Span(a.uncertainty+b.uncertainty), say.Span(limit))
}

func kernelViews(clocks []clock) (lines []string) {
	views := map[pb.ClockSync]string{pb.ClockSync_CLOCK_SYNC_SYNCHRONIZED: "synchronised", pb.ClockSync_CLOCK_SYNC_UNSYNCHRONIZED: "not synchronised"}
	for _, group := range each.GroupBy(each.Map(clocks, clock.owner), func(n *evidence.Node) string { return views[n.GetClock().GetSync()] }) {
		if group.Key != "" {
			lines = append(lines, fmt.Sprintf("The kernel says that the clock is %s on %s.", group.Key, say.Nodes(group.Items)))
		}
	}
	return lines
}

func unreadClocks(c *check.Case) (caveats []check.Caveat) {
	for _, group := range each.GroupBy(c.Nodes, func(n *evidence.Node) string { return n.GetClock().GetUnread() }) {
		if group.Key != "" {
			caveats = append(caveats, check.Unchecked(c.Limits().ClockSkewAsked, "The clock was not checked on %s: %s.", say.Nodes(group.Items), group.Key))
		}
	}
	return caveats
}

// vagueClocks says when no clock is surely wrong, and they were read too roughly to be surely right.
func vagueClocks(c *check.Case) []check.Caveat {
	clocks, limits := readClocks(c), c.Limits()
	if agreeing, _ := mostAgreeing(clocks, limits.ClockSkew); len(clocks) < 2 || len(agreeing) < len(clocks) {
		return nil
	}
	first, _ := extremes(clocks, clock.earliest)
	_, last := extremes(clocks, clock.latest)
	apart := last.latest() - first.earliest()
	if apart <= limits.ClockSkew {
		return nil
	}
	_, vaguest := extremes(clocks, func(one clock) time.Duration { return one.uncertainty })
	return []check.Caveat{check.Unchecked(limits.ClockSkewAsked,
		"The clocks are known to agree only to within %s, and the limit is %s: that of %s could be read to ±%s. Run from nearer the nodes.",
		say.Span(apart), say.Span(limits.ClockSkew), vaguest.node.GetName(), say.Span(vaguest.uncertainty))}
}
