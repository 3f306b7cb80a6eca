package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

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
	text := fmt.Sprintf("## %s probemesh: %s\n\n%s\n", runStanding(report).mark().text, verdictWord(report).text, totals(report)) + runLine(report) +
		section("Findings", "", each.Map(entriesOf(report), func(e entry) string { return markdownEntry(report, e) })) +
		section("Rules", tableRow("", ruleHeads)+strings.Repeat("|---", 1+len(ruleHeads))+"|\n",
			each.Map(shownRules(report), func(result *pb.RuleResult) string {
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
		text += markdownPods(ev)
	}
	return text + section("Not looked at, and other notes", "", each.Map(slices.Concat(uncheckedPaths(report), Notes(report)), bullet))
}

// runLine says which run a summary is of, since it outlives the job's log.
func runLine(report *pb.Report) string {
	if report.GetId() == "" {
		return ""
	}
	return fmt.Sprintf("\nRun %s, started %s UTC\n", prose(report.GetId()), report.GetStarted().AsTime().Format(time.DateTime))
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

func markdownEntry(report *pb.Report, e entry) string {
	const mostEvidence = 20
	f, lines := e.first(), e.evidence()
	var text strings.Builder
	fmt.Fprintf(&text, "#### %s %s (%s)\n\n", findingStanding(report, f).mark().text, prose(f.GetMessage()), codeSpan(inert(f.GetCode())))
	for _, line := range e.others() {
		fmt.Fprintf(&text, "%s\n\n", prose(line))
	}
	if isWaived(f) {
		fmt.Fprintf(&text, "- **Waived:** %s\n", prose(f.GetWaived()))
	}
	for i, line := range lines {
		if i == mostEvidence {
			fmt.Fprintf(&text, "- and %d more\n", len(lines)-i)
			break
		}
		fmt.Fprintf(&text, "- %s\n", prose(line))
	}
	fmt.Fprintf(&text, "- **Remedy:** %s\n\n", prose(e.remedy()))
	return text.String() + markdownCommands(e.findings) + markdownTickets(e)
}

func tableRow(mark string, cells []string) string {
	// A pipe ends a cell even inside a code span, and parsers differ on how to escape it there.
	cells = each.Map(cells, func(cell string) string { return prose(strings.ReplaceAll(cell, "|", `\x7c`)) })
	return "| " + mark + " | " + strings.Join(cells, " | ") + " |\n"
}
