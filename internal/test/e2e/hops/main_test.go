package hops

import (
	"slices"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// small has two of everything, so that half the flows between its leaves take each spine.
var small = lab.LeafSpineSpec{Leaves: 2, Spines: 2, NodesPerLeaf: 2}

func fabric(t *testing.T, spec lab.LeafSpineSpec) (*lab.Lab, *lab.LeafSpine) {
	t.Helper()
	t.Parallel()
	l := lab.New(t)
	return l, l.AddLeafSpine(spec)
}

func matrix(l *lab.Lab, f *lab.LeafSpine, port string) lab.Report {
	return l.StartMesh().Report("matrix", "--port", port, "--network", f.Network())
}

func suspectsOf(report lab.Report) (suspects []*pb.Suspect) {
	for _, f := range report.GetFindings() {
		suspects = append(suspects, f.GetSuspects()...)
	}
	return suspects
}

// wantBlamed checks that there are suspects, and that each is after one router.
func wantBlamed(t *testing.T, report lab.Report, f *lab.LeafSpine, router *lab.Host) {
	t.Helper()
	suspects := suspectsOf(report)
	elsewhere := func(s *pb.Suspect) bool { return !slices.Contains(f.AddressesOf(router), s.GetAfter()) }
	if len(suspects) == 0 || slices.ContainsFunc(suspects, elsewhere) {
		t.Fatalf("want only suspects after %s, and got %v:\n%s\n%v", router.Name, suspects, report, report.GetFlowRoutes())
	}
}

func wantNobodyBlamed(t *testing.T, report lab.Report) {
	t.Helper()
	if suspects := suspectsOf(report); len(suspects) > 0 {
		t.Errorf("want no suspect, and got %v:\n%s", suspects, report)
	}
}
