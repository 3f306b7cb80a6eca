package simulation

import (
	"fmt"
	"testing"

	"github.com/probemesh/probemesh/internal/base/each"
)

func TestASmallSampleFindsEachFaultOnce(t *testing.T) {
	t.Parallel()
	faults := each.Where(sixFaults, func(f Fault) bool { return f.Kind != PairBlock })
	run := Start(t, Network{Nodes: 4 * RackSize, Faults: faults}).Run("matrix", "--port=6443,10250", "--sample=1", "--sample-seed=2")
	wantSampled(t, run, faults)
}

// wantSampled requires one finding for each fault and no other, with every sampled path judged.
func wantSampled(tb testing.TB, run Run, faults []Fault) {
	tb.Helper()
	wantNamed(tb, run, faults)
	if run.Report.GetSummary().GetUnchecked() > 0 {
		tb.Errorf("want every path judged\n%s", run.Text)
	}
}

// BenchmarkSimulatedSample plants no fault on a single pair, which a sample is not meant to find.
func BenchmarkSimulatedSample(b *testing.B) {
	const mostBytes = 1 << 30
	faults := []Fault{
		{Kind: Firewall, Node: 7}, {Kind: DeadLink, Node: 413}, {Kind: RackBlock, Node: 40, Peer: 120},
		{Kind: LossySlave, Node: 90}, {Kind: BlackHole, Node: 303},
	}
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprint(nodes, "-nodes"), func(b *testing.B) {
			mesh := Start(b, Network{Nodes: nodes, Faults: faults})
			for b.Loop() {
				run := mesh.Run("matrix", TenPorts, "--sample=8", "--sample-seed=1", "--timeout=10m")
				run.Record(b)
				b.ReportMetric(float64(run.Report.GetCoverage().GetPairs()), "pairs")
				wantSampled(b, run, faults)
				mesh.Replay(run)
				if run.PeakBytes > mostBytes {
					b.Errorf("the coordinator took %d MiB, want at most %d", run.PeakBytes/mebibyte, mostBytes/mebibyte)
				}
			}
		})
	}
}
