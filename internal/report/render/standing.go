package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// standing is how a rule, a finding or the run counts. Every format goes by it, so that they agree.
type standing int

const (
	idle      standing = iota // There was nothing to check.
	cleared                   // All is as expected.
	tolerated                 // Something is wrong, and does not fail the run.
	undecided                 // Something could not be checked.
	failing
)

var notAsked = faint.of("-")

func (s standing) mark() span {
	return [...]span{
		idle: notAsked, cleared: marks[pb.Verdict_VERDICT_PASSED], tolerated: yellow.of("!"),
		undecided: marks[pb.Verdict_VERDICT_UNCHECKED], failing: marks[pb.Verdict_VERDICT_FAILED],
	}[s]
}

func runStanding(report *pb.Report) standing {
	switch report.GetSummary().GetResult() {
	case pb.Result_RESULT_PASS:
		return cleared
	case pb.Result_RESULT_FAIL:
		return failing
	default:
		return undecided
	}
}

func isError(f *pb.Finding) bool  { return f.GetSeverity() == pb.Severity_SEVERITY_ERROR }
func isWaived(f *pb.Finding) bool { return f.GetWaived() != "" }

func findingStanding(report *pb.Report, f *pb.Finding) standing {
	if isError(f) || report.GetRequest().GetFailOnWarning() && !isWaived(f) {
		return failing
	}
	return tolerated
}

func ruleStanding(report *pb.Report, result *pb.RuleResult) standing {
	causes := causesOf(report, result)
	excused := len(causes) > 0 && !slices.ContainsFunc(causes, func(f *pb.Finding) bool { return findingStanding(report, f) == failing })
	incomplete := result.GetUnchecked() > 0 || len(result.GetAbsent()) > 0
	switch {
	case result.GetFailed() > 0 && !excused:
		return failing
	case incomplete && runStanding(report) != cleared:
		return undecided
	case incomplete || result.GetFailed() > 0:
		return tolerated
	case result.GetPassed() > 0:
		return cleared
	default:
		return idle
	}
}

func causesOf(report *pb.Report, result *pb.RuleResult) []*pb.Finding {
	return each.Map(result.GetFindings(), func(i uint32) *pb.Finding { return report.GetFindings()[i] })
}

// verdictWord is the first word of the verdict.
func verdictWord(report *pb.Report) span {
	return map[standing]span{cleared: green.of("PASS"), failing: red.of("FAIL"), undecided: yellow.of("INCONCLUSIVE")}[runStanding(report)]
}

// totals is the rest of the verdict.
func totals(report *pb.Report) string {
	summary, request := report.GetSummary(), report.GetRequest()
	entries := each.Map(entriesOf(report), entry.first)
	errors, waived := each.Count(entries, isError), each.Count(entries, isWaived)
	warnings := len(entries) - errors - waived
	var parts []string
	add := func(n int, part string) {
		if n > 0 {
			parts = append(parts, part)
		}
	}
	paths := words.Count(summary.GetPaths(), "path")
	switch {
	case request.GetMembersOnly():
		parts = append(parts, words.Count(each.Count(report.GetNodes(), func(n *pb.Node) bool { return n.GetHost() != nil }), "node"))
	case summary.GetFailed() > 0:
		parts = append(parts, fmt.Sprintf("%d of %s affected", summary.GetFailed(), paths))
	case summary.GetPaths() == 0:
		parts = append(parts, "no path checked")
	case summary.GetUnchecked() > 0:
		parts = append(parts, fmt.Sprintf("%d of %s passed", summary.GetPassed(), paths))
	default:
		parts = append(parts, paths+" passed")
	}
	add(int(summary.GetUnchecked()), fmt.Sprintf("%d unchecked", summary.GetUnchecked()))
	add(errors, words.Count(errors, "cause")+spread(each.Where(report.GetFindings(), isError), errors))
	if errors == 0 && request.GetFailOnWarning() {
		add(warnings, words.Count(warnings, "warning")+" with --fail-on warning")
	} else {
		add(warnings, words.Count(warnings, "warning"))
	}
	add(waived, words.Count(waived, "waived finding"))
	if !request.GetMembersOnly() && len(request.GetPorts())+len(request.GetSpec().GetRules())+len(request.GetSpec().GetEndpoints()) == 0 {
		parts = append(parts, "no cluster port checked")
	}
	if plan.Partial(report.GetCoverage()) {
		parts = append(parts, "a sample of "+plan.Share(report.GetCoverage())+" of pairs that can miss a fault on a single pair")
	}
	return strings.Join(append(parts, duration(report.GetDuration().AsDuration())), ", ")
}

// spread says how many nodes have the causes, if there are more findings than causes.
func spread(findings []*pb.Finding, causes int) string {
	if len(findings) == causes {
		return ""
	}
	return " on " + words.Count(each.Count(nodesOf(findings), func(node string) bool { return node != "" }), "node")
}

// uncheckedPaths returns a sentence for each reason that paths were not judged.
func uncheckedPaths(report *pb.Report) []string {
	unchecked := each.Where(report.GetVerdicts(), func(v *pb.PathVerdict) bool { return v.GetVerdict() == pb.Verdict_VERDICT_UNCHECKED })
	lines := each.Map(each.GroupBy(unchecked, (*pb.PathVerdict).GetReason), func(group each.Group[string, *pb.PathVerdict]) string {
		paths := 0
		for _, verdict := range group.Items {
			paths += spans.Set(verdict.GetDestinations()).Len()
		}
		return fmt.Sprintf("%s unchecked: %s.", words.Count(paths, "path"), group.Key)
	})
	return slices.Concat(lines, uncheckedPodPaths(report), uncheckedServices(report))
}

// enumWord returns "missing" for PRESENCE_MISSING.
func enumWord(value fmt.Stringer) string {
	_, word, _ := strings.Cut(value.String(), "_")
	return strings.ToLower(word)
}

func expectationWord(expect pb.Expectation) string {
	return enumWord(cmp.Or(expect, pb.Expectation_EXPECTATION_OPEN))
}
