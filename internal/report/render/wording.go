package render

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// Line is a row of a table with no layout, so that the web page says what the text does.
type Line struct {
	// Mark is "passed", "warning", "unchecked", "failed", or empty if nothing is judged.
	Mark  string   `json:"mark,omitempty"`
	Cells []string `json:"cells"`
}

func newLine(s standing, cells ...string) Line {
	return Line{standingWords[s], each.Map(cells, words.Clean)}
}

// Totals returns what follows the first word of the verdict.
func Totals(report *pb.Report) string { return totals(report) }

// Unchecked returns a sentence for each reason that paths were not judged.
func Unchecked(report *pb.Report) []string { return each.Map(uncheckedPaths(report), words.Clean) }

// Notes returns those that a person should read: all but the routine ones, which a sound run has every time.
func Notes(report *pb.Report) (notes []string) {
	for i, note := range report.GetNotes() {
		if !slices.Contains(report.GetRoutineNotes(), uint32(i)) {
			notes = append(notes, note)
		}
	}
	return notes
}

// Holder says what answers at the end of a path.
func Holder(path evidence.Path) string { return words.Clean(holder(path)) }

// RuleLines gives each rule's from, to, ports, expectation, paths and purpose.
func RuleLines(report *pb.Report) []Line {
	return each.Map(shownRules(report), func(r *pb.RuleResult) Line { return newLine(ruleStanding(report, r), ruleCells(r)...) })
}

// EndpointLines gives the name, callers, address, the source of the name, result and cause of the
// spec's endpoints, and of a cluster's Services.
func EndpointLines(report *pb.Report) (endpoints, services []Line) {
	for _, r := range shownResults(report) {
		cause := ""
		if r.Finding != nil {
			cause = report.GetFindings()[r.GetFinding()].GetCode()
		}
		line := newLine(endpointStanding(report, r), r.GetUrl(), words.List(r.GetNodes()), reached(r), r.GetOrigin(), r.GetDetail(), cause)
		if isService(r) {
			services = append(services, line)
		} else {
			endpoints = append(endpoints, line)
		}
	}
	return endpoints, services
}

// Dropper names the step at which a host lost a probe, or is "" unless that is known not to be its firewall.
func Dropper(probe *evidence.Probe) string { return dropperName(probe) }

// RateMark returns the mark of a Line for a link's rate in one direction.
func RateMark(figure *pb.OneWayRate) string { return enumWord(rateVerdict(figure)) }

// InterfaceLines gives the name, address and settings of a node's interfaces, and of each bond's slaves.
func InterfaceLines(n *evidence.Node) []Line {
	return each.Map(interfaceRows(n.Host), func(row []span) Line {
		s := idle
		if slices.ContainsFunc(row, func(cell span) bool { return cell.ink == red }) {
			s = failing
		}
		return newLine(s, each.Map(row, func(cell span) string { return cell.text })...)
	})
}

// SlaveLines gives, for each bonded address of a node, what each slave sent and received.
func SlaveLines(ev *evidence.Evidence) map[*evidence.Node][]Line {
	standings := map[pb.Verdict]standing{
		pb.Verdict_VERDICT_PASSED: cleared, pb.Verdict_VERDICT_UNCHECKED: undecided, pb.Verdict_VERDICT_PARTIAL: failing, pb.Verdict_VERDICT_FAILED: failing,
	}
	legs := map[*evidence.Endpoint][]evidence.Leg{}
	for _, l := range bondedLegs(ev) {
		legs[l.From], legs[l.To] = append(legs[l.From], l), append(legs[l.To], l)
	}
	lines := map[*evidence.Node][]Line{}
	for _, e := range ev.Endpoints {
		for _, t := range trafficOf(ev, legs[e], e) {
			lines[e.Node] = append(lines[e.Node], newLine(standings[t.verdict(nil)], t.label(), e.Addr().String(), t.summary()))
		}
	}
	return lines
}
