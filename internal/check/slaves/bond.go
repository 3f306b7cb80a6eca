package slaves

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/check/stats"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// bond is a running kernel bond under checked addresses.
type bond struct {
	evidence.Device
	topology.Stack
	endpoints []*evidence.Endpoint
}

func bondsOf(c *check.Case) []bond {
	var bonds []bond
	for _, group := range each.GroupBy(c.Endpoints, bondUnder) {
		if topology.Running(group.Key.Link) {
			bonds = append(bonds, bond{group.Key, group.Items[0].Stack, group.Items})
		}
	}
	return bonds
}

func bondUnder(e *evidence.Endpoint) evidence.Device {
	return evidence.Device{Node: e.Node, Link: e.Stack.Bond}
}

func bottomOf(e *evidence.Endpoint) evidence.Device {
	return evidence.Device{Node: e.Node, Link: e.Stack.Bottom()}
}

func (b bond) mode() pb.BondMode { return b.Link.GetBond().GetMode() }

func (b bond) device(slave *pb.Link) evidence.Device {
	return evidence.Device{Node: b.Node, Link: slave}
}

// about returns "n1 bond0: slave eth1", with which a message on a slave begins.
func (b bond) about(slave *pb.Link) string {
	if b.Standby(slave) {
		return fmt.Sprintf("%s: standby slave %s", b, slave.GetName())
	}
	return fmt.Sprintf("%s: slave %s", b, slave.GetName())
}

// droppedOnStandby returns the probes that the switch delivered to a slave that the bond is not
// using, and that it therefore discarded.
func (b bond) droppedOnStandby(c *check.Case) []*evidence.Probe {
	isActive := func(name string) bool { return b.Active(b.Node.Host.Link(name)) }
	return c.UnclaimedOfAnySize(func(p *evidence.Probe) bool {
		if !p.LastSeen.DiscardedOnArrival() || !slices.Contains(b.endpoints, p.Way().To) {
			return false
		}
		_, seen := p.Receiver()
		arrivedOn := b.SlavesAmong(seen.GetInterfaces())
		return len(arrivedOn) > 0 && !slices.ContainsFunc(arrivedOn, isActive)
	})
}

func activeSlaves(e *evidence.Endpoint) []*pb.Link { return each.Where(e.Stack.Slaves, e.Stack.Active) }

// siblingsOf lists the slaves that one is held against: the others in use, or else those that could be.
func siblingsOf(e *evidence.Endpoint, slave *pb.Link) string {
	siblings := each.Where(e.Stack.Slaves, func(other *pb.Link) bool { return other != slave && topology.Working(other) })
	if active := each.Where(siblings, e.Stack.Active); len(active) > 0 {
		siblings = active
	}
	return say.Links(siblings)
}

func leftBy(l evidence.Leg, slave *pb.Link) bool { return slices.Contains(l.Out(), slave.GetName()) }

func cameBy(l evidence.Leg, slave *pb.Link) bool { return slices.Contains(l.In(), slave.GetName()) }

func anyCameBy(legs []evidence.Leg, slave *pb.Link) bool {
	return slices.ContainsFunc(legs, func(l evidence.Leg) bool { return cameBy(l, slave) })
}

func arrived(l evidence.Leg) bool { return !l.Lost }

func senderOf(l evidence.Leg) *evidence.Endpoint { return l.From }

func lossOf(legs []evidence.Leg) stats.Rate { return stats.Of(legs, evidence.Leg.IsLost) }
