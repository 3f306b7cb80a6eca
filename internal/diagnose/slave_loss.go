package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/topology"
	"github.com/probemesh/probemesh/internal/words"
)

// conviction is the chance, at most, that a slave is blamed for bad luck.
const conviction = 1e-4

// slaveFault is a slave's loss in one direction, for one of the addresses above it.
type slaveFault struct {
	*endpoint
	slave    *pb.Link
	egress   bool
	total    bool
	evidence string
	lost     []*probe
}

// lossySlaves judges what every slave sends before what any receives. Sending is the surer test,
// and its losses, once explained, cannot be held against a slave at the other end.
func lossySlaves(d *diagnosis) {
	faults, causes := map[device][]slaveFault{}, map[device]*cause{}
	for _, test := range []func(*endpoint, *pb.Link) (slaveFault, bool){d.testSending, d.testAimed, d.testReceiving} {
		for _, b := range d.bonds() {
			for _, slave := range b.Slaves {
				for _, e := range b.endpoints {
					fault, faulty := test(e, slave)
					if !faulty {
						continue
					}
					key := device{b.node, slave}
					if causes[key] == nil {
						causes[key] = d.fail(BondSlaveLoss, key.finding())
					}
					faults[key] = append(faults[key], fault)
					d.explain(causes[key], fault.lost)
					describeSlaveLoss(causes[key], b, faults[key])
				}
			}
		}
	}
}

// compare holds one slave's frames against its siblings' on the same paths. A fault anywhere else
// on those paths, the other end's slaves included, would hit them all alike.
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
	own, others, worse := d.compare(each.Where(d.legsFrom[e], func(l leg) bool { return isSmallFrame(l) && aim(l) == "" }), bySlave)
	if !worse {
		return slaveFault{}, false
	}
	lost := each.Where(d.legsFrom[e], func(l leg) bool { return d.openLeg(l) && bySlave(l) && len(l.Out) == 1 })
	peers := each.Distinct(lost, func(l leg) *node { return l.To.Node })
	return slaveFault{
		endpoint: e, slave: slave, egress: true, total: own.all(), lost: append(each.Map(lost, probeOf), d.stallsAround(e, slave)...),
		evidence: fmt.Sprintf("%d of %d probes that %s sent arrived, at %s; %s: %d of %d.",
			own.misses(), own.trials, slave.GetName(), words.Count(len(peers), "peer"), siblingsOf(e, slave), others.misses(), others.trials),
	}, true
}

// testAimed serves the modes in which a peer can pick the slave, by its MAC.
func (d *diagnosis) testAimed(e *endpoint, slave *pb.Link) (slaveFault, bool) {
	atSlave := func(l leg) bool { return aim(l) == slave.GetName() }
	own, others, worse := d.compare(each.Where(d.legsTo[e], func(l leg) bool { return isSmallFrame(l) && aim(l) != "" }), atSlave)
	if !worse {
		return slaveFault{}, false
	}
	lost := each.Where(d.legsTo[e], func(l leg) bool {
		addressed := l.Probe.Sender().GetHop().GetNeighborMac() == slave.GetMac() || l.Probe.Framed() && e.Link.GetMac() == slave.GetMac()
		return d.openLeg(l) && (atSlave(l) || aim(l) == "" && addressed)
	})
	return slaveFault{
		endpoint: e, slave: slave, total: own.all(), lost: append(each.Map(lost, probeOf), d.stallsAround(e, slave)...),
		evidence: fmt.Sprintf("%d of %d probes addressed to %s arrived; %s: %d of %d.",
			own.misses(), own.trials, slave.GetName(), siblingsOf(e, slave), others.misses(), others.trials),
	}, true
}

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
		lost = d.lostToSilentSlaves(legs, silent, len(active))
		fault.evidence = fmt.Sprintf("%s received nothing while %d probes to the bond vanished; %s received %d.",
			slave.GetName(), len(lost), siblingsOf(e, slave), len(legs)-each.Count(legs, isLost))
	} else {
		lost, fault.evidence = lostOnFlowsOf(slave, legs)
	}
	if len(lost) == 0 {
		return fault, false
	}
	senders := each.Distinct(lost, func(l leg) *endpoint { return l.From })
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

// blockedForCertain reports whether a leg's channel is dead although others of its pair work.
// No hash picks a slave by the destination port alone, so that is a fault of its own.
func (d *diagnosis) blockedForCertain(l leg) bool {
	return d.channels[channelOf(l)].dead(manyFlows) && d.reaches(l.Pair)
}

