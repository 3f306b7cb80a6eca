package simulation

import (
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// sixFaults need four racks.
var sixFaults = []Fault{
	{Kind: Firewall, Node: 7}, {Kind: DeadLink, Node: 13}, {Kind: PairBlock, Node: 21, Peer: 95},
	{Kind: RackBlock, Node: 40, Peer: 120}, {Kind: LossySlave, Node: 90}, {Kind: BlackHole, Node: 103},
}

// finding returns the code and the node by which a report must name the fault.
func (f Fault) finding() string {
	code := map[Kind]finding.Code{
		Firewall: finding.FirewallBlock, DeadLink: finding.LinkLoss, PairBlock: finding.NetworkBlock, RackBlock: finding.NetworkBlock,
		RackCut: finding.Partition, LossySlave: finding.BondSlaveLoss, LossyLink: finding.PacketLoss, BlackHole: finding.MTUBlackhole,
	}[f.Kind]
	if f.Kind == RackBlock || f.Kind == RackCut {
		return string(code) + " "
	}
	return string(code) + " " + Name(f.Node)
}

// wantNamed requires one finding for each fault and no other.
func wantNamed(tb testing.TB, run Run, faults []Fault) {
	tb.Helper()
	got := each.Map(run.Report.GetFindings(), func(f *pb.Finding) string { return f.GetCode() + " " + f.GetNode() })
	want := each.Map(faults, Fault.finding)
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		tb.Errorf("found %q, want %q\n%s", got, want, run.Text)
	}
}

// wantFound requires the faults to be named, with every path judged.
func wantFound(tb testing.TB, run Run, network Network, ports int) {
	tb.Helper()
	wantNamed(tb, run, network.Faults)
	summary, paths := run.Report.GetSummary(), network.Nodes*(network.Nodes-1)*ports
	if int(summary.GetPassed()+summary.GetFailed()) != paths {
		tb.Errorf("want %d paths judged\n%s", paths, run.Text)
	}
	if lines := strings.Count(run.Text, "\n"); lines > 60+15*len(network.Faults) {
		tb.Errorf("the text has %d lines\n%s", lines, run.Text)
	}
}

func TestPlantedFaultsAreFound(t *testing.T) {
	t.Parallel()
	network := Network{Nodes: 3*RackSize + 4, Faults: sixFaults}
	mesh := Start(t, network)
	run := mesh.Run("matrix", "--port=6443,10250")
	wantFound(t, run, network, 2)
	if mesh.Replay(run); len(run.Report.GetTraceBlocks()) == 0 {
		t.Error("the report has too few traces to show that explain reads them in blocks")
	}
	if version := run.Report.GetNodes()[0].GetHost().GetVersion(); version != Version {
		t.Errorf("the agents pass for the release %q", version)
	}
}

func TestReportGrowsWithNodes(t *testing.T) {
	t.Parallel()
	bytesPerNode := func(nodes int) int {
		network := Network{Nodes: nodes}
		run := Start(t, network).Run("matrix", TenPorts)
		wantFound(t, run, network, 10)
		return len(run.JSON) / nodes
	}
	if small, large := bytesPerNode(RackSize*2), bytesPerNode(RackSize*4); large > small*11/10 {
		t.Errorf("twice the nodes take %d bytes each, up from %d", large, small)
	}
}

func BenchmarkSimulatedThousandNodes(b *testing.B) {
	for _, c := range []struct {
		name   string
		faults []Fault
	}{
		{"sound", nil},
		{"six-faults", sixFaults},
		{"lossy-link", []Fault{{Kind: LossyLink, Node: 501}}},
		{"rack-cut", []Fault{{Kind: RackCut, Node: 500}}},
	} {
		b.Run(c.name, func(b *testing.B) {
			network := Network{Nodes: 1000, Faults: c.faults}
			mesh := Start(b, network)
			for b.Loop() {
				run := mesh.Run("matrix", TenPorts)
				wantFound(b, run, network, 10)
				recordWithinBounds(b, mesh, run)
			}
		})
	}
}

// recordWithinBounds records the cost of a run of a thousand nodes, and of its replay.
func recordWithinBounds(b *testing.B, mesh *Mesh, run Run) {
	b.Helper()
	const mostMemory, largestReport = 400 * mebibyte, 15 * mebibyte
	run.Record(b)
	if run.PeakBytes > mostMemory || len(run.JSON) > largestReport {
		b.Errorf("the coordinator took %d MiB and saved %d, want at most %d and %d",
			run.PeakBytes/mebibyte, len(run.JSON)/mebibyte, mostMemory/mebibyte, largestReport/mebibyte)
	}
	replay := mesh.Replay(run)
	b.ReportMetric(replay.CPU.Seconds(), "explain-cpu-s")
	b.ReportMetric(float64(replay.PeakBytes)/mebibyte, "explain-MiB")
}
