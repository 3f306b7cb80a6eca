package round

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func load(t *testing.T, report *pb.Report) *evidence.Evidence {
	t.Helper()
	ev, err := evidence.Load(report)
	if err != nil {
		t.Fatal(err)
	}
	return ev
}

func partOf(orders ...check.Order) Part { return Part{Round: check.Round{Orders: orders}} }

func TestJoinRecognisesAProbeThroughMiddleboxes(t *testing.T) {
	for name, c := range map[string]struct {
		sentTag    uint32
		arrived    *pb.ReceivedProbe
		match      bool
		seenSource string
	}{
		"untouched":                   {7, &pb.ReceivedProbe{Source: "10.20.0.1", SourcePort: 40000, Tag: 7}, true, ""},
		"address and port translated": {7, &pb.ReceivedProbe{Source: "10.9.9.9", SourcePort: 1234, Tag: 7}, true, "10.9.9.9"},
		"sequence number rewritten":   {7, &pb.ReceivedProbe{Source: "10.20.0.1", SourcePort: 40000, Tag: 8}, true, ""},
		"empty and translated":        {0, &pb.ReceivedProbe{Source: "10.9.9.9", SourcePort: 40000}, true, "10.9.9.9"},
		"another probe":               {7, &pb.ReceivedProbe{Source: "10.20.0.1", SourcePort: 40001, Tag: 8}, false, ""},
		"a stranger's empty datagram": {0, &pb.ReceivedProbe{Source: "10.9.9.9", SourcePort: 53}, false, ""},
	} {
		ev := load(t, fixture.Report(fixture.Flat(2), "80"))
		path := evidence.Path{Source: ev.Endpoints[0], Destination: ev.Endpoints[1], Port: port.TCP(80)}
		c.arrived.Destination, c.arrived.Port, c.arrived.Testimony = "10.20.0.2", path.Port.Proto(), &pb.Testimony{Request: new(pb.Sighting)}
		traces, _ := partOf(check.Order{Flow: evidence.Flow{Path: path}}).Join(map[*evidence.Node]*pb.CollectResult{
			ev.Nodes[0]: {Complete: true, Sent: []*pb.SentProbe{{Source: "10.20.0.1", SourcePort: 40000, Tag: c.sentTag}}},
			ev.Nodes[1]: {Complete: true, Received: []*pb.ReceivedProbe{c.arrived}},
		})
		trace := traces[0]
		if (trace.GetAtDestination().GetRequest() != nil) != c.match || trace.GetSeenSource() != c.seenSource {
			t.Errorf("%s: got %v", name, trace)
		}
	}
}

func TestJoinDoesNotTakeAnOverflowedWitnessAtItsWord(t *testing.T) {
	ev := load(t, fixture.Report(fixture.Flat(2), "80"))
	order := check.Order{Flow: evidence.Flow{Path: evidence.Path{Source: ev.Endpoints[0], Destination: ev.Endpoints[1], Port: port.TCP(80)}}}
	sent := func(sourcePort uint32) *pb.SentProbe {
		return &pb.SentProbe{Source: "10.20.0.1", SourcePort: sourcePort}
	}
	traces, _ := partOf(order, order).Join(map[*evidence.Node]*pb.CollectResult{
		ev.Nodes[0]: {Complete: true, Sent: []*pb.SentProbe{sent(1), sent(2)}},
		ev.Nodes[1]: {Complete: false},
	})
	if len(traces) != 1 || traces[0].GetAtDestination() != nil || !slices.Equal(traces[0].GetSourcePorts(), []uint32{1, 2}) {
		t.Errorf("got %v, want one trace of two probes with no witness at the destination", traces)
	}
}

func TestOnlyAnUneventfulRoutineProbeBecomesASizeProof(t *testing.T) {
	// Each case changes the probe from n1 to n3. Those to n2 and n4 arrive.
	for name, c := range map[string]struct {
		change func(*check.Order, *pb.CollectResult)
		proved bool
	}{
		"it arrives":            {func(*check.Order, *pb.CollectResult) {}, true},
		"it is not routine":     {func(o *check.Order, _ *pb.CollectResult) { o.Routine = false }, false},
		"it vanishes":           {func(_ *check.Order, r *pb.CollectResult) { r.Received = nil }, false},
		"it is not admitted":    {func(_ *check.Order, r *pb.CollectResult) { r.Received[0].Testimony.Request.Admitted = false }, false},
		"it is translated":      {func(_ *check.Order, r *pb.CollectResult) { r.Received[0].Source = "10.9.9.9" }, false},
		"its capture overflows": {func(_ *check.Order, r *pb.CollectResult) { r.Complete = false }, false},
	} {
		ev, udp := load(t, fixture.Report(fixture.Flat(4), "4789/udp")), port.UDP(4789)
		source, sender := ev.Endpoints[0], &pb.CollectResult{Complete: true}
		results := map[*evidence.Node]*pb.CollectResult{source.Node: sender}
		var orders []check.Order
		for _, destination := range slices.Backward(ev.Endpoints[1:]) { // A proof's destinations must still ascend.
			order := check.Padded(evidence.Flow{Path: evidence.Path{Source: source, Destination: destination, Port: udp}}, 1500)
			order.Routine = true
			sender.Sent = append(sender.Sent, &pb.SentProbe{
				Source: "10.20.0.1", SourcePort: 40000, Tag: 7, Size: 1500, Outcome: pb.Outcome_OUTCOME_SENT,
				Testimony: &pb.Testimony{Request: &pb.Sighting{Interfaces: []string{"eth0"}}},
			})
			results[destination.Node] = &pb.CollectResult{Complete: true, Received: []*pb.ReceivedProbe{{
				Source: "10.20.0.1", SourcePort: 40000, Tag: 7, Destination: destination.Addr().String(), Port: udp.Proto(),
				Testimony: &pb.Testimony{Request: &pb.Sighting{Interfaces: []string{"eth0"}, Admitted: true}},
			}}}
			if destination.Position == 2 {
				c.change(&order, results[destination.Node])
			}
			orders = append(orders, order)
		}

		traces, sizes := partOf(orders...).Join(results)
		want, wantTraced := &pb.SizeProof{Size: 1500, Destinations: []uint32{1, 1, 3, 3}}, []uint32{2}
		if c.proved {
			want.Destinations, wantTraced = []uint32{1, 3}, nil
		}
		if diff := cmp.Diff([]*pb.SizeProof{want}, sizes, protocmp.Transform()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		if !slices.EqualFunc(traces, wantTraced, func(trace *pb.Trace, destination uint32) bool { return trace.GetDestination() == destination }) {
			t.Errorf("%s: got the traces %v, want those to %v", name, traces, wantTraced)
		}
	}
}
