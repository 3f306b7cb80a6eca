package loss

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/check/stats"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

const (
	// heavyLoss is where a dozen slow probes can tell a rate limit from random loss.
	heavyLoss = 0.35
	// nearlyAll is the loss under which even a channel with many flows may deliver none.
	nearlyAll = 0.8
)

// samples returns the legs that can show erratic loss, or none if they show no loss. Repeats are
// chosen by how their flow fared, so only the fresh ones measure a rate.
func samples(c *check.Case) (usable, fresh []evidence.Leg) {
	// Where another cause has taken the losses, the arrivals that are left would look like a sound way.
	taken := map[evidence.Pair]bool{}
	for _, l := range c.Legs {
		if l.Small() && !c.IsFairSample(l) {
			taken[l.Pair] = true
		}
	}
	isUsable := func(l evidence.Leg) bool { return l.AsTraffic() && !taken[l.Pair] && c.Delivers(l.Channel()) }
	if !slices.ContainsFunc(c.Legs, func(l evidence.Leg) bool { return l.Lost && isFresh(l) && isUsable(l) }) {
		return nil, nil
	}
	usable = each.Where(c.Legs, isUsable)
	return usable, each.Where(usable, isFresh)
}

func isFresh(l evidence.Leg) bool {
	return l.Probe.Purpose() != pb.Purpose_PURPOSE_REPEAT && l.Probe.Purpose() != pb.Purpose_PURPOSE_PACED
}

// erraticLoss explains channels that lose some packets and deliver others.
func erraticLoss(c *check.Case) (found []*finding.Finding) {
	usable, fresh := samples(c)
	if len(fresh) == 0 {
		return nil
	}
	for _, r := range lossyRegions(fresh) {
		within := func(l evidence.Leg) bool { return c.IsFairSample(l) && r.holds(l.Pair, l.Probe.Port) }
		e := erratic{region: r, loss: stats.Of(each.Where(fresh, within), evidence.Leg.IsLost), legs: each.Where(usable, within)}
		// A wider limit excuses random loss only, and not flows that always fail.
		if !e.loss.Exceeds(min(c.Limits().Loss, evidence.DefaultLoss)) {
			continue
		}
		f := e.describe(c)
		f.Claims = c.UnclaimedOfAnySize(func(p *evidence.Probe) bool { return e.explains(c, p, f.Code == finding.RateLimit) })
		f.Affects = r.paths()
		found, c = append(found, f), c.With(f)
	}
	return found
}

// explains reports whether a region's loss would take a probe.
func (e erratic) explains(c *check.Case, p *evidence.Probe, isRateLimit bool) bool {
	r, way := e.region, p.Way()
	switch {
	case p.LastSeen.Stalled(): // A lost ARP packet, in either direction, holds everything up for a second.
		return (r.holds(way, p.Port) || r.holds(way.Reverse(), p.Port)) && c.InTouch(way)
	case !r.holds(way, p.Port):
		return false
	case p.LastSeen == evidence.FollowUpLost: // A way that loses SYNs loses what follows them too.
		return !p.Padded()
	case !p.LastSeen.OnWire():
		return false
	case c.Dead(p.Channel(), check.ManyFlows): // A channel with few flows may look dead by chance.
		return !isRateLimit && e.loss.Share() >= nearlyAll
	case p.Padded(): // Sizes are judged apart. But the run's own search for one exhausts a rate limit.
		if isRateLimit {
			return p.Size() <= c.Largest(p.Pair())
		}
		return e.loss.Share() >= nearlyAll
	default:
		return true
	}
}

// erratic is a region with its samples.
type erratic struct {
	region
	loss stats.Rate // of its fresh legs
	legs []evidence.Leg
}

