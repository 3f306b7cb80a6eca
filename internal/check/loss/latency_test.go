package loss_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func findingsOf(t *testing.T, report *pb.Report) []*pb.Finding {
	t.Helper()
	if err := diagnose.Conclude(report); err != nil {
		t.Fatal(err)
	}
	return report.GetFindings()
}

func TestSlowPairsAreGroupedByWhatTheyShare(t *testing.T) {
	// The digits are the nodes on each side.
	for sides, want := range map[string][]string{
		"1 2":         {"between n1 and n2"},
		"3 1245":      {"to and from n3 eth0"},
		"12 345":      {"between n1 and n2 on one side and n3, n4 and n5 on the other"},
		"12 12345":    {"to and from n1 eth0", "to and from n2 eth0"},
		"123 123":     {"among n1, n2 and n3"},
		"12345 12345": {"across 10.20.0.0/16"},
	} {
		near, far, _ := strings.Cut(sides, " ")
		report := fixture.Report(fixture.Flat(5), "80")
		for _, row := range report.GetRows() {
			for to := range spans.Set(row.GetDestinations()).All() {
				a, b, micros := rune('1'+row.GetSource()), rune('1'+to), uint32(300)
				if strings.ContainsRune(near, a) && strings.ContainsRune(far, b) || strings.ContainsRune(near, b) && strings.ContainsRune(far, a) {
					(*spans.Set)(&row.Slow).Add(to)
					micros = 1 << 18
				}
				row.RoundTrips = append(row.RoundTrips, evidence.PackRoundTrip(micros))
			}
		}
		want = each.Map(want, func(where string) string { return "round trips " + where + " take 262 ms, and the limit is 100 ms" })
		if diff := cmp.Diff(want, each.Map(findingsOf(t, report), (*pb.Finding).GetMessage)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", sides, diff)
		}
	}
}

func TestAProfilesLatencyLimitBindsItsOwnPairs(t *testing.T) {
	for slow, want := range map[uint32]pb.Severity{1: pb.Severity_SEVERITY_ERROR, 2: pb.Severity_SEVERITY_WARNING} {
		report, err := fixture.Run(fixture.Flat(3), &pb.Request{Spec: &pb.Spec{
			Limits: &pb.Limits{Latency: durationpb.New(100 * time.Millisecond), LatencyOrigin: "profile etcd"},
			Rules: []*pb.Rule{
				{From: []string{"n1"}, To: []string{"n2"}, Ports: []string{"2380"}, Origin: "profile etcd", FromProfile: true},
				{From: []string{"all"}, To: []string{"all"}, Ports: []string{"10250"}},
			},
		}})
		if err != nil {
			t.Fatal(err)
		}
		for _, row := range report.GetRows() {
			row.RoundTrips = nil
			for to := range spans.Set(row.GetDestinations()).All() {
				micros := uint32(300)
				if row.GetSource() == 0 && to == slow {
					(*spans.Set)(&row.Slow).Add(to)
					micros = 1 << 18
				}
				row.RoundTrips = append(row.RoundTrips, evidence.PackRoundTrip(micros))
			}
		}
		if got := findingsOf(t, report); len(got) != 1 || got[0].GetSeverity() != want {
			t.Errorf("slow to n%d: got %v, want one of %v", slow+1, got, want)
		}
	}
}
