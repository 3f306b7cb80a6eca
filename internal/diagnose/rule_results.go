package diagnose

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// ruleResults sums the verdicts up by the spec's rules. A path that has none has passed.
func ruleResults(c *check.Case, verdicts []*pb.PathVerdict) []*pb.RuleResult {
	absent := absentNodes(c)
	results := each.Map(c.Policy.Rules, func(rule plan.Rule) *pb.RuleResult {
		return &pb.RuleResult{Rule: rule.Rule, Absent: say.Names(involvedIn(c, rule, absent))}
	})
	for _, row := range c.Report.GetRows() {
		destinations := spans.Set(row.GetDestinations())
		if len(destinations) == 0 {
			continue
		}
		for _, p := range row.GetPorts() {
			for _, rule := range c.Demand(c.PathAt(row.GetSource(), destinations[0], p)).GetRules() {
				results[rule].Passed += uint32(destinations.Len())
			}
		}
	}
	for _, verdict := range verdicts {
		for destination := range spans.Set(verdict.GetDestinations()).All() {
			for _, rule := range c.Demand(c.PathAt(verdict.GetSource(), destination, verdict.GetPort())).GetRules() {
				move(results[rule], verdict)
			}
		}
	}
	return results
}

// move takes a path out of those that passed.
func move(result *pb.RuleResult, verdict *pb.PathVerdict) {
	result.Passed--
	if verdict.GetVerdict() == pb.Verdict_VERDICT_UNCHECKED {
		result.Unchecked++
		return
	}
	result.Failed++
	if !slices.Contains(result.GetFindings(), verdict.GetFinding()) {
		result.Findings = append(result.Findings, verdict.GetFinding())
	}
}
