package replay

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

func recorded(t *testing.T, name string) *pb.Report {
	t.Helper()
	all := recordings(t)
	i := slices.IndexFunc(all, func(r recording) bool { return r.String() == name })
	if i < 0 {
		t.Fatalf("there is no recording %s", name)
	}
	return proto.CloneOf(all[i].report)
}

func pathBetween(t *testing.T, report *pb.Report, source, destination string) evidence.Path {
	t.Helper()
	for path := range load(t, report).Paths() {
		if path.Source.Node.GetName() == source && path.Destination.Node.GetName() == destination {
			return path
		}
	}
	t.Fatalf("there is no path from %s to %s", source, destination)
	return evidence.Path{}
}

// No rule explains these losses, and each recording has something that could hide them.
func TestPathThatStopsWorkingDoesNotPass(t *testing.T) {
	for name, c := range map[string]struct{ recording, source, destination, waived string }{
		"among many probes":       {"lossy-trunk-is-one-cause-broken", "n4", "n3", ""},
		"beside a rate limit":     {"black-hole-beside-a-rate-limit-sound", "n3", "n2", ""},
		"beside a waived standby": {"bond-standby-4", "n2", "n1", "bond-slave-loss"},
	} {
		t.Run(name, func(t *testing.T) {
			for lost, wantPass := range map[int]bool{1: true, manyLosses: false} {
				report := recorded(t, c.recording)
				if c.waived != "" {
					waive(report, &pb.Waiver{Code: c.waived, Reason: "it is known"})
				}
				path := pathBetween(t, report, c.source, c.destination)
				trace := deliveredTrace(report, path, pb.Purpose_PURPOSE_FLOW, lost)
				requestLosses["wrong MAC"](trace)
				report.Traces = append(report.Traces, trace)

				after := concluded(t, report)
				if passes := verdictsOf(t, after)[idOf(path)] == nil; passes != wantPass {
					t.Errorf("having lost its last %d probes, %s passes: %t\n%s", lost, path, passes, conclusionsOf(after))
				}
			}
		})
	}
}

func TestWaivedLossOfAnAddressHidesNoOtherFault(t *testing.T) {
	report := recorded(t, "kinds-of-partial-loss-flows-in-the-network")
	waive(report, &pb.Waiver{Code: "address-missing", Reason: "it is known"})
	for _, source := range []string{"n1", "n3", "n4"} {
		for path := range load(t, report).Paths() {
			if path.Source.Node.GetName() == source && path.Destination.Node.GetName() == "n2" {
				trace := deliveredTrace(report, path, pb.Purpose_PURPOSE_FLOW, 1)
				requestLosses["source address"](trace)
				report.Traces = append(report.Traces, trace)
			}
		}
	}
	if after := concluded(t, report); after.GetSummary().GetResult() == pb.Result_RESULT_PASS {
		t.Errorf("the run passes:\n%s", conclusionsOf(after))
	}
}