// lostToSilentSlaves returns the losses that slaves which receive nothing would account for.
// If every flow arrives, the switch has just never picked them.
func (d *diagnosis) lostToSilentSlaves(legs []leg, silent, slaves int) []leg {
	legs = each.Where(legs, func(l leg) bool { return !d.blockedForCertain(l) })
	var cutOff, erratic []leg
	untouched := 0
	for _, from := range each.GroupBy(legs, func(l leg) *endpoint { return l.From }) {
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
	switch {
	case silent == slaves:
		return nil
	case loss.hits > fewestLosses && !spared && loss.share() > expected-0.5/float64(slaves):
		return each.Where(slices.Concat(erratic, cutOff), isLost)
	case silent == 1 && len(cutOff) > fewestLosses && loss.hits <= fewestLosses: // One that hashes addresses loses whole peers.
		return cutOff
	default:
		return nil
	}
}

// lostOnFlowsOf finds a slave that loses only some of what it receives. A flow that was lost once
// and arrived when it was repeated shows which slave it is hashed to.
func lostOnFlowsOf(slave *pb.Link, legs []leg) (lost []leg, evidence string) {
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
	on := rateOf(troubled, itself)
	if on.share() < 0.9 || chanceOfExcess(on, rateOf(untroubled, itself)) >= 10*conviction {
		return nil, ""
	}
	return each.Where(legs, isLost), fmt.Sprintf("Of %d flows that were lost once and arrived another time, %d came in on %s.", on.trials, on.hits, slave.GetName())
}

// stallsAround returns the probes that waited in vain for ARP or neighbour discovery to or from e.
// A slave that is in use eats those too.
func (d *diagnosis) stallsAround(e *endpoint, slave *pb.Link) []*probe {
	return each.Where(d.probes, func(p *probe) bool {
		way := p.Way()
		unrelated := way.To == e && waitsForGateway(p) || !d.reaches(way) && !d.reaches(way.Reverse()) && !waitsForGateway(p)
		return p.Place.Stalled() && p.Touches(e) && e.Stack.Active(slave) && !unrelated
	})
}

func siblingsOf(e *endpoint, slave *pb.Link) string {
	return linkList(each.Where(e.Stack.Slaves, func(other *pb.Link) bool { return other != slave && e.Stack.Active(other) }))
}

func losesPhrase(what string, egress, ingress bool) string {
	return "loses " + what + " it " + pick(egress && ingress, "sends and receives", pick(egress, "sends", "should receive"))
}

// onVLANs returns " on VLAN 100" if all the endpoints are tagged.
func onVLANs(endpoints []*endpoint) string {
	vlans := each.Distinct(endpoints, vlanOf)
	return pick(slices.Contains(vlans, ""), "", " on "+words.List(vlans))
}

func describeSlaveLoss(c *cause, b bond, faults []slaveFault) {
	slave := faults[0].slave
	egress := slices.ContainsFunc(faults, func(f slaveFault) bool { return f.egress })
	ingress := slices.ContainsFunc(faults, func(f slaveFault) bool { return !f.egress })
	total := !slices.ContainsFunc(faults, func(f slaveFault) bool { return !f.total })
	affected := each.Distinct(faults, func(f slaveFault) *endpoint { return f.endpoint })

	c.Direction = direction(egress, ingress)
	c.Message = fmt.Sprintf("%s: %s %s %s%s", b, pick(b.Standby(slave), "standby slave", "slave"), slave.GetName(),
		losesPhrase(pick(total, "everything", "some of what"), egress, ingress), onVLANs(affected))
	c.Evidence = each.Map(faults, func(f slaveFault) string {
		return pick(len(b.endpoints) > 1, fmt.Sprintf("%s on %s: ", f.Addr(), f.Link.GetName()), "") + f.evidence
	})
	c.Remedy = "Check " + switchPort(slave) + pick(onVLANs(affected) == "", ".", ", and that it carries "+words.List(each.Distinct(affected, vlanOf))+".")
	switch {
	case b.Standby(slave):
		c.Evidence = append(c.Evidence, "The probes had a MAC of their own, which port security on the switch would also drop.")
		return
	case slave.GetSlave().GetLacp().GetActorState()&topology.LACPDistributing != 0:
		c.Evidence = append(c.Evidence, "Link is up and LACP is distributing, so the bond keeps using it.")
	default:
		c.Evidence = append(c.Evidence, "Link is up, so the bond keeps using it.")
	}
	c.Remedy += " Until it is mended, take the slave down."
	c.taints = func(p path) bool {
		return slices.ContainsFunc(faults, func(f slaveFault) bool {
			// In broadcast mode a sibling sends a copy. Elsewhere only lost traffic shows that the switch uses the slave.
			harms := f.egress && b.mode() != pb.BondMode_BOND_MODE_BROADCAST || slices.ContainsFunc(f.lost, (*probe).Ordinary)
			return harms && crosses(p, f.endpoint, f.egress)
		})
	}
}

// crosses reports whether a path's requests or answers leave e, or else whether they come into it.
func crosses(p path, e *endpoint, outward bool) bool {
	requests := outward && p.Source == e || !outward && p.Destination == e
	return requests || p.Touches(e) && !p.Port.IsUDP()
}
