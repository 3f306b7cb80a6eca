package diagnose

import (
	"fmt"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

func fullTables(d *diagnosis) {
	for _, n := range d.Nodes {
		for _, table := range n.Host.GetTables() {
			names, known := evidence.KernelTables[table.GetKind()]
			if !known || len(n.Endpoints) == 0 {
				continue
			}
			finding := &pb.Finding{
				Node:     n.GetName(),
				Evidence: []string{fmt.Sprintf("It has %d entries, and %s is %d.", table.GetEntries(), names.Sysctl, table.GetLimit())},
				Remedy:   "Raise " + names.Sysctl + ".",
			}
			if evidence.NearlyFull(table) {
				lost := d.openWhere(func(p *probe) bool {
					unruled := p.Place.Filtered() && !evidence.Blocks(filtering(p).GetFirewall()) && filterOf(p).node == n
					return unruled && (table.GetKind() == pb.KernelTableKind_KERNEL_TABLE_KIND_CONNTRACK || !inbound(p) && holds(table, p.Source))
				})
				finding.Message = fmt.Sprintf("%s's %s is %s", n.GetName(), names.Name,
					pick(len(lost) > 0, "full, and it drops packets", "nearly full"))
				d.failIfHarmful(KernelLimit, finding, lost)
			} else if peers := d.neighborsNeeded(n, table); peers >= int(table.GetLimit()) {
				finding.Message = fmt.Sprintf("%s's %s is too small for its %d neighbours", n.GetName(), names.Name, peers)
				d.warn(KernelLimit, finding)
			}
		}
	}
}

// holds reports whether a table has the neighbours of e's address family.
func holds(table *pb.KernelTable, e *endpoint) bool {
	return table.GetKind() == pb.KernelTableKind_KERNEL_TABLE_KIND_ARP && e.Addr().Is4() ||
		table.GetKind() == pb.KernelTableKind_KERNEL_TABLE_KIND_NDISC && e.Addr().Is6()
}

func (d *diagnosis) neighborsNeeded(n *node, table *pb.KernelTable) int {
	return each.Count(d.Endpoints, func(peer *endpoint) bool {
		return peer.Node != n && holds(table, peer) && each.Count(n.Endpoints, peer.OnLinkWith) > 0
	})
}

// pacingNotes says why a run was slow.
func (d *diagnosis) pacingNotes() []string {
	pacing := d.Report.GetPacing()
	names, known := evidence.KernelTables[pacing.GetTable().GetKind()]
	if !known {
		return nil
	}
	return []string{fmt.Sprintf("The sweep was spread over %s, so that it would not overflow %s's %s of %d entries. For a quicker run, raise %s or use %s.",
		pacing.GetSweep().AsDuration().Round(time.Second), pacing.GetNode(), names.Name, pacing.GetTable().GetLimit(), names.Sysctl, d.policy.FewerPairs())}
}
