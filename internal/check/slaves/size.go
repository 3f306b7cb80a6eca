package slaves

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
)

// narrowSlaves finds slaves that carry small packets and no full-size ones, while their siblings do.
func narrowSlaves(c *check.Case) []*finding.Finding {
	return each.Map(convict(c, finding.MTUBlackhole, []slaveTest{testSizeSent, testSizeReceived}), narrowSlave)
}

func narrowSlave(v *conviction) *finding.Finding {
	limit := evidence.Tightest(each.Map(v.faults, func(f *fault) evidence.Limit { return f.limit }))
	mtu := slices.Max(each.Map(v.addresses(), func(e *evidence.Endpoint) uint32 { return e.Link.GetMtu() }))
	f := v.finding(finding.MTUBlackhole, fmt.Sprintf("the packets above %d bytes that", limit.AtMost()))
	f.Evidence = append(f.Evidence, say.Inexact(limit))
	f.Remedy = fmt.Sprintf("Small packets pass, so port tests succeed and TLS hangs. Allow an MTU of %d on %s.", mtu, say.SwitchPort(v.slave))
	f.Affects = v.affected()
	return f
}

func testSizeSent(c *check.Case, e *evidence.Endpoint, slave *pb.Link) *fault {
	isOwn := func(l evidence.Leg) bool { return leftBy(l, slave) }
	passed := each.Where(c.LegsFrom[e], func(l evidence.Leg) bool { return !l.Lost && len(l.Out()) == 1 && l.AimedAt() == "" })
	lost := each.Where(c.LegsFrom[e], func(l evidence.Leg) bool { return c.IsUnclaimedLeg(l) && isOwn(l) })
	sizes := compareSizes(passed, lost, isOwn)
	if !sizes.lostWhereSiblingsCarry(isOwn) {
		return nil
	}
	f := sizes.fault(e, slave, "sent")
	f.egress = true
	return f
}

func testSizeReceived(c *check.Case, e *evidence.Endpoint, slave *pb.Link) *fault {
	isOwn := func(l evidence.Leg) bool { return cameBy(l, slave) || l.AimedAt() == slave.GetName() }
	passed := each.Where(c.LegsTo[e], func(l evidence.Leg) bool { return !l.Lost && len(l.In()) == 1 })
	sizes := compareSizes(passed, each.Where(c.LegsTo[e], c.IsUnclaimedLeg), isOwn)
	var narrow bool
	if e.Stack.OwnMACs() {
		narrow = sizes.lostWhereSiblingsCarry(isOwn)
	} else { // What the switch meant for the slave shows only in its missing share.
		narrow = sizes.lacksItsShare(stats.Of(each.Where(passed, evidence.Leg.Small), isOwn))
	}
	if !narrow {
		return nil
	}
	return sizes.fault(e, slave, "received")
}

// sizeComparison is the largest request that a slave carried, and what became of the larger ones.
type sizeComparison struct {
	carried              int
	bySiblings, vanished []evidence.Leg
}

func compareSizes(passed, lost []evidence.Leg, isOwn func(evidence.Leg) bool) sizeComparison {
	carried := 0
	for _, l := range passed {
		if isOwn(l) && !l.Reply {
			carried = max(carried, l.Probe.Size())
		}
	}
	if carried == 0 { // Size is not its trouble.
		return sizeComparison{}
	}
	isLarger := func(l evidence.Leg) bool { return !l.Reply && l.Probe.Size() > carried }
	return sizeComparison{carried, each.Where(passed, isLarger), each.Where(lost, isLarger)}
}

func (s sizeComparison) lostWhereSiblingsCarry(isOwn func(evidence.Leg) bool) bool {
	proven := each.Index(s.bySiblings, func(l evidence.Leg) evidence.Pair { return l.Pair })
	controlled := each.Count(s.vanished, func(l evidence.Leg) bool { return isOwn(l) && len(proven[l.Pair]) > 0 })
	return controlled >= evidence.ConvincingLosses && len(s.bySiblings) >= stats.FewestLosses
}

// lacksItsShare reports whether a slave that gets a share of the small packets should have had some large ones.
func (s sizeComparison) lacksItsShare(ofSmall stats.Rate) bool {
	ofLarge := stats.Rate{Trials: len(s.bySiblings)}
	return len(s.vanished) >= evidence.ConvincingLosses && stats.ChanceOfExcess(ofSmall, ofLarge) < hashedConviction
}

func (s sizeComparison) fault(e *evidence.Endpoint, slave *pb.Link, verb string) *fault {
	lost := check.ProbesOf(s.vanished)
	return &fault{
		address: e, lost: lost, limit: evidence.Limit{Carried: s.carried, Vanished: slices.Min(each.Map(lost, (*evidence.Probe).Size))},
		proof: fmt.Sprintf("%s %s up to %d bytes, and %d larger probes vanished; %s carried %d larger ones.",
			slave.GetName(), verb, s.carried, len(lost), siblingsOf(e, slave), len(s.bySiblings)),
	}
}
