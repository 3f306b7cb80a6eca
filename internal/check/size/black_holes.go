package size

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/cut"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/check/stats"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// blackHoles explains the ways on which packets above some size vanish without a word.
func blackHoles(c *check.Case) (found []*finding.Finding) {
	vanished, _ := sortVanished(c)
	vanished = unclaimed(c, vanished)
	limits := measuredLimits(c, vanished)
	lost := each.Where(vanished, func(p *evidence.Probe) bool {
		if measured := limits[p.Pair()]; measured != nil {
			return p.Size() > evidence.Tightest(measured).Carried
		}
		return p.Size() > c.Largest(p.Pair())
	})
	carries := func(way evidence.Pair) bool { return c.Largest(way) > 0 }
	for _, hole := range cut.InEachNetwork(c.Evidence, cut.Failure{Probes: lost, Way: (*evidence.Probe).Pair, Works: carries}) {
		var measured []evidence.Limit
		for _, way := range each.Distinct(hole.Probes, (*evidence.Probe).Pair) {
			measured = append(measured, limits[way]...)
		}
		if len(measured) > 0 { // Otherwise the losses may be chance.
			found = append(found, blackHole(c, hole, evidence.Tightest(measured)))
		}
	}
	return found
}

// measuredLimits returns the sizes above which each pair has been shown to lose packets.
func measuredLimits(c *check.Case, vanished []*evidence.Probe) map[evidence.Pair][]evidence.Limit {
	unexplained, limits := each.Set(vanished), map[evidence.Pair][]evidence.Limit{}
	for _, ladder := range c.Ladders() {
		if limit, found := ladder.Limit(); found && confirms(c, ladder, limit.Carried, unexplained) {
			limits[ladder.Pair()] = append(limits[ladder.Pair()], limit)
		}
	}
	// Under a rate limit only the slow probes tell.
	paced := each.Where(vanished, func(p *evidence.Probe) bool {
		return p.Purpose() == pb.Purpose_PURPOSE_PACED && p.Size() > c.Largest(p.Pair())
	})
	for _, pair := range each.GroupBy(paced, (*evidence.Probe).Pair) {
		smallLost := slices.ContainsFunc(c.LegsTo[pair.Key.To], func(l evidence.Leg) bool {
			return l.Lost && l.Small() && l.Probe.Purpose() == pb.Purpose_PURPOSE_PACED
		})
		if len(pair.Items) >= evidence.ConvincingLosses && !smallLost && c.Largest(pair.Key) > 0 {
			limits[pair.Key] = append(limits[pair.Key], evidence.Limit{Carried: c.Largest(pair.Key), Vanished: slices.Min(each.Map(pair.Items, (*evidence.Probe).Size))})
		}
	}
	return limits
}

// confirms reports whether a ladder's losses above its limit are unexplained, and more than the
// pair's loss of smaller packets would cause by chance.
func confirms(c *check.Case, ladder evidence.Ladder, limit int, unexplained map[*evidence.Probe]bool) bool {
	above := each.Count(ladder.Probes, func(p *evidence.Probe) bool { return unexplained[p] && p.Size() > limit })
	if above < evidence.ConvincingLosses {
		return false
	}
	bySocket := ladder.Probes[0].BySocket()
	legs := each.Where(c.LegsFrom[ladder.Source], func(l evidence.Leg) bool { return l.To == ladder.Destination && (!bySocket || !isPaddedSYN(l.Probe)) })
	smaller := each.Where(legs, func(l evidence.Leg) bool {
		return l.Probe.Size() <= limit && (l.Probe.Padded() || c.Delivers(l.Channel()))
	})
	loss := stats.Of(smaller, evidence.Leg.IsLost)
	if loss.Hits == 0 {
		return true
	}
	// On a lossy way, one larger packet that arrived outweighs any run of losses: a rate limit makes those too.
	return c.Largest(ladder.Pair()) <= limit && stats.ChanceOfExcess(stats.Rate{Hits: above, Trials: above}, loss) < stats.Conviction/10
}

