package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

// The tests of a slave by frames that were put on it, or addressed to it.

// compare holds one slave's frames against its siblings' on the same paths, where a fault
// elsewhere hits them all alike.
func (d *diagnosis) compare(frames []leg, isOwn func(leg) bool) (own, others rate, worse bool) {
	alive := map[path]bool{}
	for _, l := range frames {
		alive[l.Probe.Path] = alive[l.Probe.Path] || !l.Lost
	}
	frames = each.Where(frames, func(l leg) bool { return alive[l.Probe.Path] && d.counts(l) })
	own = rateOf(each.Where(frames, isOwn), isLost)
	others = rateOf(each.Where(frames, func(l leg) bool { return !isOwn(l) }), isLost)
	return own, others, chanceOfExcess(own, others) < conviction
}

func isSmallFrame(l leg) bool { return l.Probe.Framed() && !l.Reply && isSmall(l) }

func aim(l leg) string { return pick(l.Reply, "", l.Probe.Trace.GetAimedAt()) }

func (d *diagnosis) testSending(e *endpoint, slave *pb.Link) (slaveFault, bool) {
	bySlave := func(l leg) bool { return slices.Contains(l.Out, slave.GetName()) }
	frames := each.Where(d.legsFrom[e], func(l leg) bool { return isSmallFrame(l) && aim(l) == "" })
	own, others, worse := d.compare(frames, bySlave)
	if !worse {
		return slaveFault{}, false
	}

	// MLAG switches hand a frame to the peer's slave on the same switch. If that one is deaf, the
	// losses follow this slave all the same, but only on the way to that peer.
	sent := each.Where(frames, func(l leg) bool { return bySlave(l) && d.counts(l) })
	peers := each.Distinct(sent, func(l leg) *endpoint { return l.To })
	halfDeaf := each.Where(peers, func(peer *endpoint) bool { return len(d.silentSlaves(peer)) > 0 })
	byPeer := each.Index(sent, func(l leg) bool { return slices.Contains(halfDeaf, l.To) })
	if chanceOfExcess(rateOf(byPeer[true], isLost), rateOf(byPeer[false], isLost)) < significance {
		return slaveFault{}, false
	}

	lost := each.Where(d.legsFrom[e], func(l leg) bool { return d.openLeg(l) && bySlave(l) && len(l.Out) == 1 })
	fault := slaveFault{endpoint: e, slave: slave, egress: true, total: own.all()}
	fault.lost = append(each.Map(lost, probeOf), d.stallsAround(e, slave)...)
	fault.evidence = fmt.Sprintf("%d of %d probes that %s sent to %s arrived; %s: %d of %d.", own.misses(), own.trials,
		slave.GetName(), words.Count(len(peers), "peer"), siblingsOf(e, slave), others.misses(), others.trials)
	if len(peers) == 1 && len(halfDeaf) == 1 {
		fault.evidence += fmt.Sprintf(" %s %s received nothing. If the two are on one switch, only a third node can tell which is at fault.",
			peers[0].Node.GetName(), linkList(d.silentSlaves(peers[0])))
	}
	return fault, true
}

// testAimed serves the modes in which a peer can pick the slave, by its MAC.
func (d *diagnosis) testAimed(e *endpoint, slave *pb.Link) (slaveFault, bool) {
	atSlave := func(l leg) bool { return aim(l) == slave.GetName() }
	aimed := each.Where(d.legsTo[e], func(l leg) bool { return isSmallFrame(l) && aim(l) != "" })
	own, others, worse := d.compare(aimed, atSlave)
	if !worse {
		return slaveFault{}, false
	}

	// balance-alb moves its neighbours between slaves, and a router does not say which it was given.
	receivesTraffic := e.Link.GetMac() == slave.GetMac() || e.Stack.Bond.GetBond().GetMode() == pb.BondMode_BOND_MODE_BALANCE_ALB
	reachSibling := setOf(each.Map(each.Where(aimed, func(l leg) bool { return !l.Lost }), senderOf))
	mayBeForSlave := func(l leg) bool {
		if aim(l) != "" {
			return atSlave(l)
		}
		addressed := l.Probe.Sender().GetHop().GetNeighborMac() == slave.GetMac()
		wayIsSound := reachSibling[l.From] || !l.From.OnLinkWith(e) || l.Probe.Framed()
		return addressed || receivesTraffic && wayIsSound
	}
	lost := each.Where(d.legsTo[e], func(l leg) bool { return d.openLeg(l) && mayBeForSlave(l) })
	return slaveFault{
		endpoint: e, slave: slave, total: own.all(), lost: append(each.Map(lost, probeOf), d.stallsAround(e, slave)...),
		evidence: fmt.Sprintf("%d of %d probes addressed to %s arrived; %s: %d of %d.",
			own.misses(), own.trials, slave.GetName(), siblingsOf(e, slave), others.misses(), others.trials),
	}, true
}

func senderOf(l leg) *endpoint { return l.From }
