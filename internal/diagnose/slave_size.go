package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/evidence"
)

// narrowSlaves finds slaves that carry small packets and no full-size ones, while their siblings do.
func narrowSlaves(d *diagnosis) {
	causes := map[device]*cause{}
	for _, outward := range []bool{true, false} {
		for _, b := range d.bonds() {
			for _, slave := range b.Slaves {
				for _, e := range b.endpoints {
					limit, lost, line := d.testSize(e, slave, outward)
					if len(lost) == 0 {
						continue
					}
					key := device{b.node, slave}
					if causes[key] == nil {
						causes[key] = d.fail(MTUBlackhole, key.finding())
					}
					c := d.explain(causes[key], lost)
					egress := outward || c.GetDirection() == pb.Direction_DIRECTION_EGRESS || c.GetDirection() == pb.Direction_DIRECTION_BOTH
					c.Direction, c.Evidence = direction(egress, !outward), append(c.Evidence, line)
					c.Message = fmt.Sprintf("%s: slave %s %s%s", b, slave.GetName(), losesPhrase(fmt.Sprintf("the packets above %d bytes that", limit), egress, !outward), onVLANs([]*endpoint{e}))
					c.Remedy = fmt.Sprintf("Small packets pass, so port tests succeed and TLS hangs. Raise the MTU of %s to carry %d.", switchPort(slave), e.Link.GetMtu())
					if earlier := c.taints; b.Active(slave) && b.mode() != pb.BondMode_BOND_MODE_BROADCAST {
						c.taints = func(p path) bool { return crosses(p, e, outward) || earlier != nil && earlier(p) }
					}
				}
			}
		}
	}
}

// testSize returns the largest size that a slave carried, and the larger probes whose loss is its fault.
func (d *diagnosis) testSize(e *endpoint, slave *pb.Link, outward bool) (limit int, lost []*probe, line string) {
	legs, by := d.legsTo[e], func(l leg) []string { return l.In }
	if outward {
		legs, by = d.legsFrom[e], func(l leg) []string { return l.Out }
	}
	own := func(l leg) bool { return slices.Contains(by(l), slave.GetName()) }
	arrived := each.Where(legs, func(l leg) bool { return !l.Lost && len(by(l)) == 1 && (aim(l) == "" || !outward) })
	for _, l := range each.Where(arrived, own) {
		if !l.Reply {
			limit = max(limit, l.Probe.Size())
		}
	}
	above := func(l leg) bool { return !l.Reply && l.Probe.Size() > limit }
	bySiblings := each.Where(arrived, above)
	proven := setOf(each.Map(bySiblings, func(l leg) pair { return l.Pair }))
	vanished := each.Where(legs, func(l leg) bool { return above(l) && d.openLeg(l) && (!outward || own(l)) })

	// What it sends is known for each packet. What it should receive shows only in its missing share.
	controlled := each.Count(vanished, func(l leg) bool { return proven[l.Pair] })
	convincing := controlled >= evidence.ConvincingLosses && len(bySiblings) >= fewestLosses
	if !outward {
		small := rateOf(each.Where(arrived, isSmall), own)
		convincing = len(vanished) >= evidence.ConvincingLosses && chanceOfExcess(small, rate{0, len(bySiblings)}) < 10*conviction
	}
	if limit == 0 || !convincing {
		return 0, nil, ""
	}
	return limit, each.Map(vanished, probeOf), fmt.Sprintf("%s %s up to %d bytes, and %d larger probes vanished; %s carried %d of those sizes.",
		slave.GetName(), pick(outward, "sent", "received"), limit, len(vanished), siblingsOf(e, slave), len(bySiblings))
}
