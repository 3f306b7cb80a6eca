package simulation

import (
	"testing"
	"time"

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
	const mostBytes, longest = 2 << 30, time.Minute
	faults := []Fault{
		{Kind: Firewall, Node: 7}, {Kind: DeadLink, Node: 1013}, {Kind: RackBlock, Node: 2040, Peer: 4120},
		{Kind: LossySlave, Node: 3090}, {Kind: BlackHole, Node: 4503},
	}
	mesh := Start(b, Network{Nodes: 5000, Faults: faults})
	for b.Loop() {
		run := mesh.Run("matrix", TenPorts, "--sample=8", "--sample-seed=1")
		run.Record(b)
		b.ReportMetric(float64(run.Report.GetCoverage().GetPairs()), "pairs")
		wantSampled(b, run, faults)
		mesh.Replay(run)
		if run.PeakBytes > mostBytes || run.Wall > longest {
			b.Errorf("the coordinator took %d MiB and %s, want at most %d and %s", run.PeakBytes>>20, run.Wall, mostBytes>>20, longest)
		}
	}
}
