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
