package render

import (
	"fmt"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

const (
	evidenceIndent = 4
	// crowd is how many hosts must share a cause for it to be printed once.
	crowd = 3
)

// conclusions writes what ends every view: the findings, what was not checked, and the verdict.
func (p *page) conclusions(report *pb.Report) {
	sameCause := func(f *pb.Finding) string {
		return fmt.Sprint(f.GetCode(), f.GetSeverity(), f.GetDirection(), f.GetInterface(), f.GetPorts(), f.GetRemedy(), f.GetWaived())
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
	reasons := uncheckedPaths(report)
	const mostReasons = 8
	for _, reason := range reasons[:min(len(reasons), mostReasons)] {
		p.wrap(plain.of(reason), yellow.of("? "))
	}
	if len(reasons) > mostReasons {
		p.wrap(plain.f("-o json gives %d more reasons.", len(reasons)-mostReasons), yellow.of("? "))
	}
	for _, note := range report.GetNotes() {
		p.wrap(plain.of(note), faint.of("note: "))
	}
	p.gap()
	p.wrap(plain.of(totals(report)), verdictWord(report), spaces(gutter))
}

func (p *page) finding(f *pb.Finding, alike []*pb.Finding) {
	p.gap()
	mark, code := red.of("✗ "), faint.of(f.GetCode())
	if !isError(f) {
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
	if isWaived(f) {
		p.wrap(plain.of(f.GetWaived()), spaces(evidenceIndent), yellow.of("waived: "))
	}
	for _, line := range f.GetEvidence() {
		p.wrap(plain.of(line), spaces(evidenceIndent))
	}
	p.wrap(plain.of(f.GetRemedy()), spaces(evidenceIndent-2), bold.of("→ "))
	p.commands(append([]*pb.Finding{f}, alike...))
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
