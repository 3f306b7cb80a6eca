package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// unverifiedSlaves says which slaves the run could not exercise, so that a pass is not taken to cover them.
func unverifiedSlaves(d *diagnosis) {
	for _, b := range d.bonds() {
		troubled := func(e *endpoint) bool { return d.found(b.node, e.Link, LinkLoss) != nil }
		if d.found(b.node, b.link, LACPNoPartner, LACPSplit) != nil || b.node.GetInterruption() != "" ||
			slices.ContainsFunc(b.node.Endpoints, func(e *endpoint) bool { return e.Stack.Bond == b.link && e.Change != "" }) {
			continue
		}
		for _, slave := range each.Where(b.Slaves, topology.Working) {
			checked := each.Where(b.endpoints, func(e *endpoint) bool { return !troubled(e) })
			// Where every packet was lost, the finding on that says more.
			cutOff := func(legs []leg) bool { return b.Active(slave) && rateOf(legs, isLost).all() }
			unsent := each.Where(checked, func(e *endpoint) bool { return !d.hasSent(e, slave) && !cutOff(d.legsFrom[e]) })
			unheard := each.Where(checked, func(e *endpoint) bool { return !d.hasReceived(e, slave) && !cutOff(d.legsTo[e]) })
			if len(unsent)+len(unheard) > 0 && d.found(b.node, slave, BondSlaveLoss) == nil {
				d.unverifiedSlave(b, slave, unsent, unheard)
			}
		}
	}
	for _, group := range each.GroupBy(d.Endpoints, func(e *endpoint) device { return device{e.Node, e.Stack.Bottom()} }) {
		members := group.Items[0].Stack.Opaque
		if len(members) < 2 {
			continue
		}
		finding := group.Key.finding()
		what := pick(group.Key.link.GetKind() == pb.LinkKind_LINK_KIND_TEAM, "is a team",
			"is an Open vSwitch port over several uplinks, which may be bonded")
		finding.Message = fmt.Sprintf("%s %s; %s were not probed one by one", group.Key, what, linkList(members))
		finding.Evidence = []string{"User space decides which member may send, so a frame put on one could disturb traffic."}
		finding.Remedy = "Take each member down in turn, and run again."
		d.warn(BondSlaveUnverified, finding)
	}
}

func (d *diagnosis) hasSent(e *endpoint, slave *pb.Link) bool {
	return slices.ContainsFunc(d.legsFrom[e], func(l leg) bool { return !l.Lost && slices.Equal(l.Out, []string{slave.GetName()}) })
}

func (d *diagnosis) hasReceived(e *endpoint, slave *pb.Link) bool {
	return d.listen(e, slave) == heardBeacons || slices.ContainsFunc(d.legsTo[e],
		func(l leg) bool { return slices.Contains(l.In, slave.GetName()) })
}

func (d *diagnosis) unverifiedSlave(b bond, slave *pb.Link, unsent, unheard []*endpoint) {
	egress, ingress := len(unsent) > 0, len(unheard) > 0
	finding := b.slaveFinding(slave, "%s was not seen %s%s", b.title(slave),
		pick(egress && ingress, "sending or receiving", pick(egress, "sending", "receiving")), onVLANs(slices.Concat(unsent, unheard)))
	finding.Direction = direction(egress, ingress)
	finding.Remedy = "To verify it, take the other slaves down for a moment and run again."
	const noBroadcast = "No broadcast reached the bond, so its silence proves nothing."
	why := "No probe that it sent was witnessed by a peer."
	switch {
	case !b.node.GetWitnessing():
		why, finding.Remedy = "The agent lacks CAP_NET_RAW.", "Give the agent CAP_NET_RAW."
	case b.Standby(slave) && egress && !d.Report.GetRequest().GetProbeStandby():
		why = pick(ingress, noBroadcast, "It hears the peers' broadcasts, so it is cabled to the right network.")
		finding.Remedy = "--probe-standby sends on it with a MAC of its own, which may trip port security on the switch."
	case b.Standby(slave) && !egress:
		why = noBroadcast
	case !egress:
		why = "The switch sent none of the run's flows by it. One that hashes only addresses needs more peers to pick every slave."
	}
	finding.Evidence = []string{why}
	d.warn(BondSlaveUnverified, finding)
}
