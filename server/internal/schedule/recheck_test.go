package schedule

import (
	"fmt"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// judged is the report of a run on twenty nodes, named from n00, with the paths that did not pass.
func judged(verdicts ...*pb.PathVerdict) *pb.Report {
	report := &pb.Report{Verdicts: verdicts}
	for i := range 20 {
		name := fmt.Sprintf("n%02d", i)
		report.Nodes, report.Endpoints = append(report.Nodes, &pb.Node{Name: name}), append(report.Endpoints, &pb.Endpoint{Node: name})
	}
	return report
}

func failed(finding, source, first, last uint32) *pb.PathVerdict {
	return &pb.PathVerdict{Source: source, Destinations: []uint32{first, last}, Verdict: pb.Verdict_VERDICT_FAILED, Finding: &finding}
}

func spelled(pairs []*pb.Pair) []string {
	return each.Map(pairs, func(p *pb.Pair) string { return p.GetSource() + "-" + p.GetDestination() })
}

func TestAPairIsRecheckedUntilItHasPassed(t *testing.T) {
	pairs := toRecheck(nil, judged(failed(0, 2, 1, 1), failed(0, 1, 2, 2)))
	want(t, "failed both ways", spelled(pairs), "n01-n02")

	unchecked := &pb.PathVerdict{Source: 1, Destinations: []uint32{2, 5}, Verdict: pb.Verdict_VERDICT_UNCHECKED}
	want(t, "unchecked", spelled(toRecheck(pairs, judged(unchecked))), "n01-n02")
	absent := judged()
	absent.Endpoints = absent.Endpoints[2:]
	want(t, "a node is absent", spelled(toRecheck(pairs, absent)), "n01-n02")
	absent.Nodes, absent.Endpoints = absent.Nodes[3:], absent.Endpoints[1:]
	want(t, "both have left", spelled(toRecheck(pairs, absent)))
	want(t, "passed", spelled(toRecheck(pairs, judged())))
}

func TestADeadHostNeitherGrowsTheSampleNorDisplacesAnotherFault(t *testing.T) {
	first := toRecheck(nil, judged(failed(0, 0, 10, 19)))
	if len(first) != mostRechecked {
		t.Fatalf("got %q, want %d pairs", spelled(first), mostRechecked)
	}
	second := toRecheck(first, judged(failed(0, 0, 1, 19), failed(1, 0, 3, 3)))
	want(t, "pairs", spelled(second), append(spelled(first), "n00-n03")...)
}

func TestAPairWhosePodsFailedIsRechecked(t *testing.T) {
	withPods := func(verdict pb.Verdict) *pb.Report {
		report := judged()
		report.Pods = &pb.PodNetwork{Ends: []*pb.PodEnd{{Node: "n04"}, {Node: "n04"}, {Node: "n07"}}}
		report.PodVerdicts = []*pb.PodVerdict{{Source: 0, Destinations: []uint32{1, 2}, Verdict: verdict}}
		return report
	}
	pairs := toRecheck(nil, withPods(pb.Verdict_VERDICT_FAILED))
	want(t, "failed", spelled(pairs), "n04-n07")
	want(t, "unchecked", spelled(toRecheck(pairs, withPods(pb.Verdict_VERDICT_UNCHECKED))), "n04-n07")
	want(t, "passed", spelled(toRecheck(pairs, withPods(pb.Verdict_VERDICT_PASSED))))
}
