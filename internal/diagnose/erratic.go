package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

const (
	// significance is the chance, at most, that a network within the limit is said to exceed it.
	significance = 0.01
	fewestLosses = 3
	// heavyLoss is where a dozen slow probes can tell a rate limit from random loss.
	heavyLoss = 0.35
)

// erraticLoss explains channels that lose some packets and deliver others.
func erraticLoss(d *diagnosis) {
	// Where another cause has taken the losses, the arrivals that are left would look like a sound way.
	spoilt := setOf(each.Map(each.Where(d.legs, func(l leg) bool { return isSmall(l) && !d.counts(l) }), func(l leg) pair { return l.Pair }))
	usable := each.Where(d.legs, func(l leg) bool { return isSmall(l) && aim(l) == "" && !sentByStandby(l) && !spoilt[l.Pair] })
	// Repeats are chosen by how their flow fared, so only fresh flows measure a rate.
	fresh := each.Where(usable, func(l leg) bool {
		purpose := l.Probe.Trace.GetPurpose()
		return purpose != pb.Purpose_PURPOSE_REPEAT && purpose != pb.Purpose_PURPOSE_PACED && d.channels[channelOf(l)].delivered
	})
	d.noteLossResolution(fresh)
	if !slices.ContainsFunc(fresh, isLost) {
		return
	}
	for _, r := range lossyRegions(fresh) {
		within := func(l leg) bool { return d.counts(l) && r.holds(l.Pair, l.Probe.Port) }
		loss := rateOf(each.Where(fresh, within), isLost)
		// A wider limit excuses random loss only, and not flows that always fail.
		if !exceeds(loss, min(d.Limits().Loss, evidence.DefaultLoss)) {
			continue
		}
		legs := each.Where(usable, func(l leg) bool { return within(l) && d.channels[channelOf(l)].delivered })
		c := d.describeErratic(r, loss, legs)
		d.explainAll(c, func(p *probe) bool {
			way := p.Way()
			if p.Place.Stalled() { // A lost ARP packet, in either direction, holds everything up for a second.
				return (r.holds(way, p.Port) || r.holds(way.Reverse(), p.Port)) && (d.reaches(way) || d.reaches(way.Reverse()))
			}
			// A channel with few flows may look dead by chance. Sizes are judged apart,
			// except under a rate limit, which the run's own search for a size exhausts.
			certain := d.channels[channel{way, stream{p.Port, p.Place.OnReturn()}}].dead(manyFlows)
			return p.Place.OnWire() && (!p.Padded() || c.GetCode() == string(RateLimit)) && r.holds(way, p.Port) && !certain
		})
		if c.isError() {
			c.taints = func(p path) bool {
				return r.holds(p.Pair(), p.Port) || !p.Port.IsOneWay() && r.holds(p.Pair().Reverse(), p.Port)
			}
		}
	}
}

func exceeds(loss rate, limit float64) bool {
	return loss.hits >= fewestLosses && loss.share() > limit && chanceOfAtLeast(loss, limit) < significance
}

// noteLossResolution says so if the run sent too little to hold the network to the limit that was asked for.
func (d *diagnosis) noteLossResolution(fresh []leg) {
	switch limits := d.Limits(); {
	case !limits.LossAsked:
	case len(fresh) == 0:
		d.leaveOpen(true, "Loss was not checked against its limit: no packet was witnessed at both ends.")
	case limits.Loss*float64(len(fresh)) < fewestLosses:
		d.leaveOpen(false, "Loss was measured on %d packets, too few to show a rate under %s; the limit is %s. --thorough sends more.",
			len(fresh), share(min(fewestLosses/float64(len(fresh)), 1)), share(limits.Loss))
	}
}