func (e erratic) describe(c *check.Case) *finding.Finding {
	place, where := e.locate()
	if e.port != (port.Port{}) && slices.ContainsFunc(c.Legs, func(l evidence.Leg) bool { return l.Probe.Port != e.port }) {
		where = "of " + e.port.String() + " " + where
	}
	f := &finding.Finding{
		Code: finding.PacketLoss, Where: place,
		Evidence: []string{fmt.Sprintf("%d of %d packets, each in a flow of its own, left and never arrived.", e.loss.Hits, e.loss.Trials)},
	}
	failedAgain, passedThenFailed := repeats(e.legs)
	slow := stats.Of(each.Where(e.legs, func(l evidence.Leg) bool { return l.Probe.Purpose() == pb.Purpose_PURPOSE_PACED && !l.Reply }), evidence.Leg.IsLost)
	followsFlow := failedAgain.Share() >= 0.9 && passedThenFailed.Share() <= 0.1 && stats.ChanceOfExcess(failedAgain, passedThenFailed) < stats.Significance
	recovered := slow.Hits == 0 && stats.ChanceOfExcess(e.loss, slow) < stats.Significance

	switch {
	case followsFlow:
		fails, works := e.exampleFlows()
		f.Code, f.Message = finding.FlowLoss, fmt.Sprintf("%s of flows %s always fail, and the others always work", e.percent(), where)
		f.Evidence = append(f.Evidence, fmt.Sprintf("Repeated, %d of %d failing flows failed again, and %d of %d passing flows failed.",
			failedAgain.Hits, failedAgain.Trials, passedThenFailed.Hits, passedThenFailed.Trials), "Fails: "+tuple(fails)+".", "Works: "+tuple(works)+".")
		f.Remedy = "Give the network team the two flows, to look for a dead member among the equal-cost paths or aggregated links on that way."
	case recovered && e.wasCutOff(c):
		f.Message = fmt.Sprintf("all packets %s were lost for a time", where)
		f.Evidence = append(f.Evidence, fmt.Sprintf("At the end of the run, all of %d arrived.", slow.Trials))
		f.Remedy = "Look in the logs of the switches and routers on that way for what changed during the run, and run again."
	case recovered:
		f.Code, f.Harmless, f.Message = finding.RateLimit, true, fmt.Sprintf("something limits the rate of packets %s", where)
		f.Evidence = append(f.Evidence, fmt.Sprintf("Sent slowly, all of %d arrived.", slow.Trials))
		f.Remedy = "Nothing, if the limit is above what the cluster sends when many nodes connect at once."
	default:
		f.Message = fmt.Sprintf("%s of packets %s are lost", e.percent(), where)
		e.describeRandom(f, c.Limits(), failedAgain)
		if stats.Of(e.legs, evidence.Leg.IsLost).All() {
			f.Message = fmt.Sprintf("packets %s got through as the run began, and none since", where)
			f.Remedy = "Look in the logs of the switches and routers on that way for a port that was shut, or a source that was banned."
		}
	}
	return f
}

func (e erratic) describeRandom(f *finding.Finding, limits evidence.Limits, failedAgain stats.Rate) {
	f.Harmless = !e.loss.Exceeds(limits.Loss)
	f.Remedy = "Look at the error and drop counters of the links on that way, and at their cables and transceivers."
	if failedAgain.Misses() > 0 {
		f.Evidence = append(f.Evidence, fmt.Sprintf("Repeated, %d of %d failing flows got through, so the loss does not follow the flow.", failedAgain.Misses(), failedAgain.Trials))
	}
	if limits.LossAsked {
		f.Evidence = append(f.Evidence, "The limit is "+say.Share(limits.Loss)+".")
	}
	if f.Harmless && e.loss.Share() > limits.Loss {
		f.Evidence, f.Masks = append(f.Evidence, "That is too near the limit to tell which side it is on. --thorough sends more."), e.paths()
	}
	if e.loss.Share() >= heavyLoss {
		lostRequests := each.Where(e.legs, func(l evidence.Leg) bool { return l.Lost && !l.Reply })
		f.RetrySlowly = each.Distinct(check.ProbesOf(lostRequests), check.PathOf)
	}
}

