package simulation

import (
	"slices"
	"testing"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
)

// BenchmarkSimulatedSample plants no fault on a single pair, which a sample is not meant to find.
func BenchmarkSimulatedSample(b *testing.B) {
	const mostBytes, longest = 2 << 30, time.Minute
	mesh := Start(b, Network{Nodes: 5000, Faults: []Fault{
		{Kind: Firewall, Node: 7}, {Kind: DeadLink, Node: 1013}, {Kind: RackBlock, Node: 2040, Peer: 4120},
		{Kind: LossySlave, Node: 3090}, {Kind: BlackHole, Node: 4503},
	}})
	want := []string{"bond-slave-loss sim3090", "firewall-block sim0007", "link-loss sim1013", "mtu-blackhole sim4503", "network-block "}
	for b.Loop() {
		run := mesh.Run("matrix", TenPorts, "--sample=8", "--sample-seed=1")
		run.Record(b)
		b.ReportMetric(float64(run.Report.GetCoverage().GetPairs()), "pairs")
		got := each.Map(run.Report.GetFindings(), func(f *pb.Finding) string { return f.GetCode() + " " + f.GetNode() })
		if slices.Sort(got); !slices.Equal(got, want) || run.Report.GetSummary().GetUnchecked() > 0 {
			b.Errorf("found %q, want %q and every path judged\n%s", got, want, run.Text)
		}
		if run.PeakBytes > mostBytes || run.Wall > longest {
			b.Errorf("the coordinator took %d MiB and %s, want at most %d and %s", run.PeakBytes>>20, run.Wall, mostBytes>>20, longest)
		}
	}
}
