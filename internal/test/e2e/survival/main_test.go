package survival

import (
	"flag"
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for timeouts, so more of them fit than there are processors.
	if err := flag.Set("test.parallel", "10"); err != nil {
		panic(err)
	}
	lab.Main(m)
}

const (
	badUsage     = command.StatusUsage
	inconclusive = command.StatusInconclusive

	ports = "6443/tcp,8472/udp"
)

// block plants a fault on one path, from n1 to n2. A run waits for it in the sweep and again in the
// trace, which gives a test the time to strike.
func block(l *lab.Lab) lab.Finding {
	l.Node(2).Firewall(lab.Input).Drop(lab.From(lab.Data(1)), lab.TCP(6443))
	return lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Ingress, Port: "6443/tcp"}
}

func startRun(ctl lab.Ctl, flags ...string) *lab.Process {
	return ctl.Start("matrix", slices.Concat([]string{"--port", ports, "-o", "json"}, flags)...)
}

func startServer(l *lab.Lab) (*lab.Process, lab.Ctl) {
	const number = 250
	host := l.NewHost("server")
	host.Plug("mgmt0", l.Mgmt, lab.Mgmt(number)+"/24")
	return host.StartServer(), l.Operator.Ctl("--server", lab.Mgmt(number))
}

func holdsNothing(node *lab.Host) bool {
	return !node.Listening("tcp", 6443) && !node.Listening("udp", 8472) && node.RawSockets() == 0
}

// wantReleased waits until no stand-in or witness is left.
func wantReleased(l *lab.Lab) {
	for _, node := range l.Nodes() {
		l.Await(node.Name+" to let go", func() bool { return holdsNothing(node) })
	}
}

// wantUnchecked checks that every unchecked path has an end that affected accepts, and gives the reason.
func wantUnchecked(t *testing.T, report lab.Report, reason string, affected func(*pb.Endpoint) bool) {
	t.Helper()
	ends := report.GetEndpoints()
	for _, verdict := range report.GetVerdicts() {
		for destination := range spans.Set(verdict.GetDestinations()).All() {
			from, to := ends[verdict.GetSource()], ends[destination]
			if verdict.GetVerdict() == pb.Verdict_VERDICT_UNCHECKED && (!affected(from) && !affected(to) || !strings.Contains(verdict.GetReason(), reason)) {
				t.Fatalf("%s to %s is unchecked because %q, want only the affected paths and %q", from.GetPrefix(), to.GetPrefix(), verdict.GetReason(), reason)
			}
		}
	}
}

func on(node string) func(*pb.Endpoint) bool {
	return func(e *pb.Endpoint) bool { return e.GetNode() == node }
}

func anywhere(*pb.Endpoint) bool { return true }
