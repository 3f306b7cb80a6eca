package hosts

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

func fullTables(c *check.Case) (found []*finding.Finding) {
	for _, n := range c.Nodes {
		for _, table := range n.Host.GetTables() {
			if f := fullTable(c, n, table); f != nil {
				c, found = c.With(f), append(found, f)
			}
		}
	}
	return found
}

// fullTable returns nil if a table has room enough.
func fullTable(c *check.Case, n *evidence.Node, table *pb.KernelTable) *finding.Finding {
	names, known := evidence.KernelTables[table.GetKind()]
	if !known || len(n.Endpoints) == 0 {
		return nil
	}
	f := &finding.Finding{
		Code: finding.KernelLimit, Where: finding.Place{Node: n.GetName()}, Claims: droppedBy(c, n, table),
		Evidence: []string{fmt.Sprintf("It has %d entries, and %s is %d.", table.GetEntries(), names.Sysctl, table.GetLimit())},
		Remedy:   "Raise " + names.Sysctl + ".",
	}
	f.Harmless, f.Masks = len(f.Claims) == 0, c.NeverWorked(f.Claims)
	switch needed := neighborsNeeded(c, n, table); {
	case !f.Harmless:
		f.Message = fmt.Sprintf("%s's %s is full, and it drops packets", n.GetName(), names.Name)
	case evidence.NearlyFull(table):
		f.Message = fmt.Sprintf("%s's %s is nearly full", n.GetName(), names.Name)
	case needed >= int(table.GetLimit()):
		f.Message = fmt.Sprintf("%s's %s is too small for its %d neighbours", n.GetName(), names.Name, needed)
	default:
		return nil
	}
	return f
}

// droppedBy returns the packets that a node discarded by no rule, and that needed room in a full table.
func droppedBy(c *check.Case, n *evidence.Node, table *pb.KernelTable) []*evidence.Probe {
	if !evidence.NearlyFull(table) {
		return nil
	}
	return c.Unclaimed(func(p *evidence.Probe) bool {
		if !p.LastSeen.Filtered() || evidence.Blocks(p.Firewall()) || p.Filter().Node != n {
			return false
		}
		return table.GetKind() == pb.KernelTableKind_KERNEL_TABLE_KIND_CONNTRACK && !p.ClearsFirewall() ||
			!p.Filter().Inbound && holdsFamily(table, p.Source)
	})
}

// holdsFamily reports whether a table has the neighbours of e's address family.
func holdsFamily(table *pb.KernelTable, e *evidence.Endpoint) bool {
	if e.Addr().Is4() {
		return table.GetKind() == pb.KernelTableKind_KERNEL_TABLE_KIND_ARP
	}
	return table.GetKind() == pb.KernelTableKind_KERNEL_TABLE_KIND_NDISC
}

func neighborsNeeded(c *check.Case, n *evidence.Node, table *pb.KernelTable) int {
	return each.Count(c.Endpoints, func(peer *evidence.Endpoint) bool {
		return peer.Node != n && holdsFamily(table, peer) && slices.ContainsFunc(n.Endpoints, peer.OnLinkWith)
	})
}
