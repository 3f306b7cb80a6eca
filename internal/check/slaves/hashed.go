package slaves

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/stats"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// hashedConviction is laxer than stats.Conviction: few flows tell of a slave that the switch picks.
const hashedConviction = 10 * stats.Conviction

// testHashed serves the modes in which the switch picks the slave, so that a lost packet does
// not say which it was meant for.
func testHashed(c *check.Case, e *evidence.Endpoint, slave *pb.Link) *fault {
	if e.Stack.OwnMACs() || len(activeSlaves(e)) < 2 || !e.Stack.Active(slave) {
		return nil
	}
	legs := each.Where(c.LegsTo[e], func(l evidence.Leg) bool { return l.Small() && (c.IsFairSample(l) || blamedOnSibling(c, l)) })
	var telling []evidence.Leg
	f := &fault{address: e, total: !anyCameBy(legs, slave)}
	if f.total {
		telling, f.proof = lostInItsSilence(c, e, slave, legs)
	} else {
		telling, f.proof = lostOnItsFlows(slave, legs)
	}
	if len(telling) == 0 {
		return nil
	}
	peers := each.Distinct(telling, senderOf)
	lost := each.Where(c.LegsTo[e], func(l evidence.Leg) bool {
		return c.IsUnclaimedLeg(l) && slices.Contains(peers, l.From) && !blockedForCertain(c, l)
	})
	f.lost = append(check.ProbesOf(lost), stallsAround(c, e, slave)...)
	return f
}

// blamedOnSibling lets a second dead slave be found on the evidence that convicted the first.
func blamedOnSibling(c *check.Case, l evidence.Leg) bool {
	f := c.Claimant(l.Probe)
	return f != nil && f.Code == finding.BondSlaveLoss && f.Where.Node == l.To.Node.GetName()
}

// silentSlaves returns the slaves in use that received none of the legs to e, while another did.
func silentSlaves(legs []evidence.Leg, e *evidence.Endpoint) []*pb.Link {
	active := activeSlaves(e)
	silent := each.Where(active, func(slave *pb.Link) bool { return !anyCameBy(legs, slave) })
	if len(silent) == len(active) {
		return nil
	}
	return silent
}

// blockedForCertain reports whether a leg's channel is dead although others of its pair work.
// No hash picks a slave by the destination port alone, so that is a fault of its own. But two
// hashes may agree, and then what the sender's dead slave spares can all go to the receiver's.
func blockedForCertain(c *check.Case, l evidence.Leg) bool {
	convicted := func(slave *pb.Link) bool {
		return c.Found(evidence.Device{Node: l.From.Node, Link: slave}, finding.BondSlaveLoss) != nil
	}
	return c.Dead(l.Channel(), check.ManyFlows) && c.Reaches(l.Pair) && !slices.ContainsFunc(l.From.Stack.Slaves, convicted)
}

// senders is the legs to a bond, by how their sender fared.
type senders struct {
	cutOff  []evidence.Leg // It lost all, though it reaches others.
	erratic []evidence.Leg // It lost some.
	// mostSpared is the most that any sent without a loss.
	mostSpared int
}

func sortSenders(c *check.Case, legs []evidence.Leg) (s senders) {
	unblocked := each.Where(legs, func(l evidence.Leg) bool { return !blockedForCertain(c, l) })
	for _, from := range each.GroupBy(unblocked, senderOf) {
		switch loss := lossOf(from.Items); {
		case loss.Hits == 0:
			s.mostSpared = max(s.mostSpared, loss.Trials)
		case !loss.All():
			s.erratic = append(s.erratic, from.Items...)
		case slices.ContainsFunc(c.LegsFrom[from.Key], arrived):
			s.cutOff = append(s.cutOff, from.Items...)
		}
	}
	return s
}

// lostInItsSilence returns the losses that a slave which receives nothing would account for.
// If every flow arrives, the switch has just never picked it.
func lostInItsSilence(c *check.Case, e *evidence.Endpoint, slave *pb.Link, legs []evidence.Leg) (lost []evidence.Leg, proof string) {
	silent, active := len(silentSlaves(legs, e)), float64(len(activeSlaves(e)))
	if silent == 0 { // Its siblings are no better.
		return nil, ""
	}
	from := sortSenders(c, legs)
	expected, loss := float64(silent)/active, lossOf(from.erratic)
	isErratic := loss.Hits > stats.FewestLosses
	peerSpared := stats.ChanceOfAtLeast(stats.Rate{Hits: from.mostSpared, Trials: from.mostSpared}, 1-expected) < stats.Conviction
	switch {
	// A switch that hashes ports loses the silent slaves' share of every peer's flows.
	case isErratic && !peerSpared && loss.Share() > expected-0.5/active:
		lost = each.Where(slices.Concat(from.erratic, from.cutOff), evidence.Leg.IsLost)
	// One that hashes addresses loses whole peers. So does an ACL, which lets the slave hear broadcasts.
	case !isErratic && silent == 1 && len(from.cutOff) > stats.FewestLosses && !hearsBroadcasts(e, slave):
		lost = from.cutOff
	}
	return lost, fmt.Sprintf("%s received nothing while %d probes to the bond vanished; %s received %d.",
		slave.GetName(), len(lost), siblingsOf(e, slave), each.Count(legs, arrived))
}

// lostOnItsFlows finds a slave that loses only some of what it receives. A flow that was lost once
// and arrived when it was repeated shows which slave it is hashed to.
func lostOnItsFlows(slave *pb.Link, legs []evidence.Leg) (lost []evidence.Leg, proof string) {
	const nearlyAll = 0.9
	lost = each.Where(legs, evidence.Leg.IsLost)
	if len(lost) == 0 {
		return nil, ""
	}
	var troubled, untroubled []evidence.Leg // one arrival of each flow
	for _, flow := range each.GroupBy(legs, evidence.Leg.HalfFlow) {
		switch i := slices.IndexFunc(flow.Items, func(l evidence.Leg) bool { return len(l.In()) == 1 }); {
		case i < 0:
		case slices.ContainsFunc(flow.Items, evidence.Leg.IsLost):
			troubled = append(troubled, flow.Items[i])
		default:
			untroubled = append(untroubled, flow.Items[i])
		}
	}
	onSlave := func(l evidence.Leg) bool { return cameBy(l, slave) }
	on := stats.Of(troubled, onSlave)
	if on.Share() < nearlyAll || stats.ChanceOfExcess(on, stats.Of(untroubled, onSlave)) >= hashedConviction {
		return nil, ""
	}
	return lost, fmt.Sprintf("Of %d flows that were lost once and arrived another time, %d came in on %s.", on.Trials, on.Hits, slave.GetName())
}
