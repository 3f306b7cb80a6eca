package render

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// sectionSize is the most bytes in each section. GitHub drops a job summary of over 1 MiB.
const sectionSize = 96 << 10

// Markdown returns a report as the summary of a CI job.
func Markdown(ev *evidence.Evidence) string {
	report := ev.Report
	bullet := func(text string) string { return "- " + prose(text) + "\n" }
	text := fmt.Sprintf("## %s probemesh: %s\n\n%s\n", runStanding(report).mark().text, verdictWord(report).text, totals(report)) +
		section("Findings", "", each.Map(report.GetFindings(), func(f *pb.Finding) string { return markdownFinding(report, f) })) +
		section("Rules", tableRow("", ruleHeads)+strings.Repeat("|---", 1+len(ruleHeads))+"|\n",
			each.Map(report.GetRuleResults(), func(result *pb.RuleResult) string {
				return tableRow(ruleStanding(report, result).mark().text, ruleCells(result))
			}))
	text += markdownEndpoints(report)
	if report.GetRequest().GetMembersOnly() {
		text += section("Nodes", "", each.Map(ev.Nodes, func(n *evidence.Node) string { return bullet(n.GetName() + ": " + enumWord(n.GetPresence())) }))
	} else {
		text += section("Matrix", "", each.Map(networksOf(ev), func(network network) string {
			p, legend := newPage(Style{}), legend{}
			p.network(ev, network, legend)
			p.legend(legend)
			return codeBlock(p.String()) + "\n"
		}))
	}
	return text + section("Not looked at, and other notes", "", each.Map(slices.Concat(uncheckedPaths(report), report.GetNotes()), bullet))
}

// MarkdownOfError returns the summary of a run that ended without a report.
func MarkdownOfError(err error) string {
	return fmt.Sprintf("%s\nThe run concluded nothing: %s\n", noReportHeading(), prose(err.Error()))
}

func noReportHeading() string { return "## " + undecided.mark().text + " probemesh: NO REPORT\n" }

// section returns as many items as fit, and counts the rest. With no items there is no section.
func section(title, head string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, "\n### %s\n\n%s", title, head)
	for i, item := range items {
		if text.Len()+len(item) > sectionSize {
			return strings.TrimRight(text.String(), "\n") + fmt.Sprintf("\n\n%d more did not fit; `-o json` has them all.\n", len(items)-i)
		}
		text.WriteString(item)
	}
	return strings.TrimRight(text.String(), "\n") + "\n"
}

func markdownFinding(report *pb.Report, f *pb.Finding) string {
	const mostEvidence = 20
	var text strings.Builder
	fmt.Fprintf(&text, "#### %s %s (%s)\n\n", findingStanding(report, f).mark().text, prose(f.GetMessage()), codeSpan(inert(f.GetCode())))
	if isWaived(f) {
		fmt.Fprintf(&text, "- **Waived:** %s\n", prose(f.GetWaived()))
	}
	for i, line := range f.GetEvidence() {
		if i == mostEvidence {
			fmt.Fprintf(&text, "- and %d more\n", len(f.GetEvidence())-i)
			break
		}
		fmt.Fprintf(&text, "- %s\n", prose(line))
	}
	fmt.Fprintf(&text, "- **Remedy:** %s\n\n", prose(f.GetRemedy()))
	return text.String() + markdownCommands([]*pb.Finding{f})
}

func tableRow(mark string, cells []string) string {
	// A pipe ends a cell even inside a code span, and parsers differ on how to escape it there.
	cells = each.Map(cells, func(cell string) string { return prose(strings.ReplaceAll(cell, "|", `\x7c`)) })
	return "| " + mark + " | " + strings.Join(cells, " | ") + " |\n"
}
