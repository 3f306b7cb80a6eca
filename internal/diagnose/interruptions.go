package diagnose

import (
	"fmt"

	"github.com/probemesh/probemesh/internal/base/each"
)

// interrupted reports whether an end of a path did not last the run. Such a path cannot pass.
func interrupted(p path) bool {
	return changed(p) || p.Source.Node.GetInterruption() != "" || p.Destination.Node.GetInterruption() != ""
}

func changed(p path) bool { return p.Source.Change != "" || p.Destination.Change != "" }

// disturbed reports whether a probe's fate may be due to what interrupted its path, and so is no
// sign of any other cause. One that both ends bore witness to came before either dropped out.
func disturbed(p *probe) bool {
	return changed(p.Path) || interrupted(p.Path) && (p.Trace.GetAtSource() == nil || p.Trace.GetAtDestination() == nil)
}

func describeChange(e *endpoint) string {
	return fmt.Sprintf("%s's %s during the run", e.Node.GetName(), e.Change)
}

func (d *diagnosis) changeNotes() (notes []string) {
	for _, change := range each.Distinct(each.Where(d.Endpoints, func(e *endpoint) bool { return e.Change != "" }), describeChange) {
		notes = append(notes, change+", so its paths are unchecked. Run again once the host has settled.")
	}
	if late := each.Where(d.Nodes, func(n *node) bool { return n.GetStandInsExpired() }); len(late) > 0 {
		notes = append(notes, fmt.Sprintf("The sweep outlasted the stand-ins on %s. Later probes met closed ports, which cannot show that a connection survives its handshake.",
			nodeList(late)))
	}
	return notes
}
