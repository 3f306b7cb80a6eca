package diagnose

import (
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/evidence"
	"github.com/probemesh/probemesh/internal/topology"
	"github.com/probemesh/probemesh/internal/words"
)

// missingAddresses makes sure that two nodes with no path between them are never an empty cell.
func missingAddresses(d *diagnosis) {
	reached := each.Where(d.Nodes, (*node).Reached)
	lacking := map[*node]bool{}
	for _, n := range reached {
		for _, network := range d.scope.Networks {
			if !slices.ContainsFunc(d.selected(n), network.Contains) {
				d.addressMissing(n, "in "+network.String(), network.Contains)
				lacking[n] = true
			}
		}
		if len(d.selected(n)) == 0 && !lacking[n] && len(reached) > 1 {
			where := pick(len(d.scope.Interfaces) > 0, "on "+words.List(d.scope.Interfaces), "for reaching its peers")
			d.addressMissing(n, where, func(netip.Addr) bool { return true })
			lacking[n] = true
		}
	}
	d.familiesMissing(each.Where(reached, func(n *node) bool { return !lacking[n] }))

	for _, group := range each.GroupBy(d.openWhere(func(p *probe) bool { return p.Place == evidence.SourceAddress }), func(p *probe) *endpoint { return p.Source }) {
		e := group.Key
		finding := deviceOf(e).finding()
		finding.Message = fmt.Sprintf("%s: %s went away during the run", deviceOf(e), e.Addr())
		finding.Evidence = []string{"The kernel refused to bind it."}
		finding.Remedy = "If it is a floating address, run again. Otherwise find what removed it."
		d.explainAll(d.fail(AddressMissing, finding), func(p *probe) bool { return p.Touches(e) })
	}
}

// selected returns the node's usable addresses within the scope, whether or not they found a peer.
func (d *diagnosis) selected(n *node) []netip.Addr {
	addrs := each.Map(n.Endpoints, func(e *endpoint) netip.Addr { return e.Addr() })
	for _, exclusion := range d.exclusions[n.GetName()] {
		if prefix, err := netip.ParsePrefix(exclusion.GetEndpoint().GetPrefix()); err == nil &&
			exclusion.GetReason() == pb.ExclusionReason_EXCLUSION_REASON_NO_PEER {
			addrs = append(addrs, prefix.Addr())
		}
	}
	return addrs
}

func (d *diagnosis) addressMissing(n *node, where string, wanted func(netip.Addr) bool) {
	// The kernel takes IPv6 addresses off a link that is down.
	down := each.Where(n.Host.GetLinks(), func(link *pb.Link) bool { return !link.GetUp() && n.Host.Reach(link) == topology.Uplink })
	for _, link := range down {
		if c := d.found(n, link, LinkDown); c != nil {
			c.Evidence = append(c.Evidence, fmt.Sprintf("%s has no address %s either.", n.GetName(), where))
			return
		}
	}
	finding := &pb.Finding{
		Node: n.GetName(), Message: fmt.Sprintf("%s has no usable address %s", n.GetName(), where),
		Remedy: "Configure one. If the node is not meant to have one, choose other addresses with --network or --interface.",
	}
	var held []string
	for _, address := range n.Host.Addresses {
		if !address.Global() {
			continue
		}
		held = append(held, fmt.Sprintf("%s on %s", address.Prefix, address.Link.GetName()))
		if wanted(address.Addr()) && !address.Usable() && !address.Has(pb.AddressFlag_ADDRESS_FLAG_TEMPORARY) {
			finding.Interface = address.Link.GetName()
			finding.Evidence = append(finding.Evidence, fmt.Sprintf("%s on %s is %s.", address.Addr(), address.Link.GetName(), whyUnusable(address)))
		}
	}
	finding.Evidence = append(finding.Evidence, pick(held == nil, "It has no address at all.", "It has "+words.List(held)+"."))
	if len(down) > 0 {
		finding.Evidence = append(finding.Evidence, "Administratively down: "+linkList(down)+".")
	}
	d.fail(AddressMissing, finding)
}

func whyUnusable(address topology.Address) string {
	if address.Has(pb.AddressFlag_ADDRESS_FLAG_DAD_FAILED) {
		return "dadfailed: another machine holds it"
	}
	return "tentative: " + pick(topology.Running(address.Link), "duplicate address detection has not finished", "its link is down")
}

// familiesMissing blames the smaller side when some nodes have only IPv4 and others only IPv6.
func (d *diagnosis) familiesMissing(nodes []*node) {
	only := func(has func(netip.Addr) bool) []*node {
		return each.Where(nodes, func(n *node) bool { return each.Count(d.selected(n), has) == len(d.selected(n)) })
	}
	few, many, family := only(netip.Addr.Is6), only(netip.Addr.Is4), "IPv4"
	if len(few) > len(many) {
		few, many, family = many, few, "IPv6"
	}
	for _, n := range few {
		if len(d.selected(n)) == 0 {
			continue // It is alone in the mesh.
		}
		d.fail(AddressMissing, &pb.Finding{
			Node: n.GetName(), Peers: sortedNames(many),
			Message:  fmt.Sprintf("%s has no %s address, so it has no path to %s", n.GetName(), family, nodeList(many)),
			Evidence: []string{"It has " + words.List(each.Map(d.selected(n), netip.Addr.String)) + "."},
			Remedy:   "Give the nodes addresses of one family.",
		})
	}
}
