package slaves

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// lossTests judges what every slave sends before what any receives. Sending is the surer test,
// and its losses, once explained, cannot be held against a slave at the other end.
var lossTests = []slaveTest{testSending, testAimed, testHashed}

// HasLossySlave reports whether one of the slaves in use under e will be found to lose packets.
func HasLossySlave(c *check.Case, e *evidence.Endpoint) bool {
	for _, slave := range activeSlaves(e) {
		if slices.ContainsFunc(lossTests, func(test slaveTest) bool { return test(c, e, slave) != nil }) {
			return true
		}
	}
	return false
}

// lossySlaves finds the slaves that lose probes, and the standbys that hear nothing.
func lossySlaves(c *check.Case) (found []*finding.Finding) {
	convicted := map[evidence.Device]bool{}
	for _, v := range convict(c, finding.BondSlaveLoss, lossTests) {
		convicted[v.bond.device(v.slave)] = true
		if v.bond.Standby(v.slave) {
			found = append(found, lossyStandby(v))
		} else {
			found = append(found, lossySlaveInUse(c, v))
		}
	}
	for _, b := range bondsOf(c) {
		for _, slave := range b.Slaves {
			if b.isDeafStandby(slave) && !convicted[b.device(slave)] {
				found = append(found, deafStandby(b, slave))
			}
		}
	}
	return found
}

// isDeafStandby leaves out the slaves of which LACP has said why they are idle.
func (b bond) isDeafStandby(slave *pb.Link) bool {
	return slave.GetSlave().GetLacp() == nil && len(b.deafAddresses(slave)) > 0
}

// stallsAround returns the probes that waited in vain for ARP or neighbour discovery to or from e.
// A slave that is in use eats those too.
func stallsAround(c *check.Case, e *evidence.Endpoint, slave *pb.Link) []*evidence.Probe {
	return each.Where(c.Losses, func(p *evidence.Probe) bool {
		switch {
		case !p.LastSeen.Stalled() || !p.Touches(e) || !e.Stack.Active(slave):
			return false
		case p.WaitsForGateway(): // A peer's own gateway is not behind this slave.
			return p.Way().From == e
		default: // A peer with which nothing at all works has another fault.
			return c.InTouch(p.Way())
		}
	})
}

// lostFollowUps returns the handshakes whose next packet vanished. A bond that spreads one flow's
// packets gives that to another slave than the SYN.
func lostFollowUps(c *check.Case, v *conviction) []*evidence.Probe {
	crosses := crossing(v.faults)
	return c.Unclaimed(func(p *evidence.Probe) bool {
		return v.bond.Active(v.slave) && p.LastSeen == evidence.FollowUpLost && crosses(p.Path)
	})
}

func slaveLoss(v *conviction) *finding.Finding {
	what := "everything"
	if slices.ContainsFunc(v.faults, func(f *fault) bool { return !f.total }) {
		what = "some of what"
	}
	f := v.finding(finding.BondSlaveLoss, what)
	f.Remedy = "Check " + say.SwitchPort(v.slave) + "."
	if vlans := each.Distinct(v.addresses(), say.VLAN); !slices.Contains(vlans, "") {
		f.Remedy = "Check " + say.SwitchPort(v.slave) + ", and that it carries " + words.List(vlans) + "."
	}
	return f
}

func lossySlaveInUse(c *check.Case, v *conviction) *finding.Finding {
	f := slaveLoss(v)
	if v.slave.GetSlave().GetLacp().GetActorState()&topology.LACPDistributing != 0 {
		f.Evidence = append(f.Evidence, "Link is up and LACP is distributing, so the bond keeps using it.")
	} else {
		f.Evidence = append(f.Evidence, "Link is up, so the bond keeps using it.")
	}
	f.Remedy += " Until it is mended, take the slave down."
	f.Claims, f.Affects = slices.Concat(f.Claims, lostFollowUps(c, v)), v.affected()
	return f
}

func lossyStandby(v *conviction) *finding.Finding {
	f := slaveLoss(v)
	f.Evidence = append(f.Evidence, "The probes had a MAC of their own, which port security on the switch would also drop.")
	if v.bond.isDeafStandby(v.slave) {
		deaf := v.bond.deafAddresses(v.slave)
		f.Where = f.Where.Facing(true, true)
		f.Message = v.bond.about(v.slave) + " loses everything it sends and receives" + say.OnVLANs(deaf)
		f.Evidence = append(f.Evidence, missedBroadcasts(v.slave, deaf))
	}
	return f
}

func deafStandby(b bond, slave *pb.Link) *finding.Finding {
	deaf := b.deafAddresses(slave)
	return &finding.Finding{
		Code: finding.BondSlaveLoss, Where: finding.On(b.device(slave)).Ingress(),
		Message:  b.about(slave) + " has carrier and hears nothing" + say.OnVLANs(deaf),
		Evidence: []string{missedBroadcasts(slave, deaf), "All is well until the bond fails over to it."},
		Remedy:   "Check that " + say.SwitchPort(slave) + " is in the same VLANs as the active slave's.",
	}
}

func missedBroadcasts(slave *pb.Link, deaf []*evidence.Endpoint) string {
	subnets := each.Distinct(deaf, func(e *evidence.Endpoint) string { return e.Masked().String() })
	return fmt.Sprintf("%s heard the peers' broadcasts on %s, and %s heard none.", siblingsOf(deaf[0], slave), words.List(subnets), slave.GetName())
}