// paths returns those whose requests or answers go through the region.
func (r region) paths() finding.PathSet {
	return func(path evidence.Path) bool {
		return path.Takes(func(way evidence.Pair) bool { return r.holds(way, path.Port) })
	}
}

func (e erratic) percent() string { return fmt.Sprintf("%.0f%%", 100*e.loss.Share()) }

// exampleFlows returns one that fails and one that works, on the same channel if it can.
func (e erratic) exampleFlows() (fails, works evidence.Leg) {
	fails = e.legs[slices.IndexFunc(e.legs, evidence.Leg.IsLost)]
	arrived := each.Where(e.legs, func(l evidence.Leg) bool { return !l.Lost })
	return fails, arrived[max(slices.IndexFunc(arrived, func(l evidence.Leg) bool { return l.Channel() == fails.Channel() }), 0)]
}

// tuple writes a flow for a packet capture or a switch's hash calculator.
func tuple(l evidence.Leg) string {
	flow := fmt.Sprintf("%s port %d to %s port %s", l.Probe.Source.Addr(), l.Probe.SourcePort, l.Probe.Destination.Addr(), l.Probe.Port)
	if l.Reply {
		return "the answer to " + flow
	}
	return flow
}

// repeats returns how often a flow was lost when it was sent again: after it had been lost, and
// after it had not.
func repeats(legs []evidence.Leg) (afterLoss, afterArrival stats.Rate) {
	for _, flow := range each.GroupBy(legs, evidence.Leg.HalfFlow) {
		again, total := stats.Of(flow.Items[1:], evidence.Leg.IsLost), &afterArrival
		if flow.Items[0].Lost {
			total = &afterLoss
		}
		total.Hits += again.Hits
		total.Trials += again.Trials
	}
	return afterLoss, afterArrival
}

// wasCutOff reports whether nothing at all arrived in a region in the last two rounds before the
// slow probes. A rate limit that passes those lets the first packets of a round through as well.
func (r region) wasCutOff(c *check.Case) bool {
	fast := each.Where(c.Legs, func(l evidence.Leg) bool {
		return r.holds(l.Pair, l.Probe.Port) && l.Probe.Purpose() != pb.Purpose_PURPOSE_PACED
	})
	if r.bothWays { // Losses on the way back must not make a way that passed nothing look limited.
		there := r
		there.bothWays = false
		for _, way := range each.GroupBy(fast, func(l evidence.Leg) bool { return there.holds(l.Pair, l.Probe.Port) }) {
			if len(way.Items) >= check.ManyFlows && stats.Of(way.Items, evidence.Leg.IsLost).All() {
				return true
			}
		}
	}
	rounds := each.GroupBy(fast, func(l evidence.Leg) uint32 { return l.Probe.Trace.GetRound() })
	for _, round := range rounds[max(len(rounds)-2, 0):] {
		if !stats.Of(round.Items, evidence.Leg.IsLost).All() {
			return false
		}
	}
	return true
}

// lossLimit says so if the run sent too little to hold the network to the limit that was asked for.
func lossLimit(c *check.Case) []check.Caveat {
	limits := c.Limits()
	if !limits.LossAsked {
		return nil
	}
	fresh := float64(each.Count(c.Legs, func(l evidence.Leg) bool { return l.AsTraffic() && c.Delivers(l.Channel()) && isFresh(l) }))
	switch {
	case fresh == 0:
		return []check.Caveat{check.Unchecked(true, "Loss was not checked against its limit: no packet was captured at both ends.")}
	case limits.Loss*fresh < stats.FewestLosses:
		return []check.Caveat{check.Note("Loss was measured on %.0f packets, too few to show a rate under %s; the limit is %s. --thorough sends more.",
			fresh, say.Share(min(stats.FewestLosses/fresh, 1)), say.Share(limits.Loss))}
	default:
		return nil
	}
}
