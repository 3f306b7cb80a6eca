package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/topology"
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

type slaveTest func(*endpoint, *pb.Link) (fault slaveFault, faulty bool)

// slaveTests judges what every slave sends before what any receives. Sending is the surer test,
// and its losses, once explained, cannot be held against a slave at the other end.
func (d *diagnosis) slaveTests() []slaveTest {
	return []slaveTest{d.testSending, d.testAimed, d.testReceiving}
}

func lossySlaves(d *diagnosis) {
	faults, causes := map[device][]slaveFault{}, map[device]*cause{}
	for _, test := range d.slaveTests() {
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

// onlyFramesPassGateway reports whether a bond of sound slaves cannot find its gateway. Its frames
// then prove nothing of the route: they are given to whichever router delivers the peer's.
func (d *diagnosis) onlyFramesPassGateway(p *probe) bool {
	way := p.Way()
	stuck := waitsForGateway(p) && !slices.ContainsFunc(d.Between(way), d.Works)
	return stuck && way.From.Stack.Bond != nil && !d.hasLossySlave(way.From)
}

// hasLossySlave reports whether one of the slaves under e will be found to lose packets.
func (d *diagnosis) hasLossySlave(e *endpoint) bool {
	return slices.ContainsFunc(e.Stack.Slaves, func(slave *pb.Link) bool {
		return e.Stack.Active(slave) && slices.ContainsFunc(d.slaveTests(), func(test slaveTest) bool {
			_, faulty := test(e, slave)
			return faulty
		})
	})
}

// stallsAround returns the probes that waited in vain for ARP or neighbour discovery to or from e.
// A slave that is in use eats those too.
func (d *diagnosis) stallsAround(e *endpoint, slave *pb.Link) []*probe {
	return each.Where(d.probes, func(p *probe) bool {
		way := p.Way()
		switch {
		case !p.Place.Stalled() || !p.Touches(e) || !e.Stack.Active(slave):
			return false
		case waitsForGateway(p): // A peer's own gateway is not behind this slave.
			return way.From == e
		default: // A peer with which nothing at all works has another fault.
			return d.reaches(way) || d.reaches(way.Reverse())
		}
	})
}

func siblingsOf(e *endpoint, slave *pb.Link) string {
	siblings := each.Where(e.Stack.Slaves, func(other *pb.Link) bool { return other != slave && topology.Working(other) })
	if active := each.Where(siblings, e.Stack.Active); len(active) > 0 {
		siblings = active
	}
	return linkList(siblings)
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
	loses := losesPhrase(pick(total, "everything", "some of what"), egress, ingress)
	c.Message = fmt.Sprintf("%s: %s %s%s", b, b.title(slave), loses, onVLANs(affected))
	c.Evidence = each.Map(faults, func(f slaveFault) string { return b.label(f.endpoint) + f.evidence })
	vlans := words.List(each.Distinct(affected, vlanOf))
	c.Remedy = "Check " + switchPort(slave) + pick(onVLANs(affected) == "", ".", ", and that it carries "+vlans+".")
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
		return slices.ContainsFunc(faults, func(f slaveFault) bool { return b.suffersFrom(f) && crosses(p, f.endpoint, f.egress) })
	}
}

// suffersFrom reports whether a slave's fault costs the bond traffic today.
func (b bond) suffersFrom(f slaveFault) bool {
	if f.egress { // In broadcast mode a sibling sends a copy.
		return b.Active(f.slave) && b.mode() != pb.BondMode_BOND_MODE_BROADCAST
	}
	return slices.ContainsFunc(f.lost, func(p *probe) bool { return !p.Framed() })
}

// crosses reports whether a path's requests or answers leave e, or else whether they come into it.
func crosses(p path, e *endpoint, outward bool) bool {
	requests := outward && p.Source == e || !outward && p.Destination == e
	return requests || p.Touches(e) && !p.Port.IsOneWay()
}
