package round

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Join pairs what each source sent with what its destination saw. A node without a result has
// dropped out: its probes are left out, and those to it have no witness there. Of a routine
// probe that arrived, only the size is kept.
func (r Part) Join(results map[*evidence.Node]*pb.CollectResult) (traces []*pb.Trace, sizes []*pb.SizeProof) {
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

	var carried []*exchange
	alike, testimonies, ports := map[likeness]*pb.Trace{}, testimonies{}, map[port.Port]*pb.Port{}
	for _, x := range exchanges {
		trace := x.trace(r.Number, results[x.Source.Node].GetComplete(), results[x.Destination.Node].GetComplete())
		if x.Routine && evidence.Uneventful(trace) {
			carried = append(carried, x)
			continue
		}
		trace.AtSource, trace.AtDestination = testimonies.share(trace.GetAtSource()), testimonies.share(trace.GetAtDestination())
		key := likeness{x.Path, x.Purpose, x.Method, trace.GetOutcome(), trace.GetSize(), trace.GetFollowedUp(), trace.GetThroughProxy(),
			trace.GetPinnedTo(), x.AimedAt, trace.GetChosenSource(), trace.GetSeenSource(), trace.GetAtSource(), trace.GetAtDestination()}
		if alike[key] == nil {
			ports[x.Port] = cmp.Or(ports[x.Port], trace.GetPort())
			trace.Port = ports[x.Port]
			alike[key], traces = trace, append(traces, trace)
		}
		alike[key].SourcePorts = append(alike[key].SourcePorts, x.sent.GetSourcePort())
	}
	return traces, sizeProofs(carried)
}

func sizeProofs(carried []*exchange) (proofs []*pb.SizeProof) {
	type origin struct{ source, size uint32 }
	for _, alike := range each.GroupBy(carried, func(x *exchange) origin { return origin{x.Source.Position, x.sent.GetSize()} }) {
		positions := each.Distinct(alike.Items, func(x *exchange) uint32 { return x.Destination.Position })
		slices.Sort(positions)
		var destinations spans.Set
		for _, position := range positions {
			destinations.Add(position)
		}
		proofs = append(proofs, &pb.SizeProof{Source: alike.Key.source, Size: alike.Key.size, Destinations: destinations})
	}
	return proofs
}

// likeness is all that the probes of one trace have in common.
type likeness struct {
	path                                        evidence.Path
	purpose                                     pb.Purpose
	method                                      pb.Method
	outcome                                     pb.Outcome
	size                                        uint32
	followedUp, throughProxy                    bool
	pinnedTo, aimedAt, chosenSource, seenSource string
	atSource, atDestination                     *pb.Testimony
}

type exchange struct {
	check.Order
	sent     *pb.SentProbe
	received *pb.ReceivedProbe
}

func (x *exchange) trace(round int, sourceComplete, destinationComplete bool) *pb.Trace {
	trace := &pb.Trace{
		Source: x.Source.Position, Destination: x.Destination.Position, Port: x.Port.Proto(),
		Round: uint32(round), Purpose: x.Purpose, Method: x.Method, Size: x.sent.GetSize(),
		PinnedTo: x.Frame.GetInterface(), AimedAt: x.AimedAt, Outcome: x.sent.GetOutcome(), FollowedUp: x.sent.GetFollowedUp(),
		ThroughProxy: x.sent.GetThroughProxy(),
	}
	if sourceComplete {
		trace.AtSource = x.sent.GetTestimony()
	}
	if destinationComplete {
		trace.AtDestination = new(pb.Testimony)
		if x.received != nil {
			trace.AtDestination = x.received.GetTestimony()
		}
		if trace.GetThroughProxy() {
			discountProxy(trace)
		}
	}
	if x.sent.GetSource() != x.Source.Held().String() {
		trace.ChosenSource = x.sent.GetSource()
	}
	if x.received != nil && x.received.GetSource() != x.sent.GetSource() && x.received.GetSource() != x.expectedSource() {
		trace.SeenSource = x.received.GetSource()
	}
	return trace
}

// discountProxy strikes out what the destination had from a SYN proxy, and not from the source.
func discountProxy(trace *pb.Trace) {
	seen := proto.CloneOf(trace.GetAtDestination()) // Other probes share it.
	trace.AtDestination = seen
	if seen.GetRequest() != nil {
		seen.Request.ClampedMss = 0
	}
	if trace.GetFollowedUp() && seen.GetFollowUp().GetEndsHandshake() {
		seen.FollowUp = nil
	}
}
