package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

var ruleHeads = []string{"from", "to", "ports", "expect", "paths", "purpose"}

// ruleCells returns a rule's row, in the order of ruleHeads.
func ruleCells(result *pb.RuleResult) []string {
	rule := result.GetRule()
	return []string{selectors(rule.GetFrom()), targets(rule), rulePorts(rule), expectationWord(rule.GetExpect()),
		tally(result), cmp.Or(rule.GetPurpose(), rule.GetOrigin())}
}

func selectors(list []string) string { return cmp.Or(strings.Join(list, ", "), "all") }

func targets(rule *pb.Rule) string {
	text := selectors(rule.GetTo())
	if rule.GetNetwork() != "" {
		text += " in " + rule.GetNetwork()
	}
	if rule.GetAcrossSubnets() {
		text += " across subnets"
	}
	return text
}

func rulePorts(rule *pb.Rule) string {
	return cmp.Or(strings.Join(rule.GetPorts(), " "), "the control port")
}

// ruleName leaves out the origin, whose line number changes when the file above it does.
func ruleName(rule *pb.Rule) string {
	name := fmt.Sprintf("%s to %s: %s %s", selectors(rule.GetFrom()), targets(rule), rulePorts(rule), expectationWord(rule.GetExpect()))
	if rule.GetPurpose() != "" {
		name += " (" + rule.GetPurpose() + ")"
	}
	return name
}

// tally says how a rule's paths fared.
func tally(result *pb.RuleResult) string {
	var parts []string
	add := func(n uint32, fate string) {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", fate))
		}
	}
	add(result.GetFailed(), "failed")
	add(result.GetUnchecked(), "unchecked")
	add(result.GetPassed(), "passed")
	if len(result.GetAbsent()) > 0 {
		parts = append(parts, words.Count(len(result.GetAbsent()), "node")+" absent")
	}
	return cmp.Or(strings.Join(parts, ", "), "none selected")
}

// shownRules leaves out the rules that select no path. One that the user wrote stays, unless
// --only explains it: it may be a mistake.
func shownRules(report *pb.Report) []*pb.RuleResult {
	return each.Where(report.GetRuleResults(), func(result *pb.RuleResult) bool {
		return ruleStanding(report, result) != idle || !result.GetRule().GetFromProfile() && len(report.GetRequest().GetOnly()) == 0
	})
}

// rules writes a table of the rules, or a sentence for each where the page is too narrow for one.
func (p *page) rules(report *pb.Report) {
	results := shownRules(report)
	if len(results) == 0 {
		return
	}
	p.gap()
	rows := [][]span{append([]span{{}}, each.Map(ruleHeads, faint.of)...)}
	for _, result := range results {
		rows = append(rows, foldRow(ruleStanding(report, result).mark(), ruleCells(result))...)
	}
	if widthOf(widestCells(rows))+len(ruleHeads)*gutter+narrowestPage/2 <= p.Width {
		p.table(0, rows)
		return
	}
	for _, result := range results {
		p.wrap(plain.f("%s: %s", ruleName(result.GetRule()), tally(result)), ruleStanding(report, result).mark(), spaces(1))
	}
}

// foldRow spreads long cells over several rows. The last is left for the table to wrap.
func foldRow(mark span, cells []string) (rows [][]span) {
	last := len(cells) - 1
	folded := each.Map(cells[:last], foldCell)
	for range slices.Max(each.Map(folded, func(lines []string) int { return len(lines) })) {
		rows = append(rows, make([]span, 1+len(cells)))
	}
	rows[0][0], rows[0][1+last] = mark, plain.of(cells[last])
	for column, lines := range folded {
		for row, line := range lines {
			rows[row][1+column] = plain.of(line)
		}
	}
	return rows
}

// foldCell breaks a long cell at its commas first, which keeps each count with its word.
func foldCell(cell string) (lines []string) {
	const widest = 20
	if plain.of(cell).width() <= widest {
		return []string{cell}
	}
	for item := range strings.SplitAfterSeq(words.Clean(cell), ", ") {
		lines = append(lines, fold(item, widest)...)
	}
	return lines
}
