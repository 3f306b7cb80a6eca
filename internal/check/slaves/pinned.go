package slaves

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/check/stats"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// The tests of a slave by frames that were put on it, or addressed to it.

func isSmallFrame(l evidence.Leg) bool { return l.Probe.Framed() && !l.Reply && l.Small() }

// compare holds one slave's frames against its siblings' on the same paths, where a fault
// elsewhere hits them all alike.
func compare(c *check.Case, frames []evidence.Leg, isOwn func(evidence.Leg) bool) (own, others stats.Rate, worse bool) {
	alive := map[evidence.Path]bool{}
	for _, l := range each.Where(frames, arrived) {
		alive[l.Probe.Path] = true
	}
	byOwner := each.Index(each.Where(frames, func(l evidence.Leg) bool { return alive[l.Probe.Path] && c.IsFairSample(l) }), isOwn)
	own, others = lossOf(byOwner[true]), lossOf(byOwner[false])
	return own, others, stats.ChanceOfExcess(own, others) < stats.Conviction
}

func testSending(c *check.Case, e *evidence.Endpoint, slave *pb.Link) *fault {
	frames := each.Where(c.LegsFrom[e], func(l evidence.Leg) bool { return isSmallFrame(l) && l.AimedAt() == "" })
	own, others, worse := compare(c, frames, func(l evidence.Leg) bool { return leftBy(l, slave) })
	if !worse {
		return nil
	}

	// MLAG switches hand a frame to the peer's slave on the same switch. If that one is deaf, the
	// losses follow this slave all the same, but only on the way to that peer.
	sent := each.Where(frames, func(l evidence.Leg) bool { return leftBy(l, slave) && c.IsFairSample(l) })
	peers := each.Distinct(sent, func(l evidence.Leg) *evidence.Endpoint { return l.To })
	halfDeaf := each.Where(peers, func(peer *evidence.Endpoint) bool { return len(silentSlaves(c.LegsTo[peer], peer)) > 0 })
	toHalfDeaf := each.Index(sent, func(l evidence.Leg) bool { return slices.Contains(halfDeaf, l.To) })
	if stats.ChanceOfExcess(lossOf(toHalfDeaf[true]), lossOf(toHalfDeaf[false])) < stats.Significance {
		return nil
	}

	proof := fmt.Sprintf("%d of %d probes that %s sent to %s arrived; %s: %d of %d.", own.Misses(), own.Trials,
		slave.GetName(), words.Count(len(peers), "peer"), siblingsOf(e, slave), others.Misses(), others.Trials)
	if peer := peers[0]; len(peers) == 1 && len(halfDeaf) == 1 {
		proof += fmt.Sprintf(" %s %s received nothing. If the two are on one switch, only a third node can tell which is at fault.",
			peer.Node.GetName(), say.Links(silentSlaves(c.LegsTo[peer], peer)))
	}
	lost := each.Where(c.LegsFrom[e], func(l evidence.Leg) bool { return c.IsUnclaimedLeg(l) && leftBy(l, slave) && len(l.Out()) == 1 })
	return &fault{address: e, egress: true, total: own.All(), proof: proof, lost: append(check.ProbesOf(lost), stallsAround(c, e, slave)...)}
}

// testAimed serves the modes in which a peer can pick the slave, by its MAC.
func testAimed(c *check.Case, e *evidence.Endpoint, slave *pb.Link) *fault {
	atSlave := func(l evidence.Leg) bool { return l.AimedAt() == slave.GetName() }
	aimed := each.Where(c.LegsTo[e], func(l evidence.Leg) bool { return isSmallFrame(l) && l.AimedAt() != "" })
	own, others, worse := compare(c, aimed, atSlave)
	if !worse {
		return nil
	}

	// balance-alb moves its neighbours between slaves, and a router does not say which it was given.
	receivesTraffic := e.Link.GetMac() == slave.GetMac() || e.Stack.Bond.GetBond().GetMode() == pb.BondMode_BOND_MODE_BALANCE_ALB
	reachingBond := each.Distinct(each.Where(aimed, arrived), senderOf)
	mayBeForSlave := func(l evidence.Leg) bool {
		if l.AimedAt() != "" {
			return atSlave(l)
		}
		addressed := l.Probe.Sender().GetHop().GetNeighborMac() == slave.GetMac()
		wayIsSound := slices.Contains(reachingBond, l.From) || !l.From.OnLinkWith(e) || l.Probe.Framed()
		return addressed || receivesTraffic && wayIsSound
	}
	lost := each.Where(c.LegsTo[e], func(l evidence.Leg) bool { return c.IsUnclaimedLeg(l) && mayBeForSlave(l) })
	return &fault{
		address: e, total: own.All(), lost: append(check.ProbesOf(lost), stallsAround(c, e, slave)...),
		proof: fmt.Sprintf("%d of %d probes addressed to %s arrived; %s: %d of %d.",
			own.Misses(), own.Trials, slave.GetName(), siblingsOf(e, slave), others.Misses(), others.Trials),
	}
}
