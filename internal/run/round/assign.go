package round

import (
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// Assignment is one node's part in a round.
type Assignment struct {
	Order     *pb.TraceOrder // nil if it only witnesses
	Datagrams uint32         // how many UDP probes are sent to it
}

// Assign splits the round by node. Nodes that it leaves out have no part in it.
func (r Part) Assign() map[*evidence.Node]*Assignment {
	assignments := map[*evidence.Node]*Assignment{}
	of := func(node *evidence.Node) *Assignment {
		if assignments[node] == nil {
			assignments[node] = new(Assignment)
		}
		return assignments[node]
	}
	orderFor := func(e *evidence.Endpoint) *pb.TraceOrder {
		assignment := of(e.Node)
		if assignment.Order == nil {
			assignment.Order = &pb.TraceOrder{Patience: durationpb.New(r.Patience), Gap: durationpb.New(r.Gap), DefendFrames: uint32(r.DefendFrames)}
		}
		return assignment.Order
	}
	for _, order := range r.Orders {
		message := orderFor(order.Source)
		message.Probes = append(message.Probes, protoOf(order))
		if destination := of(order.Destination.Node); order.Port.IsOneWay() {
			destination.Datagrams++
		}
	}
	for _, e := range r.Defend {
		orderFor(e).Defend = append(orderFor(e).Defend, e.Held().String())
	}
	for _, e := range r.Beacons {
		orderFor(e).Beacons = append(orderFor(e).Beacons, e.Held().String())
	}
	for _, way := range r.Solicit {
		message := orderFor(way.From)
		message.Solicit = append(message.Solicit, &pb.Solicitation{Source: way.From.Held().String(), Target: way.To.Addr().String()})
	}
	return assignments
}

func protoOf(o check.Order) *pb.ProbeOrder {
	message := &pb.ProbeOrder{
		Source: o.Source.Held().String(), Destination: o.Destination.Addr().String(), Port: o.Port.Proto(),
		SourcePort: uint32(o.SourcePort), Method: o.Method, Size: uint32(o.Size), Empty: o.MustBeEmpty(), Frame: o.Frame, FollowUp: o.FollowUp,
		Once: o.Counted(), ThroughProxy: o.ThroughProxy, Fragmented: o.Purpose == pb.Purpose_PURPOSE_FRAGMENTS,
	}
	if o.Delay > 0 {
		message.Delay = durationpb.New(o.Delay)
	}
	return message
}
