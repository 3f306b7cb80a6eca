package survival

import (
	"testing"

	"github.com/google/nftables/expr"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestPartitionThatHealsAfterTheSweep(t *testing.T) {
	l := lab.NewPlain(t, 3)
	ctl := l.StartMesh()
	// The partition lasts for one packet on each path, so that it covers the sweep however slow the machine.
	for peer := 1; peer <= 2; peer++ {
		for _, kind := range []lab.Match{lab.TCP(6443), lab.UDP(8472)} {
			l.Node(3).Port("eth0").ToHost().Drop(lab.From(lab.Data(peer)), kind, firstOnly)
			l.Node(3).Port("eth0").FromHost().Drop(lab.To(lab.Data(peer)), kind, firstOnly)
		}
	}

	report := startRun(ctl).Wait().WantStatus(inconclusive).Report().WantPaths(lab.Paths{Passed: 16, Unchecked: 8})
	wantUnchecked(t, report, "the network was split", func(e *pb.Endpoint) bool { return e.GetPrefix() == lab.Data(3)+"/24" })
	wantReleased(l)
	startRun(ctl).Wait().Report().WantPass()
}

func TestStrayLossesAreNoPartition(t *testing.T) {
	l := lab.NewPlain(t, 3)
	for _, kind := range []lab.Match{lab.TCP(6443), lab.UDP(8472)} {
		l.Node(3).Port("eth0").ToHost().Drop(lab.From(lab.Data(1)), kind, firstOnly)
		l.Node(3).Port("eth0").FromHost().Drop(lab.To(lab.Data(1)), kind, firstOnly)
	}
	startRun(l.StartMesh()).Wait().Report().WantPass()
}

// firstOnly matches once in a test's time.
func firstOnly(*lab.Chain) []expr.Any {
	return []expr.Any{&expr.Limit{Type: expr.LimitTypePkts, Rate: 1, Unit: expr.LimitTimeHour, Burst: 1}}
}

// Only the slow probes of the last round get through, which is also the sign of a rate limit.
func TestOutageThatEndsWithTheRunIsNoRateLimit(t *testing.T) {
	l := lab.NewPlain(t, 2)
	ctl, cable := l.StartMesh(), l.Node(2).Port("eth0").ToHost()
	cable.Accept(lab.UDP(8472), firstOnly) // the sweep's
	outage := cable.Drop(lab.UDP(8472))
	run := ctl.Start("matrix", "--port", "8472/udp", "-o", "json")
	l.Node(1).Agent().AwaitLog("probes=12\n") // the slow round
	outage.Remove()

	report := run.Wait().Report()
	report.WantErrors(lab.Finding{Code: "packet-loss"}).WantPaths(lab.Paths{Passed: 3, Failed: 1})
}
