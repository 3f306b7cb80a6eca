package diagnose

import (
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/topology"
	"github.com/probemesh/probemesh/internal/words"
)

// hearing is what listening on a standby has shown.
type hearing int

const (
	// noBeacons proves nothing: some fabrics suppress broadcasts.
	noBeacons hearing = iota
	heardBeacons
	// missedBeacons means that an active sibling heard what the standby did not.
	missedBeacons
)

func (d *diagnosis) listen(e *endpoint, standby *pb.Link) hearing {
	result := noBeacons
	for _, beacon := range e.Node.GetBeacons() {
		source, _ := netip.ParseAddr(beacon.GetSource())
		heardOn := e.Node.Host.Link(beacon.GetInterface())
		switch {
		case !e.Contains(source) || !slices.Contains(e.Stack.Slaves, heardOn):
		case heardOn == standby:
			return heardBeacons
		case e.Stack.Active(heardOn):
			result = missedBeacons
		}
	}
	return result
}

func deafStandbys(d *diagnosis) {
	for _, b := range d.bonds() {
		if d.found(b.node, b.link, LACPNoPartner, LACPSplit) != nil {
			continue
		}
		for _, slave := range each.Where(b.Slaves, b.Standby) {
			deaf := each.Where(b.endpoints, func(e *endpoint) bool { return d.listen(e, slave) == missedBeacons })
			if len(deaf) == 0 {
				continue
			}
			line := fmt.Sprintf("%s heard the peers' broadcasts on %s, and %s heard none.",
				siblingsOf(deaf[0], slave), words.List(each.Map(deaf, func(e *endpoint) string { return e.Masked().String() })), slave.GetName())
			if c := d.found(b.node, slave, BondSlaveLoss); c != nil { // It cannot send either.
				c.Direction, c.Evidence = pb.Direction_DIRECTION_BOTH, append(c.Evidence, line)
				c.Message = fmt.Sprintf("%s: standby slave %s %s%s", b, slave.GetName(), losesPhrase("everything", true, true), onVLANs(deaf))
				continue
			}
			finding := b.slaveFinding(slave, "standby slave %s has carrier and hears nothing%s", slave.GetName(), onVLANs(deaf))
			finding.Direction = pb.Direction_DIRECTION_INGRESS
			finding.Evidence = []string{line, "All is well until the bond fails over to it."}
			finding.Remedy = "Check that " + switchPort(slave) + " is in the same VLANs as the active slave's."
			d.fail(BondSlaveLoss, finding)
		}
	}
}

// unverifiedSlaves says which slaves the run could not exercise, so that a pass is not taken to cover them.
func unverifiedSlaves(d *diagnosis) {
	for _, b := range d.bonds() {
		troubled := func(e *endpoint) bool { return d.found(b.node, e.Link, LinkLoss) != nil }
		if d.found(b.node, b.link, LACPNoPartner, LACPSplit) != nil || b.node.GetInterruption() != "" {
			continue
		}
		for _, slave := range each.Where(b.Slaves, topology.Working) {
			checked := each.Where(b.endpoints, func(e *endpoint) bool { return !troubled(e) })
			unsent := each.Where(checked, func(e *endpoint) bool { return !d.hasSent(e, slave) })
			unheard := each.Where(checked, func(e *endpoint) bool { return !d.hasReceived(e, slave) })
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
		what := pick(group.Key.link.GetKind() == pb.LinkKind_LINK_KIND_TEAM, "is a team", "is an Open vSwitch port over several uplinks, which may be bonded")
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
	return d.listen(e, slave) == heardBeacons || slices.ContainsFunc(d.legsTo[e], func(l leg) bool { return slices.Contains(l.In, slave.GetName()) })
}

func (d *diagnosis) unverifiedSlave(b bond, slave *pb.Link, unsent, unheard []*endpoint) {
	egress, ingress := len(unsent) > 0, len(unheard) > 0
	finding := b.slaveFinding(slave, "%s %s was not seen %s%s", pick(b.Standby(slave), "standby slave", "slave"), slave.GetName(),
		pick(egress && ingress, "sending or receiving", pick(egress, "sending", "receiving")), onVLANs(slices.Concat(unsent, unheard)))
	finding.Direction = direction(egress, ingress)
	finding.Remedy = "To verify it, take the other slaves down for a moment and run again."
	why := "No probe that it sent was witnessed by a peer."
	switch {
	case !b.node.GetWitnessing():
		why, finding.Remedy = "The agent lacks CAP_NET_RAW.", "Give the agent CAP_NET_RAW."
	case b.Standby(slave) && egress && !d.Report.GetRequest().GetProbeStandby():
		why = pick(ingress, "No broadcast reached the bond, so its silence proves nothing.", "It hears the peers' broadcasts, so it is cabled to the right network.")
		finding.Remedy = "--probe-standby sends on it with a MAC of its own, which may trip port security on the switch."
	case b.Standby(slave) && !egress:
		why = "No broadcast reached the bond, so its silence proves nothing."
	case !egress:
		why = "The switch sent none of the run's flows by it. One that hashes only addresses needs more peers to pick every slave."
	}
	finding.Evidence = []string{why}
	d.warn(BondSlaveUnverified, finding)
}

// namedSlave returns the slave that `probe NODE:SLAVE` asks about, or nil.
func (d *diagnosis) namedSlave() (*node, *pb.Link) {
	for _, n := range d.Nodes {
		if link := n.Host.Link(d.scope.Pair.GetSourceInterface()); n.GetName() == d.scope.Pair.GetSource() && link.GetSlave() != nil {
			return n, link
		}
	}
	return nil, nil
}

// namedSlaveIdle reports whether the slave that the run is about sent nothing.
func (d *diagnosis) namedSlaveIdle() bool {
	n, slave := d.namedSlave()
	return slave != nil && !slices.ContainsFunc(n.Endpoints, func(e *endpoint) bool { return d.hasSent(e, slave) })
}

// spareOtherSlaves makes warnings of the faults of a named slave's siblings: they were not the question.
func (d *diagnosis) spareOtherSlaves() {
	n, slave := d.namedSlave()
	for _, c := range d.causes {
		if slave == nil || c.GetNode() != n.GetName() {
			continue
		}
		if other := n.Host.Link(c.GetInterface()); other != slave && other.GetSlave() != nil && other.GetMaster() == slave.GetMaster() {
			c.Severity = pb.Severity_SEVERITY_WARNING
		}
	}
}
