package trace

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// Assignment is one node's part in a round.
type Assignment struct {
	Order     *pb.TraceOrder // nil if it only witnesses
	Datagrams uint32         // how many UDP probes are sent to it
}

// Assign splits the round by node. Nodes that it leaves out have no part in it.
func (r Round) Assign() map[*evidence.Node]*Assignment {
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
		message.Probes = append(message.Probes, order.proto())
		if destination := of(order.Destination.Node); order.Port.IsOneWay() {
			destination.Datagrams++
		}
	}
	for _, e := range r.Defend {
		orderFor(e).Defend = append(orderFor(e).Defend, e.Addr().String())
	}
	for _, e := range r.Beacons {
		orderFor(e).Beacons = append(orderFor(e).Beacons, e.Addr().String())
	}
	for _, way := range r.Solicit {
		message := orderFor(way.From)
		message.Solicit = append(message.Solicit, &pb.Solicitation{Source: way.From.Addr().String(), Target: way.To.Addr().String()})
	}
	return assignments
}

func (o Order) proto() *pb.ProbeOrder {
	message := &pb.ProbeOrder{
		Source: o.Source.Addr().String(), Destination: o.Destination.Addr().String(), Port: o.Port.Proto(),
		SourcePort: uint32(o.SourcePort), Method: o.Method, Size: uint32(o.Size), Empty: o.MustBeEmpty(), Frame: o.Frame, FollowUp: o.FollowUp,
		Once: o.Counted(),
	}
	if o.Delay > 0 {
		message.Delay = durationpb.New(o.Delay)
	}
	return message
}

// Join pairs what each source sent with what its destination saw. A node without a result has
// dropped out: its probes are left out, and those to it have no witness there.
func (r Round) Join(results map[*evidence.Node]*pb.CollectResult) []*pb.Trace {
	var exchanges []*exchange
	taken := map[*evidence.Node]int{}
	for _, order := range r.Orders {
		node := order.Source.Node
		if sent := results[node].GetSent(); taken[node] < len(sent) {
			exchanges = append(exchanges, &exchange{Order: order, sent: sent[taken[node]]})
			taken[node]++
		}
	}
	match(exchanges, results)

	var traces []*pb.Trace
	alike, testimonies := map[likeness]*pb.Trace{}, testimonies{}
	for _, x := range exchanges {
		trace := x.trace(r.Number, results[x.Source.Node].GetComplete(), results[x.Destination.Node].GetComplete())
		trace.AtSource, trace.AtDestination = testimonies.share(trace.GetAtSource()), testimonies.share(trace.GetAtDestination())
		key := likeness{x.Path, x.Purpose, x.Method, trace.GetOutcome(), trace.GetSize(), trace.GetFollowedUp(),
			trace.GetPinnedTo(), x.AimedAt, trace.GetChosenSource(), trace.GetSeenSource(), trace.GetAtSource(), trace.GetAtDestination()}
		if alike[key] == nil {
			alike[key], traces = trace, append(traces, trace)
		}
		alike[key].SourcePorts = append(alike[key].SourcePorts, x.sent.GetSourcePort())
	}
	return traces
}

// likeness is all that the probes of one trace have in common.
type likeness struct {
	path                                        evidence.Path
	purpose                                     pb.Purpose
	method                                      pb.Method
	outcome                                     pb.Outcome
	size                                        uint32
	followedUp                                  bool
	pinnedTo, aimedAt, chosenSource, seenSource string
	atSource, atDestination                     *pb.Testimony
}

// testimonies keeps one of each, by its encoding. They are most of a trace, and a host says much the same of every probe.
type testimonies map[string]*pb.Testimony

func (known testimonies) share(testimony *pb.Testimony) *pb.Testimony {
	if testimony == nil {
		return nil
	}
	key, _ := proto.MarshalOptions{Deterministic: true}.Marshal(testimony) // Its strings have been through gRPC.
	if known[string(key)] == nil {
		known[string(key)] = testimony
	}
	return known[string(key)]
}

type exchange struct {
	Order
	sent     *pb.SentProbe
	received *pb.ReceivedProbe
}

func (x *exchange) trace(round int, sourceComplete, destinationComplete bool) *pb.Trace {
	trace := &pb.Trace{
		Source: x.Source.Position, Destination: x.Destination.Position, Port: x.Port.Proto(),
		Round: uint32(round), Purpose: x.Purpose, Method: x.Method, Size: x.sent.GetSize(),
		PinnedTo: x.Frame.GetInterface(), AimedAt: x.AimedAt, Outcome: x.sent.GetOutcome(), FollowedUp: x.sent.GetFollowedUp(),
	}
	if sourceComplete {
		trace.AtSource = x.sent.GetTestimony()
	}
	if destinationComplete {
		trace.AtDestination = new(pb.Testimony)
		if x.received != nil {
			trace.AtDestination = x.received.GetTestimony()
		}
	}
	if x.sent.GetSource() != x.Source.Addr().String() {
		trace.ChosenSource = x.sent.GetSource()
	}
	if x.received != nil && x.received.GetSource() != x.sent.GetSource() {
		trace.SeenSource = x.received.GetSource()
	}
	return trace
}
