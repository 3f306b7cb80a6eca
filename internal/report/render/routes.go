package render

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// mostDrawnHops bounds a column, whatever a saved report holds.
const mostDrawnHops = 32

// routes draws the flows of some paths hop by hop, side by side: one that arrives, and those that do not.
func (p *page) routes(ev *evidence.Evidence, paths []evidence.Path) {
	traced := each.Where(ev.Routes, func(r evidence.Route) bool { return slices.Contains(paths, r.Path) && r.LastAnswer() > 0 })
	type look struct{ reply, clean bool }
	var columns [][]span
	for _, alike := range each.GroupBy(traced, func(r evidence.Route) look { return look{r.Reply, r.Clean()} }) {
		if !alike.Key.reply || !alike.Key.clean {
			columns = append(columns, routeColumn(slices.MaxFunc(alike.Items, func(a, b evidence.Route) int { return a.LastAnswer() - b.LastAnswer() })))
		}
	}
	var rows [][]span
	for i, column := range columns {
		for line, cell := range column {
			if line == len(rows) {
				rows = append(rows, append([]span{faint.of(hopLabel(line))}, make([]span, len(columns))...))
			}
			rows[line][1+i] = cell
		}
	}
	p.table(evidenceIndent, rows)
}

func hopLabel(line int) string {
	if line == 0 {
		return "  flow"
	}
	return fmt.Sprintf("  hop %d", line)
}

func routeColumn(r evidence.Route) []span {
	heading := r.Port.String()
	if r.HasFlows() {
		heading = fmt.Sprintf("from port %d", r.SourcePort)
	}
	if r.Reply {
		heading = "answers to " + r.Port.String()
		if r.HasFlows() {
			heading = fmt.Sprintf("answers to port %d", r.SourcePort)
		}
	}
	if r.Padded() {
		heading += fmt.Sprintf(", %d bytes", r.Trace.GetSize())
	}
	column := []span{faint.of(heading)}
	for ttl := 1; ttl <= min(max(r.LastAnswer(), r.Routers()), mostDrawnHops); ttl++ {
		if router := r.Router(ttl); router.IsValid() {
			column = append(column, plain.of("↓ "+router.String()))
		} else {
			column = append(column, faint.of("↓ no answer"))
		}
	}
	receiver := r.Way().To.Node.GetName()
	switch {
	case r.Dead():
		return append(column, step(pb.Verdict_VERDICT_FAILED, "not seen again", "")[0])
	case r.Clean():
		return append(column, step(pb.Verdict_VERDICT_PASSED, receiver, "")[0])
	default:
		return append(column, step(pb.Verdict_VERDICT_PARTIAL, fmt.Sprintf("%s gets %d of %d", receiver, r.Trace.GetArrived(), r.Trace.GetSent()), "")[0])
	}
}