func blackHole(c *check.Case, hole *cut.Cut, limit evidence.Limit) *finding.Finding {
	sample := slices.MaxFunc(hole.Probes, func(a, b *evidence.Probe) int { return a.Size() - b.Size() })
	f := describeBlackHole(hole, sample, limit)
	if c.Largest(sample.Pair()) >= limit.Vanished {
		f.Evidence = append(f.Evidence, "Other flows carry larger packets, so one of several parallel paths is narrow.")
	}
	if mss, fits := clampedMSS(c, hole, limit); fits {
		f.Harmless = true
		f.Evidence = append(f.Evidence, fmt.Sprintf("The network clamps the MSS to %d, so TCP is safe. UDP and overlays are not.", mss))
		return f
	}

	if f.Joins = deafness(c, hole.Probes); f.Joins != nil {
		f.Evidence = []string{fmt.Sprintf(`A router's ICMP "too big" is lost in the same way, so %s.`, f.Message)}
	}
	f.SizeLimit = limit.Carried
	ways := each.Set(each.Map(hole.Probes, (*evidence.Probe).Pair))
	f.Affects = func(path evidence.Path) bool { return path.Takes(func(way evidence.Pair) bool { return ways[way] }) }
	if hub, egress, ingress := hole.Hub(); hub != nil && hole.Edges() > 2 { // Some of its peers may have had no full-size packet.
		ends := each.Distinct(hole.Probes, func(p *evidence.Probe) *evidence.Endpoint { return p.EndAt(hub) })
		f.Affects = func(path evidence.Path) bool {
			return slices.ContainsFunc(ends, func(e *evidence.Endpoint) bool {
				return egress && path.Crosses(e, true) || ingress && path.Crosses(e, false)
			})
		}
	}
	return f
}

func describeBlackHole(hole *cut.Cut, sample *evidence.Probe, limit evidence.Limit) *finding.Finding {
	f := &finding.Finding{
		Code: finding.MTUBlackhole, Where: hole.Place(), Claims: hole.Probes,
		Message: fmt.Sprintf("packets above %d bytes vanish %s", limit.AtMost(), hole.Where()),
		Evidence: []string{
			fmt.Sprintf("%d bytes arrive on %s; %s of up to %d bytes, which the sender's MTU allows, did not.",
				limit.Carried, say.Ports(hole.Probes), words.Count(len(hole.Probes), "probe"), sample.Size()),
			say.Inexact(limit),
		},
		Remedy: fmt.Sprintf("Small packets pass, so port tests succeed and TLS hangs. Raise the MTU on that way, or lower the hosts' to %d.", limit.Carried),
	}
	if hub, egress, ingress := hole.Hub(); hub != nil && (hole.Edges() > 2 || hole.Edges() > 1 && egress != ingress) {
		f.Remedy += " Start at " + say.SwitchPort(sample.EndAt(hub).Cables()...) + "."
	}
	switch {
	case slices.ContainsFunc(hole.Probes, drewTooBig):
		f.Evidence = append(f.Evidence, `A router sends ICMP "too big", and the sender's own firewall drops it.`)
		f.Remedy = `Accept ICMP "fragmentation needed" and "packet too big" on the senders.`
	case sample.LastSeen.Filtered():
		f.Evidence = append(f.Evidence, fmt.Sprintf("They are discarded on %s itself.", sample.Filter().Node.GetName()))
		f.Remedy = "Look for a rule on packet length in that host's firewall."
	default:
		f.Evidence = append(f.Evidence, `No ICMP "too big" comes back, so path MTU discovery cannot help.`)
	}
	return f
}

func drewTooBig(p *evidence.Probe) bool {
	return p.Trace.GetAtSource().GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_TOO_BIG
}

// deafness returns the fault, if there is one, by which the only sender of some probes takes in
// nothing at all, and so no router's error either.
func deafness(c *check.Case, vanished []*evidence.Probe) *finding.Finding {
	senders := each.Distinct(vanished, func(p *evidence.Probe) *evidence.Endpoint { return p.Source })
	if len(senders) > 1 || !slices.ContainsFunc(vanished, drewTooBig) {
		return nil
	}
	heard := func(peer *evidence.Endpoint) bool { return c.AnyWorks(evidence.Pair{From: peer, To: senders[0]}) }
	fault := c.Found(senders[0].Device(), finding.FirewallBlock, finding.RouteConflict)
	if fault == nil || fault.Harmless || fault.Where.Direction != pb.Direction_DIRECTION_INGRESS || slices.ContainsFunc(c.Endpoints, heard) {
		return nil
	}
	return fault
}
