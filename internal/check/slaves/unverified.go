package slaves

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// unverifiedSlaves says which slaves the run could not exercise, so that a pass is not taken to cover them.
func unverifiedSlaves(c *check.Case) (found []*finding.Finding) {
	for _, b := range bondsOf(c) {
		if b.interrupted() || c.Found(b.Device, finding.LACPNoPartner, finding.LACPSplit) != nil {
			continue
		}
		for _, slave := range each.Where(b.Slaves, topology.Working) {
			unsent, unheard := b.unexercised(c, slave)
			if len(unsent)+len(unheard) > 0 && c.Found(b.device(slave), finding.BondSlaveLoss) == nil {
				found = append(found, unverifiedSlave(c, b, slave, unsent, unheard))
			}
		}
	}
	for _, group := range each.GroupBy(c.Endpoints, bottomOf) {
		if members := group.Items[0].Stack.Opaque; len(members) > 1 {
			found = append(found, unverifiedMembers(group.Key, members))
		}
	}
	return found
}

func (b bond) interrupted() bool {
	changed := func(e *evidence.Endpoint) bool { return e.Change != "" }
	return b.Node.GetInterruption() != "" || slices.ContainsFunc(b.endpoints, changed)
}

// unexercised returns the addresses for which a slave was not seen to send, and to receive.
// Where the link loses packets, or every one was lost, the finding on that says more.
func (b bond) unexercised(c *check.Case, slave *pb.Link) (unsent, unheard []*evidence.Endpoint) {
	cutOff := func(legs []evidence.Leg) bool { return b.Active(slave) && lossOf(legs).All() }
	for _, e := range b.endpoints {
		if c.Found(e.Device(), finding.LinkLoss) != nil {
			continue
		}
		if !hasSent(c, e, slave) && !cutOff(c.LegsFrom[e]) {
			unsent = append(unsent, e)
		}
		if !hearsBroadcasts(e, slave) && !anyCameBy(c.LegsTo[e], slave) && !cutOff(c.LegsTo[e]) {
			unheard = append(unheard, e)
		}
	}
	return unsent, unheard
}

func hasSent(c *check.Case, e *evidence.Endpoint, slave *pb.Link) bool {
	return slices.ContainsFunc(c.LegsFrom[e], func(l evidence.Leg) bool { return !l.Lost && leftBy(l, slave) && len(l.Out()) == 1 })
}

func unverifiedSlave(c *check.Case, b bond, slave *pb.Link, unsent, unheard []*evidence.Endpoint) *finding.Finding {
	egress, ingress := len(unsent) > 0, len(unheard) > 0
	doing := "sending or receiving"
	switch {
	case !ingress:
		doing = "sending"
	case !egress:
		doing = "receiving"
	}
	why, remedy := whyUnverified(c, b, slave, egress, ingress)
	return &finding.Finding{
		Code: finding.BondSlaveUnverified, Where: finding.On(b.device(slave)).Facing(egress, ingress), Harmless: true,
		Message:  b.about(slave) + " was not seen " + doing + say.OnVLANs(slices.Concat(unsent, unheard)),
		Evidence: []string{why}, Remedy: remedy,
	}
}

func whyUnverified(c *check.Case, b bond, slave *pb.Link, egress, ingress bool) (why, remedy string) {
	const (
		noBroadcast  = "No broadcast reached the bond, so its silence proves nothing."
		failOver     = "To verify it, take the other slaves down for a moment and run again."
		probeStandby = "--probe-standby sends on it with a MAC of its own, which may trip port security on the switch."
	)
	spared := b.Standby(slave) && egress && !c.Report.GetRequest().GetProbeStandby()
	switch {
	case !b.Node.GetWitnessing():
		return "The agent lacks CAP_NET_RAW.", "Give the agent CAP_NET_RAW."
	case spared && ingress:
		return noBroadcast, probeStandby
	case spared:
		return "It hears the peers' broadcasts, so it is cabled to the right network.", probeStandby
	case egress:
		return "No probe that it sent was captured by a peer.", failOver
	case b.Standby(slave):
		return noBroadcast, failOver
	default:
		return "The switch sent none of the run's flows by it. One that hashes only addresses needs more peers to pick every slave.", failOver
	}
}

func unverifiedMembers(device evidence.Device, members []*pb.Link) *finding.Finding {
	what := "an Open vSwitch port over several uplinks, which may be bonded"
	if device.Link.GetKind() == pb.LinkKind_LINK_KIND_TEAM {
		what = "a team"
	}
	return &finding.Finding{
		Code: finding.BondSlaveUnverified, Where: finding.On(device), Harmless: true,
		Message:  fmt.Sprintf("%s is %s; %s were not probed one by one", device, what, say.Links(members)),
		Evidence: []string{"User space decides which member may send, so a frame put on one could disturb traffic."},
		Remedy:   "Take each member down in turn, and run again.",
	}
}

// idleNamedSlave keeps `probe NODE:SLAVE` from passing on what the slave's siblings sent.
func idleNamedSlave(c *check.Case) []check.Caveat {
	slave, named := c.NamedSlave()
	if !named || slices.ContainsFunc(slave.Node.Endpoints, func(e *evidence.Endpoint) bool { return hasSent(c, e, slave.Link) }) {
		return nil
	}
	return []check.Caveat{check.Unchecked(true, "No probe was seen to get through by %s.", slave)}
}
