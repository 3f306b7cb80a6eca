package simulation

import (
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/report/stored"
)

// wantDroppedUnchecked requires that no path of a node that dropped out passes, and that only those
// are unchecked, for a reason that is true of each.
func wantDroppedUnchecked(tb testing.TB, run Run, ports int) (dropped int) {
	tb.Helper()
	if err := stored.Unpack(run.Report); err != nil {
		tb.Fatal(err)
	}
	byName, unpassed := each.Index(run.Report.GetNodes(), (*pb.Node).GetName), 0
	nodes := each.Map(run.Report.GetEndpoints(), func(e *pb.Endpoint) *pb.Node { return byName[e.GetNode()][0] })
	for _, verdict := range run.Report.GetVerdicts() {
		end, why, _ := strings.Cut(verdict.GetReason(), " dropped out of the run: ")
		for destination := range spans.Set(verdict.GetDestinations()).All() {
			node := nodes[verdict.GetSource()]
			if node.GetInterruption() != "" || nodes[destination].GetInterruption() != "" {
				unpassed++
			}
			if end == "the destination" {
				node = nodes[destination]
			}
			if verdict.GetVerdict() == pb.Verdict_VERDICT_UNCHECKED && (why == "" || node.GetInterruption() != why) {
				tb.Fatalf("a path from %d to %d is unchecked since %s, and %s has the interruption %q",
					verdict.GetSource(), destination, verdict.GetReason(), node.GetName(), node.GetInterruption())
			}
		}
	}
	for _, node := range nodes {
		if node.GetInterruption() != "" {
			dropped++
		}
	}
	paths := func(nodes int) int { return nodes * (nodes - 1) * ports }
	if want := paths(len(nodes)) - paths(len(nodes)-dropped); unpassed != want {
		tb.Errorf("%d paths of the nodes that dropped out did not pass, want all %d\n%s", unpassed, want, run.Text)
	}
	return dropped
}

// dropOneIn spares the nodes of sixFaults.
const dropOneIn = 4

func TestFaultsAreFoundThoughManyDropOut(t *testing.T) {
	t.Parallel()
	network := Network{Nodes: 4 * RackSize, Faults: sixFaults, DropOuts: DropOuts{OneIn: dropOneIn, At: AtTally}}
	mesh := Start(t, network)
	run := mesh.Run("matrix", TenPorts)
	if mesh.Replay(run); len(run.Report.GetDestinationSets()) == 0 {
		t.Error("the report has too few destinations to show that explain reads them as sets")
	}
	wantNamed(t, run, network.Faults)
	if dropped := wantDroppedUnchecked(t, run, 10); dropped != network.Nodes/dropOneIn {
		t.Errorf("%d nodes dropped out, want one in %d", dropped, dropOneIn)
	}
}

func TestReportGrowsWithNodesThoughManyDropOut(t *testing.T) {
	t.Parallel()
	bytesPerNode := func(nodes int) int {
		run := Start(t, Network{Nodes: nodes, DropOuts: DropOuts{OneIn: 2, At: AtSweep}}).Run("matrix", TenPorts)
		wantDroppedUnchecked(t, run, 10)
		return len(run.JSON) / nodes
	}
	if small, large := bytesPerNode(RackSize*2), bytesPerNode(RackSize*4); large > small*11/10 {
		t.Errorf("twice the nodes take %d bytes each, up from %d", large, small)
	}
}

func BenchmarkSimulatedDropOuts(b *testing.B) {
	for _, c := range []struct {
		name     string
		dropOuts DropOuts
		timeout  string
	}{
		{"before-the-sweep", DropOuts{OneIn: dropOneIn, At: AtSweep}, "10m"},
		{"in-the-sweep", DropOuts{OneIn: dropOneIn, At: AtTally}, "10m"},
		{"after-the-sweep", DropOuts{OneIn: dropOneIn, At: AtTrace}, "10m"},
		{"timeout", DropOuts{OneIn: dropOneIn, At: AtTally, Stall: true}, "1m"},
	} {
		b.Run(c.name, func(b *testing.B) {
			mesh := Start(b, Network{Nodes: 1000, Faults: sixFaults, DropOuts: c.dropOuts})
			for b.Loop() {
				run := mesh.Run("matrix", TenPorts, "--timeout="+c.timeout)
				recordWithinBounds(b, mesh, run)
				if !c.dropOuts.Stall {
					wantNamed(b, run, sixFaults)
				}
				if dropped := wantDroppedUnchecked(b, run, 10); dropped < 1000/dropOneIn {
					b.Errorf("only %d nodes dropped out", dropped)
				}
			}
		})
	}
}
