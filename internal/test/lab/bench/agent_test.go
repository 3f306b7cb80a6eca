package bench

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/test/lab"
)

const (
	// settling is how long gossip goes on repeating the news of a start.
	settling = 10 * time.Second
	idling   = 5 * time.Second
	mebibyte = 1 << 20
)

// BenchmarkAgent starts a whole mesh at once, leaves it idle, and has it check all pairs. Memory is
// that of the largest agent.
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

	b.Run("idle", func(b *testing.B) {
		for b.Loop() {
			time.Sleep(idling)
		}
		idle := usage()
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(binary.Size())/1e6, "binary-MB")
		b.ReportMetric(converged.Seconds(), "converged-s")
		b.ReportMetric(100*(idle.CPU-settled.CPU).Seconds()/b.Elapsed().Seconds()/float64(len(l.Nodes())), "%core")
		b.ReportMetric(float64(idle.Resident)/mebibyte, "MiB")
		b.ReportMetric(float64(falseAlarms(l)), "false-alarms")
	})
	b.Run("run", func(b *testing.B) {
		// The tables are cold, and hosts that share processors take minutes over the waves that pacing makes.
		median(b, func() { l.Ctl().Report("matrix", "--port", portList, "--arp-rate", "10000").WantPass() })
		b.ReportMetric(float64(usage().PeakResident)/mebibyte, "MiB")
		b.ReportMetric(float64(falseAlarms(l)), "false-alarms")
	})
	b.Run("idle-again", func(b *testing.B) {
		for b.Loop() {
			time.Sleep(idling)
		}
		time.Sleep(settling)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(usage().Resident)/mebibyte, "MiB")
	})
}

// BenchmarkAgentAlone measures an agent that has no peers.
func BenchmarkAgentAlone(b *testing.B) {
	l := rack(b, 1)
	l.StartMesh()
	for b.Loop() {
		time.Sleep(idling)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(l.Node(1).Agent().Usage().Resident)/mebibyte, "MiB")
}

// falseAlarms counts the agents that have taken another for failed.
func falseAlarms(l *lab.Lab) int {
	return each.Count(l.Nodes(), func(node *lab.Host) bool { return strings.Contains(node.Agent().Log(), "lost touch") })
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
