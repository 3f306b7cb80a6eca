package evidence

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// Carried reports whether a padded probe got through to the destination.
func (p *Probe) Carried() bool {
	if p.Framed() {
		legs := p.Legs()
		return len(legs) > 0 && !legs[0].Lost
	}
	if p.BySocket() {
		return p.LastSeen == Delivered && p.Trace.GetFollowedUp()
	}
	return p.LastSeen.Past(DestinationFilter) && p.Trace.GetAtDestination().GetRequest() != nil
}

// ReportedMTU returns the MTU that a router named in refusing a padded probe, if the source's
// kernel was told. Such a path is narrow, and no black hole.
func (p *Probe) ReportedMTU() int {
	from := p.Trace.GetAtSource()
	if p.BySocket() && p.Padded() { // Its answer is the SYN-ACK.
		return int(from.GetReportedMtu())
	}
	if from.GetAnswerKind() != pb.AnswerKind_ANSWER_KIND_TOO_BIG || !from.GetAnswer().GetAdmitted() && !p.Framed() {
		return 0
	}
	return int(from.GetReportedMtu())
}

// Vanished reports whether a padded probe was lost with no word to its sender.
func (p *Probe) Vanished() bool {
	discarded := p.LastSeen == WireOut || p.LastSeen == SourceFilter || p.LastSeen == DestinationFilter
	if p.BySocket() {
		discarded = p.LastSeen.AfterHandshake()
	}
	return p.Padded() && discarded && !p.Carried() && p.ReportedMTU() == 0
}

// Ladder is the padded probes of one flow that went one way out and in. Only their sizes differ.
// Padded follow-ups each need a flow of their own, so a path's make one ladder, with no source port.
type Ladder struct {
	Flow
	PinnedTo, AimedAt string
	Probes            []*Probe
}

// Ladders returns the ladders on which a probe vanished.
func (ev *Evidence) Ladders() []Ladder {
	type key struct {
		Flow
		pinnedTo, aimedAt string
	}
	keyOf := func(p *Probe) key {
		if p.BySocket() {
			return key{Flow: Flow{Path: p.Path}}
		}
		return key{p.Flow(), p.Trace.GetPinnedTo(), p.Trace.GetAimedAt()}
	}
	vanished := each.Set(each.Map(each.Where(ev.Probes, (*Probe).Vanished), keyOf))
	rungs := each.Where(ev.Probes, func(p *Probe) bool { return p.Padded() && vanished[keyOf(p)] })
	return each.Map(each.GroupBy(rungs, keyOf), func(group each.Group[key, *Probe]) Ladder {
		return Ladder{group.Key.Flow, group.Key.pinnedTo, group.Key.aimedAt, group.Items}
	})
}

// Bounds returns the largest size that was carried, the smallest above it that vanished, and how
// many probes above it did. Each is zero if there is none.
func (l Ladder) Bounds() (carried, vanished, losses int) {
	for _, p := range l.Probes {
		if p.Carried() {
			carried = max(carried, p.Size())
		}
	}
	for _, p := range l.Probes {
		if p.Vanished() && p.Size() > carried {
			if losses++; vanished == 0 || p.Size() < vanished {
				vanished = p.Size()
			}
		}
	}
	return carried, vanished, losses
}

// ConvincingLosses is how many probes above a size must vanish, with none carried, to rule out
// chance: even a link that loses half of everything does that less than once in 250 times.
const ConvincingLosses = 8

// Limit is what is known of the size above which a way loses packets.
type Limit struct {
	Carried  int // the largest size that got through
	Vanished int // the smallest size above it that did not
}

// Exact reports whether the search came down to the byte. One that was cut short does not.
func (l Limit) Exact() bool { return l.Carried == l.AtMost() }

// AtMost returns the size above which packets are known to vanish.
func (l Limit) AtMost() int { return l.Vanished - 1 }

// Tightest returns the lowest of some limits. A search that stopped early shows no narrower way than
// one that went further.
func Tightest(limits []Limit) Limit {
	tightest := Limit{Vanished: slices.Min(each.Map(limits, func(l Limit) int { return l.Vanished }))}
	for _, l := range limits {
		if l.Carried < tightest.Vanished {
			tightest.Carried = max(tightest.Carried, l.Carried)
		}
	}
	return tightest
}

// Limit returns the size above which the flow's packets vanish, if the ladder shows one.
func (l Ladder) Limit() (limit Limit, found bool) {
	carried, vanished, losses := l.Bounds()
	return Limit{carried, vanished}, carried > 0 && losses >= ConvincingLosses
}
