package replay

import (
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// drawIndex picks evenly, where rapid favours the first few, and otherwise for each test of one seed.
func drawIndex(t *rapid.T, label string, count int) int {
	return rand.New(rand.NewPCG(rapid.Uint64().Draw(t, label), uint64(crc32.ChecksumIEEE([]byte(t.Name()))))).IntN(count)
}

// drawEvidence returns a copy of a recording, after a few mutations of any kind.
func drawEvidence(t *rapid.T, from []recording) *pb.Report {
	r := from[drawIndex(t, "recording", len(from))]
	t.Logf("the recording is %s", r)
	report, all := proto.CloneOf(r.report), everyMutation()
	for range rapid.IntRange(0, 3).Draw(t, "mutations") {
		all[drawKey(t, "mutation", all)](t, report)
	}
	return report
}

func everyMutation() map[string]mutation {
	all := maps.Clone(faults)
	maps.Copy(all, omissions)
	return all
}

func withPaths(t *testing.T) []recording {
	t.Helper()
	return each.Where(recordings(t), func(r recording) bool { return len(r.report.GetRows()) > 0 })
}

// suitedTo returns the recordings that a mutation can change, but for the few large ones, which would take most of the time.
func suitedTo(t *testing.T, mutation string) []recording {
	t.Helper()
	needsProofs := mutation == "remove a proof" || mutation == "lose the size"
	return each.Where(withPaths(t), func(r recording) bool { return proto.Size(r.report) < 32<<10 && (hasProofs(r.report) || !needsProofs) })
}

func TestNoMutationMakesAFalsePass(t *testing.T) {
	for name, mutate := range everyMutation() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			from := suitedTo(t, name)
			rapid.Check(t, func(t *rapid.T) {
				mutated := drawEvidence(t, from)
				mutate(t, mutated)
				holdEveryProperty(t, mutated)
			})
		})
	}
}

func TestEveryRecordingHoldsTheProperties(t *testing.T) {
	for _, r := range withPaths(t) {
		t.Run(r.String(), func(t *testing.T) {
			t.Parallel()
			holdEveryProperty(t, r.report)
		})
	}
}

func TestAddingAFaultNeverMakesAPass(t *testing.T) {
	for name, addFault := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			from := suitedTo(t, name)
			rapid.Check(t, func(t *rapid.T) {
				report := drawEvidence(t, from)
				before := concluded(t, report)
				addFault(t, report)
				after := concluded(t, report)
				if improves(before, after) {
					t.Fatalf("before the fault: %s\nwith it: %s", conclusionsOf(before), conclusionsOf(after))
				}
			})
		})
	}
}

// improves allows FAIL to become INCONCLUSIVE for one reason: the new fault is waived, and masks the old.
func improves(before, after *pb.Report) bool {
	was := before.GetSummary().GetResult()
	switch after.GetSummary().GetResult() {
	case pb.Result_RESULT_PASS:
		return was != pb.Result_RESULT_PASS
	case pb.Result_RESULT_INCONCLUSIVE:
		waived := slices.ContainsFunc(after.GetFindings(), func(f *pb.Finding) bool { return f.GetWaived() != "" })
		masked := slices.ContainsFunc(after.GetVerdicts(), func(v *pb.PathVerdict) bool { return strings.Contains(v.GetReason(), "could hide behind") })
		return was == pb.Result_RESULT_FAIL && (!waived || !masked)
	default:
		return false
	}
}

func TestPairThatCarriesNoFullSizePacketDoesNotPass(t *testing.T) {
	t.Parallel()
	from := suitedTo(t, "lose the size")
	rapid.Check(t, func(t *rapid.T) {
		report := drawEvidence(t, from)
		ev := load(t, report)
		path, found := drawPath(t, ev, func(path evidence.Path) bool {
			return hasSizeProof(path) && !slices.ContainsFunc(ev.Between(path.Pair()), func(other evidence.Path) bool {
				return slices.ContainsFunc(ev.On(other), (*evidence.Probe).Padded)
			})
		})
		if !found {
			return
		}
		loseSizeOn(t, report, path)
		if after := concluded(t, report); verdictsOf(t, after)[idOf(path)] == nil {
			t.Fatalf("%s passes\n%s", path, conclusionsOf(after))
		}
	})
}
