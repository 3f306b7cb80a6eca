package diagnose

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// namedSlave returns the slave that `probe NODE:SLAVE` asks about, or nil.
func (d *diagnosis) namedSlave() (*node, *pb.Link) {
	for _, n := range d.Nodes {
		if link := n.Host.Link(d.policy.Pair.GetSourceInterface()); n.GetName() == d.policy.Pair.GetSource() && link.GetSlave() != nil {
			return n, link
		}
	}
	return nil, nil
}

// namedSlaveIdle reports whether the slave that the run is about sent nothing.
func (d *diagnosis) namedSlaveIdle() bool {
	n, slave := d.namedSlave()
	return slave != nil && !slices.ContainsFunc(n.Endpoints, func(e *endpoint) bool { return d.hasSent(e, slave) })
}

// spareOtherSlaves makes warnings of the faults of a named slave's siblings: they were not the question.
func (d *diagnosis) spareOtherSlaves() {
	n, slave := d.namedSlave()
	for _, c := range d.causes {
		if slave == nil || c.GetNode() != n.GetName() {
			continue
		}
		if other := n.Host.Link(c.GetInterface()); other != slave && other.GetSlave() != nil && other.GetMaster() == slave.GetMaster() {
			c.Severity = pb.Severity_SEVERITY_WARNING
			c.Evidence = append(c.Evidence, "The verdict is on "+slave.GetName()+" alone. A run on the whole bond fails.")
		}
	}
}
