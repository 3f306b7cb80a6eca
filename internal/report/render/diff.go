package render

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

// mostChangesBeside bounds the host changes under one finding. All of them follow in their own table.
const mostChangesBeside = 4

// fates are in the order of pb.Fate.
var fates = []struct {
	ink  ink
	word string
}{{plain, ""}, {red, "appeared"}, {yellow, "changed"}, {yellow, "not shown to be gone"}, {green, "cleared"}, {faint, "still there"}}

// DiffJSON returns the protojson form of a diff, in which "findings" is always there.
func DiffJSON(d *pb.Diff) ([]byte, error) {
	var text bytes.Buffer
	err := writeJSON(&text, d, "findings", len(d.GetFindings()) == 0)
	return text.Bytes(), err
}

// Diff shows what became of the findings, with the changes to their hosts beside them.
func Diff(d *pb.Diff, style Style) string {
	p := newPage(style)
	p.table(0, [][]span{comparedRun("from", d.GetFrom()), comparedRun("to", d.GetTo())})
	var counts []string
	for _, group := range each.GroupBy(d.GetFindings(), (*pb.FindingChange).GetFate) {
		fate := fates[group.Key]
		counts = append(counts, fmt.Sprintf("%d %s", len(group.Items), fate.word))
		p.gap()
		p.line(fate.ink.of(strings.ToUpper(fate.word)))
		for _, change := range group.Items {
			p.findingChange(d, change)
		}
	}
	if changes := d.GetHostChanges(); len(changes) > 0 {
		p.gap()
		p.line(bold.of("HOST CHANGES"))
		p.table(2, each.Map(changes, func(c *pb.HostChange) []span {
			return []span{plain.of(c.GetNode()), plain.of(c.GetInterface()), faint.of(aspectName(c)), plain.of(transition(c))}
		}))
	}
	p.gap()
	for _, note := range d.GetNotes() {
		p.wrap(plain.of(note), faint.of("note: "))
	}
	p.gap()
	hosts := "no change in links, addresses or routes"
	if changes := len(d.GetHostChanges()); changes > 0 {
		hosts = words.Count(changes, "change")
	}
	p.wrap(plain.f("Findings: %s. Hosts: %s.", cmp.Or(strings.Join(counts, ", "), "none in either run"), hosts))
	return p.String()
}

func comparedRun(role string, run *pb.RunEntry) []span {
	return []span{faint.of(role), bold.of(run.GetId()), plain.of(run.GetStarted().AsTime().Format(time.DateTime + " MST")),
		plain.of(runKind(run)), runResult(run), plain.of(pathsPassed(run))}
}

func pathsPassed(run *pb.RunEntry) string {
	if run.GetSummary().GetPaths() == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %s passed", run.GetSummary().GetPassed(), words.Count(run.GetSummary().GetPaths(), "path"))
}

// findingChange gives the evidence and the remedy only of what needs attention now.
func (p *page) findingChange(d *pb.Diff, change *pb.FindingChange) {
	f := change.GetFinding()
	if fate := change.GetFate(); fate == pb.Fate_FATE_APPEARED || fate == pb.Fate_FATE_CHANGED {
		p.entry(entry{findings: []*pb.Finding{f}})
	} else {
		p.wrap(plain.f("%s (%s)", f.GetMessage(), f.GetCode()), spaces(2))
	}
	if label := "since then: "; change.GetDetail() != "" {
		if change.GetFate() == pb.Fate_FATE_UNVERIFIED {
			label = "why: "
		}
		p.wrap(plain.of(change.GetDetail()), spaces(evidenceIndent), faint.of(label))
	}
	beside := change.GetHostChanges()
	for _, position := range beside[:min(len(beside), mostChangesBeside)] {
		c := d.GetHostChanges()[position]
		p.wrap(plain.f("%s %s %s %s", c.GetNode(), c.GetInterface(), aspectName(c), transition(c)), spaces(evidenceIndent), faint.of("meanwhile: "))
	}
	if len(beside) > mostChangesBeside {
		p.wrap(plain.f("%d more, below", len(beside)-mostChangesBeside), spaces(evidenceIndent), faint.of("meanwhile: "))
	}
}

func aspectName(c *pb.HostChange) string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(c.GetAspect().String(), "ASPECT_"), "_", " "))
}

func transition(c *pb.HostChange) string {
	switch {
	case c.GetBefore() == "":
		return "new: " + c.GetAfter()
	case c.GetAfter() == "":
		return "gone: " + c.GetBefore()
	default:
		return c.GetBefore() + " → " + c.GetAfter()
	}
}
