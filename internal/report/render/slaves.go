package render

import (
	"fmt"
	"slices"

	"github.com/probemesh/probemesh/internal/model/finding"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// slaveTraffic is what went by one slave in one direction.
type slaveTraffic struct {
	ev       *evidence.Evidence
	endpoint *evidence.Endpoint
	slave    *pb.Link
	outward  bool
	legs     []evidence.Leg // of the whole bond, in that direction
}

// trafficOf returns the two directions of each slave under an endpoint.
func trafficOf(ev *evidence.Evidence, legs []evidence.Leg, e *evidence.Endpoint) []slaveTraffic {
	sent := each.Where(legs, func(l evidence.Leg) bool { return l.From == e })
	received := each.Where(legs, func(l evidence.Leg) bool { return l.To == e })
	var traffic []slaveTraffic
	for _, slave := range e.Stack.Slaves {
		traffic = append(traffic, slaveTraffic{ev, e, slave, true, sent}, slaveTraffic{ev, e, slave, false, received})
	}
	return traffic
}

func bondedLegs(ev *evidence.Evidence) []evidence.Leg {
	var legs []evidence.Leg
	for _, probe := range ev.Probes {
		if probe.Source.Stack.Bond != nil || probe.Destination.Stack.Bond != nil {
			legs = append(legs, probe.Legs()...)
		}
	}
	return legs
}

func (t slaveTraffic) label() string {
	if t.outward {
		return t.slave.GetName() + " sends"
	}
	return t.slave.GetName() + " receives"
}

func (t slaveTraffic) peerOf(l evidence.Leg) *evidence.Node {
	if t.outward {
		return l.To.Node
	}
	return l.From.Node
}

// losingNothing is the findings on a slave that explain no lost probe.
var losingNothing = []finding.Code{finding.BondSlaveUnverified, finding.LinkSlow, finding.LinkErrors}

// blamed reports whether a finding lies on this slave in this direction.
func (t slaveTraffic) blamed() bool {
	other := pb.Direction_DIRECTION_EGRESS
	if t.outward {
		other = pb.Direction_DIRECTION_INGRESS
	}
	return slices.ContainsFunc(t.ev.Report.GetFindings(), func(f *pb.Finding) bool {
		onSlave := f.GetNode() == t.endpoint.Node.GetName() && f.GetInterface() == t.slave.GetName()
		return onSlave && f.GetDirection() != other && !slices.Contains(losingNothing, finding.Code(f.GetCode()))
	})
}

// count returns how many of the slave's packets with a peer arrived and were lost. A loss is held
// against the slave only if the diagnosis holds it so: it may be the other end's.
func (t slaveTraffic) count(peer *evidence.Node) (arrived, lost int) {
	for _, l := range t.legs {
		by := l.In()
		if t.outward {
			by = l.Out()
		}
		own := slices.Contains(by, t.slave.GetName())
		switch {
		case peer != nil && t.peerOf(l) != peer:
		case !l.Lost && own:
			arrived++
		case l.Lost && (own || !t.outward):
			lost++
		}
	}
	if !t.blamed() {
		return arrived, 0
	}
	return arrived, lost
}

// verdict judges the slave with one peer, or with all if peer is nil.
func (t slaveTraffic) verdict(peer *evidence.Node) pb.Verdict {
	switch arrived, lost := t.count(peer); {
	case arrived > 0 && lost > 0:
		return pb.Verdict_VERDICT_PARTIAL
	case arrived > 0 || t.heard(peer) && lost == 0:
		return pb.Verdict_VERDICT_PASSED
	case t.blamed() && (lost > 0 || !t.endpoint.Stack.Active(t.slave)):
		return pb.Verdict_VERDICT_FAILED
	default:
		return pb.Verdict_VERDICT_UNCHECKED
	}
}

// heard reports whether the slave heard a peer's beacon, which is all that a standby receives.
func (t slaveTraffic) heard(peer *evidence.Node) bool {
	return !t.outward && slices.ContainsFunc(t.endpoint.Node.GetBeacons(), func(b *pb.Beacon) bool {
		return b.GetInterface() == t.slave.GetName() && slices.ContainsFunc(t.ev.Endpoints, func(e *evidence.Endpoint) bool {
			return e.Held().String() == b.GetSource() && e.OnLinkWith(t.endpoint) && (peer == nil || e.Node == peer)
		})
	})
}

func (t slaveTraffic) summary() string {
	switch arrived, lost := t.count(nil); {
	case !topology.Working(t.slave):
		return "the slave is down"
	case lost > 0:
		return fmt.Sprintf("%d arrived, %d lost", arrived, lost)
	case arrived > 0:
		return words.Count(arrived, "packet") + " arrived"
	case t.heard(nil):
		return "it hears broadcasts"
	case t.endpoint.Stack.Standby(t.slave):
		return "nothing; it is a standby"
	default:
		return "no packet took it"
	}
}

func (p *page) slaveGrids(ev *evidence.Evidence, legend legend) {
	legs := bondedLegs(ev)
	bonded := each.Where(ev.Endpoints, func(e *evidence.Endpoint) bool { return len(e.Stack.Slaves) > 0 })
	if len(bonded) == 0 {
		p.gap()
		p.wrap(faint.of("No checked address is on a bond."))
	}
	sound := 0
	for _, e := range bonded {
		traffic := trafficOf(ev, legs, e)
		doubtful := slices.ContainsFunc(traffic, func(t slaveTraffic) bool { return t.verdict(nil) != pb.Verdict_VERDICT_PASSED })
		if len(bonded) > mostUnfolded && !doubtful {
			sound++
			continue
		}
		sent, received := traffic[0], traffic[1]
		met := slices.Concat(each.Distinct(sent.legs, sent.peerOf), each.Distinct(received.legs, received.peerOf))
		peers := each.Where(ev.Nodes, func(n *evidence.Node) bool { return slices.Contains(met, n) })
		labels := each.Map(traffic, slaveTraffic.label)
		peers = peers[:min(len(peers), p.columnsThatFit(labels))]

		p.gap()
		title := bold.f("%s %s", e.Node.GetName(), e.Stack.Bond.GetName())
		p.wrap(plain.f("%s on %s, %s", e.Addr(), e.Link.GetName(), bondSettings(e.Stack.Bond)), title, spaces(3))
		p.gap()
		p.grid(grid{
			corner: `slave \ peer`, rows: labels, columns: each.Map(peers, func(n *evidence.Node) string { return n.GetName() }),
			cell: func(row, column int) span { return legend.mark(traffic[row].verdict(peers[column]), false) },
		})
	}
	if sound > 0 {
		p.gap()
		p.wrap(plain.f("On %s, every slave sends and receives.", words.Count(sound, "bond")), marks[pb.Verdict_VERDICT_PASSED], spaces(1))
	}
}