func (d *diagnosis) describeErratic(r region, loss rate, legs []leg) *cause {
	finding, where := r.finding()
	lost := each.Where(legs, isLost)
	only := r.port != port.Port{} && slices.ContainsFunc(d.legs, func(l leg) bool { return l.Probe.Port != r.port })
	if only {
		where = "of " + r.port.String() + " " + where
	}
	finding.Evidence = []string{fmt.Sprintf("%d of %d packets, each in a flow of its own, left and never arrived.", loss.hits, loss.trials)}
	failedAgain, passedThenFailed := repeats(legs)
	paced := rateOf(each.Where(legs, func(l leg) bool {
		return l.Probe.Trace.GetPurpose() == pb.Purpose_PURPOSE_PACED && l.Pair == l.Probe.Pair()
	}), isLost)
	recovered := paced.hits == 0 && chanceOfExcess(loss, paced) < significance

	switch {
	case failedAgain.share() >= 0.9 && passedThenFailed.share() <= 0.1 && chanceOfExcess(failedAgain, passedThenFailed) < significance:
		finding.Message = fmt.Sprintf("%s of flows %s always fail, and the others always work", percent(loss.hits, loss.trials), where)
		passing := legs[slices.IndexFunc(legs, func(l leg) bool { return !l.Lost })]
		if i := slices.IndexFunc(legs, func(l leg) bool { return !l.Lost && channelOf(l) == channelOf(lost[0]) }); i >= 0 {
			passing = legs[i]
		}
		finding.Evidence = append(finding.Evidence,
			fmt.Sprintf("Repeated, %d of %d failing flows failed again, and %d of %d passing flows failed.",
				failedAgain.hits, failedAgain.trials, passedThenFailed.hits, passedThenFailed.trials),
			"Fails: "+pick(lost[0].Reply, "the answer to ", "")+tuple(lost[0].Probe)+".",
			"Works: "+pick(passing.Reply, "the answer to ", "")+tuple(passing.Probe)+".")
		finding.Remedy = "Give the network team the two flows, to look for a dead member among the equal-cost paths or aggregated links on that way."
		return d.fail(FlowLoss, finding)

	case recovered && d.wasCutOff(r):
		finding.Message = fmt.Sprintf("all packets %s were lost for a time", where)
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("At the end of the run, all of %d arrived.", paced.trials))
		finding.Remedy = "Look in the logs of the switches and routers on that way for what changed during the run, and run again."
		return d.fail(PacketLoss, finding)

	case recovered:
		finding.Message = fmt.Sprintf("something limits the rate of packets %s", where)
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("Sent slowly, all of %d arrived.", paced.trials))
		finding.Remedy = "Nothing, if the limit is above what the cluster sends when many nodes connect at once."
		return d.warn(RateLimit, finding)
	}

	finding.Message = fmt.Sprintf("%s of packets %s are lost", percent(loss.hits, loss.trials), where)
	if failedAgain.misses() > 0 {
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("Repeated, %d of %d failing flows got through, so the loss does not follow the flow.", failedAgain.misses(), failedAgain.trials))
	}
	finding.Remedy = "Look at the error and drop counters of the links on that way, and at their cables and transceivers."
	limits := d.Limits()
	if limits.LossAsked {
		finding.Evidence = append(finding.Evidence, "The limit is "+share(limits.Loss)+".")
	}
	tooMuch := exceeds(loss, limits.Loss)
	if !tooMuch && loss.share() > limits.Loss {
		d.leaveOpen(true, "The loss %s is too near the limit to tell which side it is on. --thorough sends more.", where)
	}
	c := d.add(PacketLoss, severity(tooMuch), finding)
	if loss.share() >= heavyLoss {
		c.worthPacing = each.Distinct(each.Where(lost, func(l leg) bool { return !l.Reply }), func(l leg) path { return l.Probe.Path })
	}
	return c
}

// repeats returns how often a flow was lost when it was sent again: after it had been lost, and
// after it had not.
func repeats(legs []leg) (afterLoss, afterArrival rate) {
	for _, group := range each.GroupBy(legs, flowOf) {
		again, total := rateOf(group.Items[1:], isLost), &afterArrival
		if group.Items[0].Lost {
			total = &afterLoss
		}
		total.hits, total.trials = total.hits+again.hits, total.trials+again.trials
	}
	return afterLoss, afterArrival
}

// finding starts a finding on the region, and says where that is.
func (r region) finding() (finding *pb.Finding, where string) {
	switch {
	case r.extent == wholeNetwork:
		return new(pb.Finding), "across " + r.network
	case r.extent == twoSubnets && r.bothWays:
		return new(pb.Finding), fmt.Sprintf("between %s and %s", r.fromSubnet, r.toSubnet)
	case r.extent == twoSubnets:
		return new(pb.Finding), "routed" + pick(r.fromSubnet.IsValid(), " from "+r.fromSubnet.String(), "") +
			pick(r.toSubnet.IsValid(), " to "+r.toSubnet.String(), "")
	case r.from == device{}:
		finding = r.to.finding()
		finding.Direction = pb.Direction_DIRECTION_INGRESS
		return finding, fmt.Sprintf("to %s", r.to)
	}
	finding = r.from.finding()
	finding.Direction = direction(true, r.bothWays)
	if r.extent == oneHost {
		return finding, fmt.Sprintf(pick(r.bothWays, "to and from %s", "from %s"), r.from)
	}
	return finding, fmt.Sprintf(pick(r.bothWays, "between %s and %s", "from %s to %s"), r.from, r.to)
}
