package diagnose

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// missingAddresses makes sure that two nodes with no path between them are never an empty cell.
func missingAddresses(d *diagnosis) {
	reached := each.Where(d.Nodes, (*node).Reached)
	lacking := map[*node]bool{}
	for _, n := range reached {
		absent := d.declaredMissing(n)
		lacking[n] = len(absent) > 0
		for _, choices := range d.policy.Required(d.member(n)) {
			inside := func(addr netip.Addr) bool {
				return slices.ContainsFunc(choices, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
			}
			if !slices.ContainsFunc(slices.Concat(d.selected(n), absent), inside) {
				d.addressMissing(n, "in "+strings.Join(each.Map(choices, netip.Prefix.String), " or "), inside)
				lacking[n] = true
			}
		}
		if len(d.selected(n)) == 0 && !lacking[n] && len(reached) > 1 && d.policy.Needs(d.member(n)) {
			where := pick(len(d.policy.Interfaces) > 0, "on "+words.List(d.policy.Interfaces), "for reaching its peers")
			d.addressMissing(n, where, func(netip.Addr) bool { return true })
			lacking[n] = true
		}
	}
	d.familiesMissing(each.Where(reached, func(n *node) bool { return !lacking[n] && d.policy.Needs(d.member(n)) }))

	for _, group := range each.GroupBy(d.openWhere(func(p *probe) bool { return p.Place == evidence.SourceAddress }), func(p *probe) *endpoint { return p.Source }) {
		e := group.Key
		finding := deviceOf(e).finding()
		finding.Message = fmt.Sprintf("%s: %s went away during the run", deviceOf(e), e.Addr())
		finding.Evidence = []string{"The kernel refused to bind it."}
		finding.Remedy = "If it is a floating address, run again. Otherwise find what removed it."
		d.explainAll(d.fail(AddressMissing, finding), func(p *probe) bool { return p.Touches(e) })
	}
}

// declaredMissing reports the addresses that a node's records give it and that it cannot use.
func (d *diagnosis) declaredMissing(n *node) []netip.Addr {
	absent := each.Where(d.member(n).Declared, func(addr netip.Addr) bool {
		return !slices.ContainsFunc(n.Host.Addresses, func(held topology.Address) bool { return held.Addr() == addr && held.Usable() })
	})
	for _, addr := range absent {
		if c := d.addressMissing(n, addr.String(), func(held netip.Addr) bool { return held == addr }); c != nil {
			c.Evidence = append(each.Map(d.member(n).Records, d.describeRecord), c.Evidence...)
			c.Remedy = "Configure that address on the host, or correct the record."
		}
	}
	return absent
}

// selected returns the node's usable addresses within the scope, whether or not they are on a path.
func (d *diagnosis) selected(n *node) []netip.Addr {
	addrs := each.Map(n.Endpoints, func(e *endpoint) netip.Addr { return e.Addr() })
	for _, exclusion := range d.exclusions[n.GetName()] {
		if prefix, err := netip.ParsePrefix(exclusion.GetEndpoint().GetPrefix()); err == nil &&
			(exclusion.GetReason() == pb.ExclusionReason_EXCLUSION_REASON_NO_PEER || exclusion.GetReason() == pb.ExclusionReason_EXCLUSION_REASON_NO_RULE) {
			addrs = append(addrs, prefix.Addr())
		}
	}
	return addrs
}

// addressMissing returns nil if an earlier finding is the cause.
func (d *diagnosis) addressMissing(n *node, where string, wanted func(netip.Addr) bool) *cause {
	// The kernel takes IPv6 addresses off a link that is down.
	down := each.Where(n.Host.GetLinks(), func(link *pb.Link) bool { return !link.GetUp() && n.Host.Reach(link) == topology.Uplink })
	for _, link := range down {
		if c := d.found(n, link, LinkDown); c != nil {
			c.Evidence = append(c.Evidence, fmt.Sprintf("%s has no address %s either.", n.GetName(), where))
			return nil
		}
	}
	finding := &pb.Finding{
		Node: n.GetName(), Message: fmt.Sprintf("%s has no usable address %s", n.GetName(), where),
		Remedy: "Configure one. If the node is not meant to have one, choose other addresses with --network or --interface.",
	}
	for _, address := range n.Host.Addresses {
		if address.Global() && wanted(address.Addr()) && !address.Usable() && !address.Has(pb.AddressFlag_ADDRESS_FLAG_TEMPORARY) {
			finding.Interface = address.Link.GetName()
			finding.Evidence = append(finding.Evidence, fmt.Sprintf("%s on %s is %s.", address.Addr(), address.Link.GetName(), whyUnusable(address)))
		}
	}
	finding.Evidence = append(finding.Evidence, heldAddresses(n))
	if len(down) > 0 {
		finding.Evidence = append(finding.Evidence, "Administratively down: "+linkList(down)+".")
	}
	return d.fail(AddressMissing, finding)
}

func heldAddresses(n *node) string {
	held := each.Map(each.Where(n.Host.Addresses, topology.Address.Global),
		func(address topology.Address) string {
			return fmt.Sprintf("%s on %s", address.Prefix, address.Link.GetName())
		})
	return pick(len(held) == 0, "It has no address at all.", "It has "+words.List(held)+".")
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
