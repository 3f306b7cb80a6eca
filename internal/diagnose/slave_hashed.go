package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// testReceiving serves the modes in which the switch picks the slave, so that a lost packet does
// not say which it was meant for.
func (d *diagnosis) testReceiving(e *endpoint, slave *pb.Link) (slaveFault, bool) {
	active := each.Where(e.Stack.Slaves, e.Stack.Active)
	if e.Stack.OwnMACs() || len(active) < 2 || !slices.Contains(active, slave) {
		return slaveFault{}, false
	}
	legs := each.Where(d.legsTo[e], func(l leg) bool { return isSmall(l) && (d.counts(l) || d.blamedOnSibling(l, e)) })
	received := func(slave *pb.Link) int {
		return each.Count(legs, func(l leg) bool { return slices.Contains(l.In, slave.GetName()) })
	}
	fault := slaveFault{endpoint: e, slave: slave, total: received(slave) == 0}
	var lost []leg
	if fault.total {
		silent := each.Count(active, func(slave *pb.Link) bool { return received(slave) == 0 })
		lost = d.lostToSilentSlaves(legs, silent, len(active), d.listen(e, slave) == heardBeacons)
		fault.evidence = fmt.Sprintf("%s received nothing while %d probes to the bond vanished; %s received %d.",
			slave.GetName(), len(lost), siblingsOf(e, slave), len(legs)-each.Count(legs, isLost))
	} else {
		lost, fault.evidence = lostOnFlowsOf(slave, legs)
	}
	if len(lost) == 0 {
		return fault, false
	}
	senders := each.Distinct(lost, senderOf)
	lost = each.Where(d.legsTo[e], func(l leg) bool {
		return d.openLeg(l) && slices.Contains(senders, l.From) && !d.blockedForCertain(l)
	})
	fault.lost = append(each.Map(lost, probeOf), d.stallsAround(e, slave)...)
	return fault, true
}

// blamedOnSibling lets a second dead slave be found on the evidence that convicted the first.
func (d *diagnosis) blamedOnSibling(l leg, e *endpoint) bool {
	c := d.blame[l.Probe]
	return c != nil && c.GetCode() == string(BondSlaveLoss) && c.GetNode() == e.Node.GetName()
}

// silentSlaves returns the slaves in use that received nothing, while another did.
func (d *diagnosis) silentSlaves(e *endpoint) []*pb.Link {
	active := each.Where(e.Stack.Slaves, e.Stack.Active)
	silent := each.Where(active, func(slave *pb.Link) bool {
		return !slices.ContainsFunc(d.legsTo[e], func(l leg) bool { return slices.Contains(l.In, slave.GetName()) })
	})
	if len(silent) == len(active) {
		return nil
	}
	return silent
}

// blockedForCertain reports whether a leg's channel is dead although others of its pair work.
// No hash picks a slave by the destination port alone, so that is a fault of its own. But two
// hashes may agree, and then what the sender's dead slave spares can all go to the receiver's.
func (d *diagnosis) blockedForCertain(l leg) bool {
	if !d.channels[channelOf(l)].dead(manyFlows) || !d.reaches(l.Pair) {
		return false
	}
	return !slices.ContainsFunc(l.From.Stack.Slaves, func(slave *pb.Link) bool { return d.found(l.From.Node, slave, BondSlaveLoss) != nil })
}

// lostToSilentSlaves returns the losses that slaves which receive nothing would account for.
// If every flow arrives, the switch has just never picked them.
func (d *diagnosis) lostToSilentSlaves(legs []leg, silent, slaves int, hearsBroadcasts bool) []leg {
	legs = each.Where(legs, func(l leg) bool { return !d.blockedForCertain(l) })
	var cutOff, erratic []leg
	untouched := 0
	for _, from := range each.GroupBy(legs, senderOf) {
		switch loss := rateOf(from.Items, isLost); {
		case loss.all() && slices.ContainsFunc(d.legsFrom[from.Key], func(l leg) bool { return !l.Lost }):
			cutOff = append(cutOff, from.Items...)
		case loss.hits > 0 && !loss.all():
			erratic = append(erratic, from.Items...)
		case loss.hits == 0:
			untouched = max(untouched, loss.trials)
		}
	}
	// A switch that hashes ports loses the silent slaves' share of every peer's flows.
	expected, loss := float64(silent)/float64(slaves), rateOf(erratic, isLost)
	spared := chanceOfAtLeast(rate{untouched, untouched}, 1-expected) < conviction
	byPorts := loss.hits > fewestLosses && !spared && loss.share() > expected-0.5/float64(slaves)
	// One that hashes addresses loses whole peers. So does an ACL, which lets the slave hear broadcasts.
	byAddresses := silent == 1 && len(cutOff) > fewestLosses && loss.hits <= fewestLosses && !hearsBroadcasts
	switch {
	case silent == slaves:
		return nil
	case byPorts:
		return each.Where(slices.Concat(erratic, cutOff), isLost)
	case byAddresses:
		return cutOff
	default:
		return nil
	}
}

// lostOnFlowsOf finds a slave that loses only some of what it receives. A flow that was lost once
// and arrived when it was repeated shows which slave it is hashed to.
func lostOnFlowsOf(slave *pb.Link, legs []leg) (lost []leg, evidence string) {
	if !slices.ContainsFunc(legs, isLost) {
		return nil, ""
	}
	var troubled, untroubled []bool // for each flow, whether it came in on the slave
	for _, group := range each.GroupBy(legs, flowOf) {
		arrivals := each.Where(group.Items, func(l leg) bool { return len(l.In) == 1 })
		if len(arrivals) == 0 {
			continue
		}
		if onSlave := arrivals[0].In[0] == slave.GetName(); slices.ContainsFunc(group.Items, isLost) {
			troubled = append(troubled, onSlave)
		} else {
			untroubled = append(untroubled, onSlave)
		}
	}
	on := rateOf(troubled, each.Itself)
	if on.share() < 0.9 || chanceOfExcess(on, rateOf(untroubled, each.Itself)) >= 10*conviction {
		return nil, ""
	}
	evidence = fmt.Sprintf("Of %d flows that were lost once and arrived another time, %d came in on %s.", on.trials, on.hits, slave.GetName())
	return each.Where(legs, isLost), evidence
}
