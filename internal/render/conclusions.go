package render

import (
	"fmt"
	"strings"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/spans"
	"github.com/probemesh/probemesh/internal/words"
)

const (
	evidenceIndent = 4
	// crowd is how many hosts must share a cause for it to be printed once.
	crowd = 3
)

// conclusions writes what ends every view: the findings, what was not checked, and the verdict.
func (p *page) conclusions(report *pb.Report) {
	sameCause := func(f *pb.Finding) string {
		return fmt.Sprint(f.GetCode(), f.GetSeverity(), f.GetDirection(), f.GetInterface(), f.GetPorts(), f.GetRemedy())
	}
	for _, group := range each.GroupBy(report.GetFindings(), sameCause) {
		if len(group.Items) >= crowd && group.Items[0].GetNode() != "" {
			p.finding(group.Items[0], group.Items[1:])
			continue
		}
		for _, finding := range group.Items {
			p.finding(finding, nil)
		}
	}

	p.gap()
	unchecked := each.Where(report.GetVerdicts(), func(v *pb.PathVerdict) bool { return v.GetVerdict() == pb.Verdict_VERDICT_UNCHECKED })
	groups := each.GroupBy(unchecked, (*pb.PathVerdict).GetReason)
	const mostReasons = 8
	for _, group := range groups[:min(len(groups), mostReasons)] {
		paths := 0
		for _, verdict := range group.Items {
			paths += spans.Set(verdict.GetDestinations()).Len()
		}
		p.wrap(plain.f("%s unchecked: %s.", words.Count(paths, "path"), group.Key), yellow.of("? "))
	}
	if len(groups) > mostReasons {
		p.wrap(plain.f("-o json gives %d more reasons.", len(groups)-mostReasons), yellow.of("? "))
	}
	for _, note := range report.GetNotes() {
		p.wrap(plain.of(note), faint.of("note: "))
	}
	p.gap()
	p.verdict(report)
}

func (p *page) finding(f *pb.Finding, alike []*pb.Finding) {
	p.gap()
	mark, code := red.of("✗ "), faint.of(f.GetCode())
	if f.GetSeverity() != pb.Severity_SEVERITY_ERROR {
		mark = yellow.of("! ")
	}
	right := min(p.Width, pipeWidth)
	for i, line := range fold(words.Clean(f.GetMessage()), right-mark.width()-code.width()-gutter) {
		if headline := bold.of(line); i == 0 {
			p.line(mark, headline, spaces(max(right-mark.width()-headline.width()-code.width(), gutter)), code)
		} else {
			p.line(spaces(mark.width()), headline)
		}
	}
	if len(alike) > 0 {
		p.wrap(bold.f("and likewise on %s", words.List(each.Map(alike, (*pb.Finding).GetNode))), spaces(mark.width()))
	}
	for _, line := range f.GetEvidence() {
		p.wrap(plain.of(line), spaces(evidenceIndent))
	}
	p.wrap(plain.of(f.GetRemedy()), spaces(evidenceIndent-2), bold.of("→ "))
}

func (p *page) verdict(report *pb.Report) {
	summary := report.GetSummary()
	errors := each.Count(report.GetFindings(), func(f *pb.Finding) bool { return f.GetSeverity() == pb.Severity_SEVERITY_ERROR })
	var parts []string
	add := func(n int, part string) {
		if n > 0 {
			parts = append(parts, part)
		}
	}
	paths := words.Count(summary.GetPaths(), "path")
	switch {
	case report.GetRequest().GetMembersOnly():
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
	add(errors, words.Count(errors, "cause"))
	add(len(report.GetFindings())-errors, words.Count(len(report.GetFindings())-errors, "warning"))
	if !report.GetRequest().GetMembersOnly() && len(report.GetRequest().GetPorts()) == 0 {
		parts = append(parts, "no cluster port checked")
	}
	parts = append(parts, duration(report.GetDuration().AsDuration()))

	word := map[pb.Result]span{pb.Result_RESULT_PASS: green.of("PASS"), pb.Result_RESULT_FAIL: red.of("FAIL")}[summary.GetResult()]
	if word.text == "" {
		word = yellow.of("INCONCLUSIVE")
	}
	p.wrap(plain.of(strings.Join(parts, ", ")), word, spaces(gutter))
}

func duration(d time.Duration) string {
	switch {
	case d >= 100*time.Millisecond:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d >= time.Millisecond:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	default:
		return fmt.Sprintf("%d µs", d.Microseconds())
	}
}
