package check_test

import (
	"slices"
	"testing"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/ration"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

// firstRound plans for a sound network in which a real service on n1 holds the one port.
func firstRound(t *testing.T, nodes int) (*evidence.Evidence, check.Round) {
	t.Helper()
	report := fixture.Report(fixture.Flat(nodes), "6443")
	report.Sizes = nil // The sweep has sized no pair.
	ev, err := evidence.Load(report)
	if err != nil {
		t.Fatal(err)
	}
	ev.Nodes[0].Ports = []*pb.PortState{{Port: port.TCP(6443).Proto(), Listeners: []string{"0.0.0.0"}}}
	round, _ := check.NewPlanner(ev, diagnose.Checks, ration.NewLedger(), time.Second).Next(time.Time{})
	return ev, round
}

func TestFirstRoundKeepsToEachAddressesBudget(t *testing.T) {
	for _, nodes := range []int{2, 5, 30, 200} {
		ev, round := firstRound(t, nodes)
		bySide := map[check.Side][]check.Order{}
		for _, order := range round.Orders {
			for _, side := range check.SidesOf(order.Path) {
				bySide[side] = append(bySide[side], order)
			}
		}
		for _, e := range ev.Endpoints {
			for _, inbound := range []bool{false, true} {
				own := bySide[check.Side{Endpoint: e, Inbound: inbound}]
				flows := nodes - 1 + each.Count(own, func(o check.Order) bool { return o.Purpose == pb.Purpose_PURPOSE_FLOW })
				fullSize := each.Count(own, func(o check.Order) bool { return o.Size == 1500 })
				if flows < check.Flows || fullSize < check.FullSizeFlows || len(own) > 2*(check.Flows+check.FullSizeFlows) {
					t.Fatalf("of %d nodes, %s has %d flows, %d at full size and %d probes in all", nodes, e.Node.GetName(), flows, fullSize, len(own))
				}
			}
		}
		if slices.ContainsFunc(round.Orders, func(o check.Order) bool { return o.Destination.Served(o.Port) && o.Method == pb.Method_METHOD_SOCKET }) {
			t.Errorf("of %d nodes, the real service is handed extra connections", nodes)
		}
	}
}

func TestFirstRoundSendsEveryPairAFullSizePacket(t *testing.T) {
	for _, nodes := range []int{2, 30, 200} {
		ev, round := firstRound(t, nodes)
		fullSize := each.Where(append(round.Orders, each.Map(round.Routine, check.RoutineOrder)...), func(o check.Order) bool { return o.Size == 1500 })
		sent, routine := map[evidence.Pair]int{}, map[evidence.Pair]bool{}
		for _, order := range fullSize {
			sent[order.Pair()]++
			routine[order.Pair()] = routine[order.Pair()] || order.Routine
		}
		for pair := range ev.Pairs() {
			if sent[pair] == 0 || routine[pair] && sent[pair] > 1 {
				t.Fatalf("of %d nodes, %s sends %s %d full-size packets; routine: %t", nodes, pair.From.Addr(), pair.To.Addr(), sent[pair], routine[pair])
			}
		}
	}
}

func TestFirstRoundRepeatsOnlyWhatTheSweepHasNotSized(t *testing.T) {
	report := fixture.Report(fixture.Flat(30), "6443")
	report.Sizes = slices.DeleteFunc(report.Sizes, func(proof *pb.SizeProof) bool { return proof.GetSource() == 0 })
	ev, err := evidence.Load(report)
	if err != nil {
		t.Fatal(err)
	}
	lost := evidence.Flow{Path: evidence.Pair{From: ev.Endpoints[0], To: ev.Endpoints[1]}.On(port.TCP(6443)), SourcePort: 40000}
	planner := check.NewPlanner(ev, diagnose.Checks, ration.NewLedger(), time.Second)
	planner.Unsized = []evidence.Flow{lost}
	round, _ := planner.Next(time.Time{})
	if !slices.Contains(round.Routine, lost) {
		t.Errorf("the flow that lost its packet is not among %v", round.Routine)
	}
	if others := each.Count(round.Routine, func(flow evidence.Flow) bool { return flow.Source != lost.Source }); others > 0 {
		t.Errorf("%d pairs that are sized get another packet", others)
	}
}
