package diagnose

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestAWaiverNamesASpokenPortEitherWay(t *testing.T) {
	for waived, want := range map[string]string{"10250/tls": "known", "10250/tcp": "known", "10250/udp": ""} {
		report, err := fixture.Run(fixture.Flat(2), &pb.Request{Spec: &pb.Spec{
			Rules:   []*pb.Rule{{From: []string{"all"}, To: []string{"all"}, Ports: []string{"10250/tls"}}},
			Waivers: []*pb.Waiver{{Code: string(finding.NetworkBlock), Ports: []string{waived}, Reason: "known"}},
		}})
		if err != nil {
			t.Fatal(err)
		}
		fixture.LoseOnWire(report, 0, 1, 0)
		if found := concluded(t, report).GetFindings(); len(found) != 1 || found[0].GetWaived() != want {
			t.Errorf("a waiver of %s: got %v", waived, found)
		}
	}
}

// waivedWith returns the finding on 6443/tcp lost from some nodes to n1, under some waivers.
func waivedWith(t *testing.T, started time.Time, sources []int, waivers ...*pb.Waiver) *pb.Finding {
	t.Helper()
	for _, waiver := range waivers {
		waiver.Code, waiver.Reason, waiver.Origin = string(finding.NetworkBlock), "known", "spec.yaml:4"
	}
	report, err := fixture.Run(fixture.Flat(4), &pb.Request{Spec: &pb.Spec{
		Rules: []*pb.Rule{{From: []string{"all"}, To: []string{"all"}, Ports: []string{"6443/tcp"}}}, Waivers: waivers,
	}})
	if err != nil {
		t.Fatal(err)
	}
	report.Started = timestamppb.New(started)
	for _, source := range sources {
		fixture.LoseOnWire(report, source, 0, 0)
	}
	found := concluded(t, report).GetFindings()
	if len(found) != 1 {
		t.Fatalf("got %v", found)
	}
	return found[0]
}

func TestAWaiverHoldsForItsPeersAlone(t *testing.T) {
	for name, c := range map[string]struct {
		sources []int
		node    string
		peers   []string
		waived  bool
	}{
		"the pair":        {[]int{1}, "n2", []string{"n1"}, true},
		"another peer":    {[]int{1}, "n2", []string{"n3"}, false},
		"another node":    {[]int{1}, "n3", []string{"n1"}, false},
		"a further peer":  {[]int{1, 2, 3}, "n1", []string{"n2", "n3"}, false},
		"all the peers":   {[]int{1, 2, 3}, "n1", []string{"n2", "n3", "n4"}, true},
		"with any node":   {[]int{1}, "", []string{"n1"}, true},
		"an unknown name": {[]int{1}, "", []string{"n9"}, false},
	} {
		if f := waivedWith(t, time.Time{}, c.sources, &pb.Waiver{Node: c.node, Peers: c.peers}); (f.GetWaived() != "") != c.waived {
			t.Errorf("%s: got %v", name, f)
		}
	}
}

func TestAWaiverExpiresByTheRunsOwnTime(t *testing.T) {
	const expired = "Its waiver at spec.yaml:4 expired on 2020-05-31: known"
	lastSecond := time.Date(2020, 5, 31, 23, 59, 59, 0, time.UTC)
	for name, c := range map[string]struct {
		started time.Time
		expires []string
		waived  bool
	}{
		"on its last day": {lastSecond, []string{"2020-05-31"}, true},
		"after it":        {lastSecond.Add(time.Second), []string{"2020-05-31"}, false},
		"renewed below":   {lastSecond.Add(time.Second), []string{"2020-05-31", "2020-06-30"}, true},
		"renewed above":   {lastSecond.Add(time.Second), []string{"2020-06-30", "2020-05-31"}, true},
	} {
		f := waivedWith(t, c.started, []int{1}, each.Map(c.expires, func(day string) *pb.Waiver { return &pb.Waiver{Expires: day} })...)
		if (f.GetSeverity() == pb.Severity_SEVERITY_WARNING) != c.waived || slices.Contains(f.GetEvidence(), expired) == c.waived {
			t.Errorf("%s: got %v", name, f)
		}
	}
}
