package schedule

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
)

// mostRechecked is how many pairs of one node are kept for one finding. A dead host fails with every
// peer that it is given, and the sample would otherwise grow until it had them all.
const mostRechecked = 8

// couple is the names of two nodes, in no direction.
type couple [2]string

func coupleOf(a, b string) couple { return couple{min(a, b), max(a, b)} }

// failure is a pair that failed, and the position of its cause among the findings.
type failure struct {
	pair    couple
	finding int
}

// untried stands for the cause of a pair that failed in an earlier run, and was not judged in this one.
const untried = -1

// toRecheck returns the pairs that the next sample must have, so that it cannot pass by missing a fault
// that is known: those that failed in a run, and those of its own rechecks that it could not judge.
func toRecheck(rechecked []*pb.Pair, report *pb.Report) (pairs []*pb.Pair) {
	earlier := each.Map(rechecked, func(p *pb.Pair) couple { return coupleOf(p.GetSource(), p.GetDestination()) })
	failures, unchecked := outcomes(report)
	// The earlier ones come first, so that a finding keeps its pairs from run to run.
	isEarlier := each.Set(earlier)
	again := each.Where(failures, func(f failure) bool { return isEarlier[f.pair] })
	listed := each.Set(each.Map(report.GetNodes(), (*pb.Node).GetName))
	probed := each.Set(each.Map(report.GetEndpoints(), (*pb.Endpoint).GetNode))
	var waiting []failure
	for _, pair := range earlier {
		judged := probed[pair[0]] && probed[pair[1]] && !unchecked[pair]
		if !judged && (listed[pair[0]] || listed[pair[1]]) {
			waiting = append(waiting, failure{pair, untried})
		}
	}

	type end struct {
		node    string
		finding int
	}
	kept, counts := map[couple]bool{}, map[end]int{}
	for _, f := range each.Unique(slices.Concat(again, failures, waiting)) {
		one, other := end{f.pair[0], f.finding}, end{f.pair[1], f.finding}
		if counts[one] == mostRechecked || counts[other] == mostRechecked {
			continue
		}
		counts[one]++
		counts[other]++
		if !kept[f.pair] {
			kept[f.pair] = true
			pairs = append(pairs, &pb.Pair{Source: f.pair[0], Destination: f.pair[1]})
		}
	}
	return pairs
}

// outcomes returns the pairs of nodes that have a path which did not pass, between them or their pods.
func outcomes(report *pb.Report) (failures []failure, unchecked map[couple]bool) {
	unchecked = map[couple]bool{}
	note := func(source, destination string, verdict pb.Verdict, finding uint32) {
		switch pair := coupleOf(source, destination); {
		case source == destination: // Every sample has a node's paths to its own pods.
		case verdict == pb.Verdict_VERDICT_UNCHECKED:
			unchecked[pair] = true
		case verdict == pb.Verdict_VERDICT_FAILED || verdict == pb.Verdict_VERDICT_PARTIAL:
			failures = append(failures, failure{pair, int(finding)})
		}
	}
	endpoints, ends := report.GetEndpoints(), report.GetPods().GetEnds()
	for _, v := range report.GetVerdicts() {
		for destination := range spans.Set(v.GetDestinations()).All() {
			note(endpoints[v.GetSource()].GetNode(), endpoints[destination].GetNode(), v.GetVerdict(), v.GetFinding())
		}
	}
	for _, v := range report.GetPodVerdicts() {
		for destination := range spans.Set(v.GetDestinations()).All() {
			note(ends[v.GetSource()].GetNode(), ends[destination].GetNode(), v.GetVerdict(), v.GetFinding())
		}
	}
	return failures, unchecked
}
