package render

import (
	"fmt"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

const evidenceIndent = 4

// opening writes what begins every view: the verdict, its causes, and what was not checked.
func (p *page) opening(report *pb.Report) {
	p.verdict(report)
	if notesExplain(report) {
		p.notes(report)
	}
	for _, e := range entriesOf(report) {
		p.entry(e)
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
}

// closing writes the notes, unless the opening has them.
func (p *page) closing(report *pb.Report) {
	if !notesExplain(report) {
		p.notes(report)
	}
}

// notesExplain reports whether only the notes can say why a run is inconclusive.
func notesExplain(report *pb.Report) bool {
	return runStanding(report) == undecided && report.GetSummary().GetUnchecked() == 0
}

func (p *page) notes(report *pb.Report) {
	p.gap()
	for _, note := range Notes(report) {
		p.wrap(plain.of(note), faint.of("note: "))
	}
}

func (p *page) verdict(report *pb.Report) {
	p.gap()
	p.wrap(plain.of(totals(report)), verdictWord(report), spaces(gutter))
}

func (p *page) entry(e entry) {
	f := e.first()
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
	for _, line := range e.others() {
		p.wrap(bold.of(line), spaces(mark.width()))
	}
	if isWaived(f) {
		p.wrap(plain.of(f.GetWaived()), spaces(evidenceIndent), yellow.of("waived: "))
	}
	for _, line := range e.evidence() {
		p.wrap(plain.of(line), spaces(evidenceIndent))
	}
	p.wrap(plain.of(e.remedy()), spaces(evidenceIndent-2), bold.of("→ "))
	p.commands(e.findings)
	p.tickets(e)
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
