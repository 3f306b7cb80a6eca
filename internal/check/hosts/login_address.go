package hosts

import (
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// foreignLogin is the only address that a record gives a node, which the node does not hold.
type foreignLogin struct {
	node   *evidence.Node
	addr   netip.Addr
	origin string
}

func foreignLogins(c *check.Case) (logins []foreignLogin) {
	for _, n := range each.Where(c.Nodes, (*evidence.Node).Reached) {
		member := c.Member(n)
		for _, record := range member.Records {
			addr, err := netip.ParseAddr(record.GetLoginAddress())
			if err == nil && n.Host.LinkOf(addr) == nil && !slices.Contains(member.Public, addr) {
				logins = append(logins, foreignLogin{n, addr, record.GetOrigin()})
			}
		}
	}
	return logins
}

// disproof says why the address cannot lead to the node. It is empty if NAT may lead there.
func (l foreignLogin) disproof(c *check.Case) string {
	for _, other := range each.Where(c.Nodes, (*evidence.Node).Reached) {
		if link := other.Host.LinkOf(l.addr); link != nil && other.Host.Reach(link) != topology.Internal {
			return fmt.Sprintf("%s has that address.", other.GetName())
		}
	}
	for _, address := range l.node.Host.Addresses {
		if address.Global() && address.Contains(l.addr) && l.node.Host.Reach(address.Link) != topology.Internal {
			return fmt.Sprintf("That is in the subnet of its own %s, and is not its address there.", address.Link.GetName())
		}
	}
	return ""
}

func wrongLoginAddresses(c *check.Case) (found []*finding.Finding) {
	for _, l := range foreignLogins(c) {
		if why := l.disproof(c); why != "" {
			found = append(found, &finding.Finding{
				Code: finding.InventoryMismatch, Where: finding.Place{Node: l.node.GetName()},
				Message:  fmt.Sprintf("%s does not have %s, the address at which the inventory logs in to it", l.node.GetName(), l.addr),
				Evidence: []string{fmt.Sprintf("%s gives it the ansible_host %s.", l.origin, l.addr), why, heldAddresses(l.node)},
				Remedy:   "Correct ansible_host. If that address is forwarded to the node, give the node's own as ip.",
			})
		}
	}
	return found
}

func holdsLoginAddress(c *check.Case, n *evidence.Node) bool {
	return n.Reached() && slices.ContainsFunc(c.Member(n).Records, func(record *pb.NodeRecord) bool {
		addr, err := netip.ParseAddr(record.GetLoginAddress())
		return err == nil && n.Host.LinkOf(addr) != nil
	})
}

func unprovenLoginAddresses(c *check.Case) []check.Caveat {
	unproven := each.Where(foreignLogins(c), func(l foreignLogin) bool { return l.disproof(c) == "" })
	if len(unproven) == 0 {
		return nil
	}
	named := each.Map(unproven, func(l foreignLogin) string { return fmt.Sprintf("%s (%s, %s)", l.node.GetName(), l.addr, l.origin) })
	// NAT is mostly in front of all nodes. Among nodes that hold theirs, a slip is at least as likely.
	standsOut := slices.ContainsFunc(c.Nodes, func(n *evidence.Node) bool { return holdsLoginAddress(c, n) })
	return []check.Caveat{{Blocking: standsOut, Note: "The ansible_host is no address of " + words.List(named) +
		". Whether it leads there through NAT is not checked: --ssh tries it, and an ip beside it says that it is meant."}}
}
