package render

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check/pods"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

func podKind(path evidence.PodPath) string {
	switch {
	case path.Source.IsForeign():
		return "unused pod address to node"
	case path.Source.IsPod() && path.Destination.IsPod():
		return "pod to pod"
	case path.Source.IsPod():
		return "pod to node"
	case path.Destination.IsPod():
		return "node to pod"
	default:
		return "node to pod range"
	}
}

// podNetwork writes the grid of the pod network, by the nodes that the ends are on.
func (p *page) podNetwork(ev *evidence.Evidence, legend legend) {
	if len(ev.Report.GetPodVerdicts()) == 0 {
		return
	}
	m := matrix{allPass: "Between all %d nodes, every path of the pod network passes.", nodes: each.Where(ev.Nodes, func(n *evidence.Node) bool {
		return !n.Reached() || n.GetProbePod() != nil || slices.ContainsFunc(ev.Pods.Ends, func(end *evidence.PodEnd) bool { return end.Node == n })
	})}
	index := m.clear(func(n *evidence.Node) bool {
		return !n.Reached() || n.GetProbePod() != nil && n.GetProbePod().GetHost() == nil
	})
	var kinds []string
	var tried []*pb.Verdict
	for path, verdict := range ev.PodVerdicts() {
		if kind := podKind(path); !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
		if path.Crosses() || verdict.GetVerdict() > pb.Verdict_VERDICT_PASSED || len(m.nodes) == 1 {
			cell := &m.cells[index[path.Source.Node]][index[path.Destination.Node]]
			*cell = max(*cell, verdict.GetVerdict())
			tried = append(tried, cell)
		}
	}
	for _, cell := range tried { // No path counts, and yet some were asked for.
		*cell = cmp.Or(*cell, pb.Verdict_VERDICT_UNCHECKED)
	}
	p.gap()
	p.wrap(plain.of(strings.Join(kinds, ", ")), bold.of("pod network"), spaces(3))
	p.gap()
	p.matrix(m, legend)
	if slices.Contains(ev.Report.GetNotes(), pods.HostSide) {
		p.gap()
		p.wrap(faint.of(pods.HostSide))
	}
}

// podOutcome is paths of the pod network that are of one kind and fare alike.
type podOutcome struct {
	kind, result string
	standing     standing
}

// podStanding also gives the cause of a verdict, or the reason that there is none.
func podStanding(report *pb.Report, verdict *pb.PodVerdict) (standing, string) {
	switch {
	case verdict.Finding != nil:
		f := report.GetFindings()[verdict.GetFinding()]
		return findingStanding(report, f), f.GetMessage()
	case verdict.GetVerdict() == pb.Verdict_VERDICT_PASSED:
		return cleared, ""
	case verdict.GetVerdict() == pb.Verdict_VERDICT_UNCHECKED:
		return undecided, verdict.GetReason()
	default:
		return idle, verdict.GetReason()
	}
}

func podOutcomeOf(report *pb.Report, path evidence.PodPath, verdict *pb.PodVerdict) podOutcome {
	standing, detail := podStanding(report, verdict)
	return podOutcome{podKind(path), cmp.Or(detail, standingWords[standing]), standing}
}

func podOutcomes(ev *evidence.Evidence) (groups []each.Group[podOutcome, evidence.PodPath]) {
	for path, verdict := range ev.PodVerdicts() {
		outcome := podOutcomeOf(ev.Report, path, verdict)
		i := slices.IndexFunc(groups, func(group each.Group[podOutcome, evidence.PodPath]) bool { return group.Key == outcome })
		if i < 0 {
			i, groups = len(groups), append(groups, each.Group[podOutcome, evidence.PodPath]{Key: outcome})
		}
		groups[i].Items = append(groups[i].Items, path)
	}
	slices.SortStableFunc(groups, func(a, b each.Group[podOutcome, evidence.PodPath]) int {
		return cmp.Compare(b.Key.standing, a.Key.standing)
	})
	return groups
}

