package trace

import (
	"slices"
	"testing"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/ration"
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
		trace := Round{Orders: []Order{{Flow: evidence.Flow{Path: path}}}}.Join(map[*evidence.Node]*pb.CollectResult{
			ev.Nodes[0]: {Complete: true, Sent: []*pb.SentProbe{{Source: "10.20.0.1", SourcePort: 40000, Tag: c.sentTag}}},
			ev.Nodes[1]: {Complete: true, Received: []*pb.ReceivedProbe{c.arrived}},
		})[0]
		if (trace.GetAtDestination().GetRequest() != nil) != c.match || trace.GetSeenSource() != c.seenSource {
			t.Errorf("%s: got %v", name, trace)
		}
	}
}

func TestJoinDoesNotTakeAnOverflowedWitnessAtItsWord(t *testing.T) {
	ev := load(t, fixture.Report(fixture.Flat(2), "80"))
	order := Order{Flow: evidence.Flow{Path: evidence.Path{Source: ev.Endpoints[0], Destination: ev.Endpoints[1], Port: port.TCP(80)}}}
	sent := func(sourcePort uint32) *pb.SentProbe {
		return &pb.SentProbe{Source: "10.20.0.1", SourcePort: sourcePort}
	}
	traces := Round{Orders: []Order{order, order}}.Join(map[*evidence.Node]*pb.CollectResult{
		ev.Nodes[0]: {Complete: true, Sent: []*pb.SentProbe{sent(1), sent(2)}},
		ev.Nodes[1]: {Complete: false},
	})
	if len(traces) != 1 || traces[0].GetAtDestination() != nil || !slices.Equal(traces[0].GetSourcePorts(), []uint32{1, 2}) {
		t.Errorf("got %v, want one trace of two probes with no witness at the destination", traces)
	}
}

func TestFirstRoundKeepsToEachAddressesBudget(t *testing.T) {
	for _, nodes := range []int{2, 5, 30, 200} {
		ev := load(t, fixture.Report(fixture.Flat(nodes), "6443"))
		ev.Nodes[0].Ports = []*pb.PortState{{Port: port.TCP(6443).Proto(), Listeners: []string{"0.0.0.0"}}}
		round, _ := NewPlanner(ev, ration.NewLedger(), time.Second).Next(time.Time{})
		for _, e := range ev.Endpoints {
			for _, s := range []side{{e, false}, {e, true}} {
				own := each.Where(round.Orders, func(o Order) bool { return sidesOf(o.Path)[0] == s || sidesOf(o.Path)[1] == s })
				flows := nodes - 1 + each.Count(own, func(o Order) bool { return o.Purpose == pb.Purpose_PURPOSE_FLOW })
				fullSize := each.Count(own, func(o Order) bool { return o.Size == 1500 })
				if flows < Flows || fullSize < FullSizeFlows || len(own) > 2*(Flows+FullSizeFlows) {
					t.Fatalf("of %d nodes, %s has %d flows, %d at full size and %d probes in all", nodes, e.Node.GetName(), flows, fullSize, len(own))
				}
			}
		}
		if slices.ContainsFunc(round.Orders, func(o Order) bool { return o.Destination.Served(o.Port) && o.Method == pb.Method_METHOD_SOCKET }) {
			t.Errorf("of %d nodes, the real service is handed extra connections", nodes)
		}
	}
}
