package bench

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/lab"
)

const (
	// settling is how long gossip goes on repeating the news of a start.
	settling = 15 * time.Second
	idling   = 10 * time.Second
	mebibyte = 1 << 20
)

// BenchmarkAgent starts a whole mesh at once, leaves it idle, and has it check all pairs. Memory is
// that of the largest agent. It is one measurement, however many iterations are asked for.
func BenchmarkAgent(b *testing.B) {
	l := rack(b, size(b, "MEMBERS", mostHosts))
	binary, err := os.Stat(l.AgentPath())
	if err != nil {
		b.Fatal(err)
	}
	usage := func() (all lab.Usage) {
		for _, node := range l.Nodes() {
			one := node.Agent().Usage()
			all = lab.Usage{CPU: all.CPU + one.CPU, Resident: max(all.Resident, one.Resident), PeakResident: max(all.PeakResident, one.PeakResident)}
		}
		return all
	}

	begun := time.Now()
	l.StartAgents()
	awaitConvergence(b, l)
	converged := time.Since(begun)
	time.Sleep(settling)
	settled := usage()
	time.Sleep(idling)
	idle := usage()
	check(l, nil)
	for b.Loop() { // Without it, the benchmark would be called again for the other iterations.
	}

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(binary.Size())/1e6, "binary-MB")
	b.ReportMetric(converged.Seconds(), "converged-s")
	b.ReportMetric(settled.CPU.Seconds(), "start-CPU-s")
	b.ReportMetric(100*(idle.CPU-settled.CPU).Seconds()/idling.Seconds()/float64(len(l.Nodes())), "idle-%core")
	b.ReportMetric(float64(idle.Resident)/mebibyte, "idle-MiB")
	b.ReportMetric(float64(usage().PeakResident)/mebibyte, "run-MiB")
	lost := each.Count(l.Nodes(), func(node *lab.Host) bool { return strings.Contains(node.Agent().Log(), "lost touch") })
	b.ReportMetric(float64(lost), "false-alarms")
}

// awaitConvergence returns once each agent has listed all the others as alive.
func awaitConvergence(b *testing.B, l *lab.Lab) {
	b.Helper()
	nodes := l.Nodes()
	for i, node := range nodes {
		agent := l.DialAgent(lab.Mgmt(i + 1))
		l.Await(node.Name+" to see all the others", func() bool {
			response, _ := pb.NewAgentServiceClient(agent).ListMembers(b.Context(), new(pb.ListMembersRequest))
			return len(slices.DeleteFunc(response.GetMembers(), (*pb.Member).GetFailed)) == len(nodes)
		})
		agent.Close()
	}
}