// PodLines gives the kind, sources, destinations, count and result of the pod network's paths.
func PodLines(ev *evidence.Evidence) []Line {
	return each.Map(podOutcomes(ev), func(group each.Group[podOutcome, evidence.PodPath]) Line {
		from := each.Map(group.Items, func(path evidence.PodPath) *evidence.Node { return path.Source.Node })
		to := each.Map(group.Items, func(path evidence.PodPath) *evidence.Node { return path.Destination.Node })
		return newLine(group.Key.standing, group.Key.kind, say.Nodes(from), say.Nodes(to), fmt.Sprint(len(group.Items)), group.Key.result)
	})
}

// podPaths lists each path of a pair's pod network.
func (p *page) podPaths(ev *evidence.Evidence) {
	var rows [][]span
	for path, verdict := range ev.PodVerdicts() {
		rows = append(rows, []span{podOutcomeOf(ev.Report, path, verdict).standing.mark(), plain.of(path.Source.String()), plain.f("→ %s", path.Destination), plain.of(path.Port.String())})
	}
	if len(rows) > 0 {
		p.section("pod network", rows)
	}
}

// podCases gives the pod network one case, which stands as the worst of its paths.
func podCases(report *pb.Report) []testCase {
	if len(report.GetPodVerdicts()) == 0 {
		return nil
	}
	c, paths := testCase{suite: "pods", name: "pod network"}, map[pb.Verdict]uint32{}
	for _, verdict := range report.GetPodVerdicts() {
		standing, detail := podStanding(report, verdict)
		c.standing, c.details = max(c.standing, standing), append(c.details, detail)
		paths[verdict.GetVerdict()] += uint32(spans.Set(verdict.GetDestinations()).Len())
	}
	c.details = each.Where(each.Unique(c.details), func(detail string) bool { return detail != "" })
	c.message = "Paths: " + tally(&pb.RuleResult{
		Passed: paths[pb.Verdict_VERDICT_PASSED], Unchecked: paths[pb.Verdict_VERDICT_UNCHECKED],
		Failed: paths[pb.Verdict_VERDICT_FAILED] + paths[pb.Verdict_VERDICT_PARTIAL],
	})
	if c.standing == failing { // Only a finding fails a path.
		return []testCase{c.explained()}
	}
	return []testCase{c}
}

func uncheckedPodPaths(report *pb.Report) []string {
	unchecked := each.Where(report.GetPodVerdicts(), func(v *pb.PodVerdict) bool { return v.GetVerdict() == pb.Verdict_VERDICT_UNCHECKED })
	return each.Map(each.GroupBy(unchecked, (*pb.PodVerdict).GetReason), func(group each.Group[string, *pb.PodVerdict]) string {
		paths := 0
		for _, verdict := range group.Items {
			paths += spans.Set(verdict.GetDestinations()).Len()
		}
		return fmt.Sprintf("%s of the pod network unchecked: %s.", words.Count(paths, "path"), group.Key)
	})
}

// podRecords gives a row to each path that counts. A pod has its node's name and device.
func podRecords(ev *evidence.Evidence) iter.Seq[record] {
	placeOf := func(end *evidence.PodEnd) place {
		return place{cell(end.GetNode()), cell(end.GetInterface()), end.Addr.String()}
	}
	return func(yield func(record) bool) {
		for path, verdict := range ev.PodVerdicts() {
			r := record{
				kind: "pod", source: placeOf(path.Source), destination: placeOf(path.Destination), port: path.Port.String(),
				expect: expectationWord(pb.Expectation_EXPECTATION_OPEN), outcome: outcome{verdict: enumWord(verdict.GetVerdict()), detail: cell(verdict.GetReason())},
			}
			if verdict.Finding != nil {
				r.outcome = causedBy(ev.Report.GetFindings()[verdict.GetFinding()], r.verdict)
			}
			if verdict.GetVerdict() != pb.Verdict_VERDICT_UNSPECIFIED && !yield(r) {
				return
			}
		}
	}
}

func markdownPods(ev *evidence.Evidence) string {
	if len(ev.Report.GetPodVerdicts()) == 0 {
		return ""
	}
	p, legend := newPage(Style{}), legend{}
	p.podNetwork(ev, legend)
	p.legend(legend)
	return section("Pod network", "", []string{codeBlock(p.String()) + "\n"})
}
