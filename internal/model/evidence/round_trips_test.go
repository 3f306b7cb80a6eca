package evidence_test

import (
	"maps"
	"testing"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestThinnedRoundTripsGrowWithNodes(t *testing.T) {
	const nodes, slowNode, quietNode = 600, 7, 599
	report := fixture.Report(fixture.Flat(2), "80")
	report.Rows = nil
	for len(report.GetEndpoints()) < nodes {
		report.Endpoints = append(report.Endpoints, report.GetEndpoints()[0])
	}
	for source := range uint32(nodes) {
		row := &pb.Row{Source: source}
		for destination := range uint32(nodes) {
			micros := 100 + (source+destination)%50
			switch {
			case source == destination:
				continue
			case destination == slowNode:
				micros = uint32(2 * evidence.DefaultLatency / time.Microsecond)
				(*spans.Set)(&row.Slow).Add(destination)
			case source == quietNode, destination == quietNode && source != 300:
				micros = 0
			}
			(*spans.Set)(&row.Destinations).Add(destination)
			row.RoundTrips = append(row.RoundTrips, evidence.PackRoundTrip(micros))
		}
		report.Rows = append(report.Rows, row)
	}
	ev, err := evidence.Record(report)
	if err != nil {
		t.Fatal(err)
	}
	all := maps.Collect(ev.RoundTrips())
	ev.ThinRoundTrips()
	kept := maps.Collect(ev.RoundTrips())

	if len(kept) > 24*nodes {
		t.Errorf("kept %d of %d round trips, want at most 24 a node", len(kept), len(all))
	}
	for pair, took := range kept {
		if took != all[pair] {
			t.Fatalf("%d to %d took %v, and now %v", pair.From.Position, pair.To.Position, all[pair], took)
		}
	}
	for pair := range ev.SlowPairs() {
		if kept[pair] == 0 {
			t.Fatalf("the slow pair from %d was dropped", pair.From.Position)
		}
	}
	if kept[evidence.Pair{From: ev.Endpoints[300], To: ev.Endpoints[quietNode]}] == 0 {
		t.Error("the only pair that shows a node to be quick was dropped")
	}
}
