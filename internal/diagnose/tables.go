package diagnose

import (
	"fmt"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/evidence"
)

var tableNames = map[pb.KernelTableKind]struct{ name, sysctl string }{
	pb.KernelTableKind_KERNEL_TABLE_KIND_CONNTRACK: {"connection tracking table", "net.netfilter.nf_conntrack_max"},
	pb.KernelTableKind_KERNEL_TABLE_KIND_ARP:       {"ARP table", "net.ipv4.neigh.default.gc_thresh3"},
	pb.KernelTableKind_KERNEL_TABLE_KIND_NDISC:     {"IPv6 neighbour table", "net.ipv6.neigh.default.gc_thresh3"},
}

// nearlyFull allows for the entries that expire between a drop and the reading of the count.
const nearlyFull = 0.9

func fullTables(d *diagnosis) {
	for _, n := range d.Nodes {
		for _, table := range n.Host.GetTables() {
			names, known := tableNames[table.GetKind()]
			if !known || len(n.Endpoints) == 0 {
				continue
			}
			finding := &pb.Finding{
				Node:     n.GetName(),
				Evidence: []string{fmt.Sprintf("It has %d entries, and %s is %d.", table.GetEntries(), names.sysctl, table.GetLimit())},
				Remedy:   "Raise " + names.sysctl + ".",
			}
			if float64(table.GetEntries()) >= nearlyFull*float64(table.GetLimit()) {
				lost := d.openWhere(func(p *probe) bool {
					unruled := p.Place.Filtered() && !evidence.Blocks(filtering(p).GetFirewall()) && filterOf(p).node == n
					return unruled && (table.GetKind() == pb.KernelTableKind_KERNEL_TABLE_KIND_CONNTRACK || !inbound(p) && holds(table, p.Source))
				})
				finding.Message = fmt.Sprintf("%s's %s is %s", n.GetName(), names.name,
					pick(len(lost) > 0, "full, and it drops packets", "nearly full"))
				d.failIfHarmful(KernelLimit, finding, lost)
			} else if peers := d.neighborsNeeded(n, table); peers >= int(table.GetLimit()) {
				finding.Message = fmt.Sprintf("%s's %s is too small for its %d neighbours", n.GetName(), names.name, peers)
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
