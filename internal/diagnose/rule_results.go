package diagnose

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// rulesOf returns the rules that a path counts for.
func (d *diagnosis) rulesOf(p path) []plan.Rule {
	return each.Map(d.Demand(p).GetRules(), func(i uint32) plan.Rule { return d.policy.Rules[i] })
}

// demandsFit reports whether the rows name only rules that the request has.
func (d *diagnosis) demandsFit() bool {
	for _, row := range d.Report.GetRows() {
		for _, demand := range row.GetDemands() {
			if slices.ContainsFunc(demand.GetRules(), func(i uint32) bool { return int(i) >= len(d.policy.Rules) }) {
				return false
			}
		}
	}
	return true
}

// ruleResults counts every path as passed, and then moves those that have a verdict.
func (d *diagnosis) ruleResults(verdicts []*pb.PathVerdict) []*pb.RuleResult {
	results := each.Map(d.policy.Rules, func(rule plan.Rule) *pb.RuleResult {
		absent := each.Where(d.Nodes, func(n *node) bool { return !n.Reached() && d.policy.Involves(rule, d.member(n)) })
		return &pb.RuleResult{Rule: rule.Rule, Absent: sortedNames(absent)}
	})
	for _, row := range d.Report.GetRows() {
		destinations := spans.Set(row.GetDestinations())
		for i := 0; i < len(row.GetPorts()) && len(destinations) > 0; i++ {
			for _, rule := range d.Demand(d.pathAt(row.GetSource(), destinations[0], row.GetPorts()[i])).GetRules() {
				results[rule].Passed += uint32(destinations.Len())
			}
		}
	}
	for _, verdict := range verdicts {
		for destination := range spans.Set(verdict.GetDestinations()).All() {
			for _, rule := range d.Demand(d.pathAt(verdict.GetSource(), destination, verdict.GetPort())).GetRules() {
				count(results[rule], verdict)
			}
		}
	}
	return results
}

func (d *diagnosis) pathAt(source, destination uint32, p *pb.Port) path {
	return path{Source: d.Endpoints[source], Destination: d.Endpoints[destination], Port: port.FromProto(p)}
}

func count(result *pb.RuleResult, verdict *pb.PathVerdict) {
	if result.Passed--; verdict.GetVerdict() == pb.Verdict_VERDICT_UNCHECKED {
		result.Unchecked++
		return
	}
	if result.Failed++; !slices.Contains(result.GetFindings(), verdict.GetFinding()) {
		result.Findings = append(result.Findings, verdict.GetFinding())
	}
}

// idleRules returns the user's rules that select nodes which took part, and got no path all the same.
func (d *diagnosis) idleRules() []plan.Rule {
	planned := map[*pb.Rule]bool{}
	for _, row := range d.Report.GetRows() {
		for _, demand := range row.GetDemands() {
			for _, rule := range demand.GetRules() {
				planned[d.policy.Rules[rule].Rule] = true
			}
		}
	}
	return each.Where(d.policy.Rules, func(rule plan.Rule) bool {
		involved := each.Where(d.Nodes, func(n *node) bool { return d.policy.Involves(rule, d.member(n)) })
		asks := rule.GetExpect() != pb.Expectation_EXPECTATION_EITHER
		return rule.Written() && asks && !planned[rule.Rule] && len(involved) > 0 && each.Count(involved, (*node).Reached) == len(involved)
	})
}
