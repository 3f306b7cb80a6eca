package firewall

import (
	"slices"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// supposedCounts is which thresholds a walk takes its packet's source to be over.
type supposedCounts struct {
	isOver func(*rules.SourceCount) bool
	met    []*rules.SourceCount // What the walk came to, in order.
}

// resolve returns what a statement comes to under the supposition, or without one if c is nil.
func (c *supposedCounts) resolve(count *rules.SourceCount) rules.Statement {
	if c == nil {
		return count.Statement
	}
	if !slices.Contains(c.met, count) {
		c.met = append(c.met, count)
	}
	if count.Threshold == nil || count.Threshold.Over == c.isOver(count) {
		return rules.Remark{}
	}
	return rules.AnyOf{} // With no alternatives, it fails.
}

// walkUnderThresholds follows a packet from a source that has not been counted yet.
func (r *Ruleset) walkUnderThresholds(packet Packet) *walk {
	return r.walkSupposing(packet, paths{{}}, &supposedCounts{isOver: func(*rules.SourceCount) bool { return false }})
}

// enforces reports whether a packet that gets through under every threshold fares worse over one of
// them. It does not where the rule only logs.
func (w *walk) enforces(count *rules.SourceCount) bool {
	if w.abandoned {
		return true
	}
	admitted := w.admitted()
	if len(admitted) == 0 {
		return false
	}
	// A source that goes on sending also crosses the thresholds that it meets only beyond this one.
	over := w.ruleset.walkSupposing(w.packet, paths{{}}, &supposedCounts{isOver: func(other *rules.SourceCount) bool {
		return other == count || !slices.Contains(w.counts.met, other)
	}})
	if over.abandoned {
		return true
	}
	stillAdmitted := over.admitted()
	for _, p := range admitted {
		if !slices.ContainsFunc(stillAdmitted, func(q path) bool { return q.supposesNoMoreThan(p) }) {
			return true
		}
	}
	for _, s := range over.stops {
		if s.refuses() && !slices.ContainsFunc(w.stops, func(t stop) bool { return t.site.is(s.site) && t.path.supposesNoMoreThan(s.path) }) {
			return true
		}
	}
	// A ban takes effect on the packets that follow.
	return slices.ContainsFunc(over.counts.met, func(ban *rules.SourceCount) bool {
		return ban.Threshold == nil && !slices.Contains(w.counts.met, ban) && w.ruleset.consults(ban.Counter)
	})
}

func (s stop) refuses() bool {
	return s.action == pb.FirewallAction_FIREWALL_ACTION_DROP || s.action == pb.FirewallAction_FIREWALL_ACTION_REJECT
}

// admitted returns the paths that may reach a service, here or behind a forwarded port.
func (w *walk) admitted() paths {
	admitted := slices.Clone(w.passed)
	for _, s := range w.stops {
		if !s.refuses() {
			admitted = append(admitted, s.path)
		}
	}
	return admitted
}
