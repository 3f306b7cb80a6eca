package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// sizeFault is a slave's loss of large packets in one direction.
type sizeFault struct {
	slaveFault
	limit evidence.Limit
}

// narrowSlaves finds slaves that carry small packets and no full-size ones, while their siblings do.
func narrowSlaves(d *diagnosis) {
	faults, causes := map[device][]sizeFault{}, map[device]*cause{}
	for _, egress := range []bool{true, false} {
		for _, b := range d.bonds() {
			for _, slave := range b.Slaves {
				for _, e := range b.endpoints {
					fault, faulty := d.testSize(e, slave, egress)
					if !faulty {
						continue
					}
					key := device{b.node, slave}
					if causes[key] == nil {
						causes[key] = d.fail(MTUBlackhole, key.finding())
					}
					faults[key] = append(faults[key], fault)
					describeNarrowSlave(d.explain(causes[key], fault.lost), b, faults[key])
				}
			}
		}
	}
}

func describeNarrowSlave(c *cause, b bond, faults []sizeFault) {
	slave := faults[0].slave
	egress := slices.ContainsFunc(faults, func(f sizeFault) bool { return f.egress })
	ingress := slices.ContainsFunc(faults, func(f sizeFault) bool { return !f.egress })
	limit := evidence.Tightest(each.Map(faults, func(f sizeFault) evidence.Limit { return f.limit }))
	affected := each.Distinct(faults, func(f sizeFault) *endpoint { return f.endpoint })
	mtu := slices.Max(each.Map(affected, func(e *endpoint) uint32 { return e.Link.GetMtu() }))

	c.Direction = direction(egress, ingress)
	loses := losesPhrase(fmt.Sprintf("the packets above %d bytes that", limit.AtMost()), egress, ingress)
	c.Message = fmt.Sprintf("%s: %s %s%s", b, b.title(slave), loses, onVLANs(affected))
	c.Evidence = append(each.Map(faults, func(f sizeFault) string { return b.label(f.endpoint) + f.evidence }), uncertainty(limit)...)
	c.Remedy = fmt.Sprintf("Small packets pass, so port tests succeed and TLS hangs. Allow an MTU of %d on %s.", mtu, switchPort(slave))
	c.taints = func(p path) bool {
		return slices.ContainsFunc(faults, func(f sizeFault) bool { return b.suffersFrom(f.slaveFault) && crosses(p, f.endpoint, f.egress) })
	}
}

func (d *diagnosis) testSize(e *endpoint, slave *pb.Link, egress bool) (sizeFault, bool) {
	legs, by := d.legsTo[e], func(l leg) []string { return l.In }
	if egress {
		legs, by = each.Where(d.legsFrom[e], func(l leg) bool { return l.Lost || aim(l) == "" }), func(l leg) []string { return l.Out }
	}
	own := func(l leg) bool {
		return slices.Contains(by(l), slave.GetName()) || !egress && aim(l) == slave.GetName()
	}
	arrived := each.Where(legs, func(l leg) bool { return !l.Lost && len(by(l)) == 1 })
	limit := 0
	for _, l := range each.Where(arrived, func(l leg) bool { return own(l) && !l.Reply }) {
		limit = max(limit, l.Probe.Size())
	}
	above := func(l leg) bool { return !l.Reply && l.Probe.Size() > limit }
	bySiblings := each.Where(arrived, above)
	proven := setOf(each.Map(bySiblings, func(l leg) pair { return l.Pair }))
	vanished := each.Where(legs, func(l leg) bool { return above(l) && d.openLeg(l) && (!egress || own(l)) })

	var convincing bool
	if slaveIsKnown := egress || e.Stack.OwnMACs(); slaveIsKnown {
		controlled := each.Count(vanished, func(l leg) bool { return own(l) && proven[l.Pair] })
		convincing = controlled >= evidence.ConvincingLosses && len(bySiblings) >= fewestLosses
	} else { // What the switch meant for the slave shows only in its missing share.
		small := rateOf(each.Where(arrived, isSmall), own)
		convincing = len(vanished) >= evidence.ConvincingLosses && chanceOfExcess(small, rate{0, len(bySiblings)}) < 10*conviction
	}
	if limit == 0 || !convincing {
		return sizeFault{}, false
	}
	smallestLost := slices.Min(each.Map(vanished, func(l leg) int { return l.Probe.Size() }))
	return sizeFault{slaveFault{
		endpoint: e, slave: slave, egress: egress, lost: each.Map(vanished, probeOf),
		evidence: fmt.Sprintf("%s %s up to %d bytes, and %d larger probes vanished; %s carried %d larger ones.",
			slave.GetName(), pick(egress, "sent", "received"), limit, len(vanished), siblingsOf(e, slave), len(bySiblings)),
	}, evidence.Limit{Carried: limit, Vanished: smallestLost}}, true
}
