package hosts

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/members"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// lack is an address that a node should have, and cannot use.
type lack struct {
	what     string // completes "has no address"
	fits     func(netip.Addr) bool
	declared bool // A record names it.
}

// missingAddresses makes sure that two nodes with no path between them are never an empty cell.
func missingAddresses(c *check.Case) (found []*finding.Finding) {
	reached, inScope := each.Where(c.Nodes, (*evidence.Node).Reached), addressesInScope(c)
	var addressed []*evidence.Node
	for _, n := range reached {
		lacks, needed := lacksOf(c, n, inScope[n.GetName()]), c.Policy.Needs(c.Member(n))
		switch {
		case len(lacks) > 0 || !needed:
		case len(inScope[n.GetName()]) > 0:
			addressed = append(addressed, n)
		case len(reached) > 1:
			lacks = append(lacks, anyAddress(c))
		}
		for _, l := range lacks {
			found = append(found, addressMissing(c, n, l))
		}
	}
	return append(found, familiesMissing(addressed, inScope)...)
}

// addressesInScope returns the usable addresses that the run selects, on a path or not, by their node's name.
func addressesInScope(c *check.Case) map[string][]netip.Addr {
	addrs := map[string][]netip.Addr{}
	for _, e := range c.Endpoints {
		addrs[e.Node.GetName()] = append(addrs[e.Node.GetName()], e.Addr())
		if e.Translated() {
			addrs[e.Node.GetName()] = append(addrs[e.Node.GetName()], e.Held())
		}
	}
	for _, x := range c.Report.GetExclusions() {
		pathless := x.GetReason() == pb.ExclusionReason_EXCLUSION_REASON_NO_PEER || x.GetReason() == pb.ExclusionReason_EXCLUSION_REASON_NO_RULE
		if prefix, err := netip.ParsePrefix(x.GetEndpoint().GetPrefix()); err == nil && pathless {
			node := x.GetEndpoint().GetNode()
			addrs[node] = append(addrs[node], prefix.Addr())
		}
	}
	return addrs
}

// lacksOf holds a node against its records, and against the networks that it must be on.
func lacksOf(c *check.Case, n *evidence.Node, inScope []netip.Addr) (lacks []lack) {
	accounted := slices.Clone(inScope) // A declared address that is missing is not missed again for its network.
	for _, declared := range c.Member(n).Declared {
		if !slices.ContainsFunc(n.Host.Addresses, func(held topology.Address) bool { return held.Addr() == declared && held.Usable() }) {
			lacks = append(lacks, lack{what: declared.String(), fits: func(addr netip.Addr) bool { return addr == declared }, declared: true})
			accounted = append(accounted, declared)
		}
	}
	for _, choices := range c.Policy.Required(c.Member(n)) {
		inside := func(addr netip.Addr) bool {
			return slices.ContainsFunc(choices, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
		}
		if !slices.ContainsFunc(accounted, inside) {
			lacks = append(lacks, lack{what: "in " + strings.Join(each.Map(choices, netip.Prefix.String), " or "), fits: inside})
		}
	}
	return lacks
}

func anyAddress(c *check.Case) lack {
	l := lack{what: "for reaching its peers", fits: func(netip.Addr) bool { return true }}
	if len(c.Policy.Interfaces) > 0 {
		l.what = "on " + words.List(c.Policy.Interfaces)
	}
	return l
}

func addressMissing(c *check.Case, n *evidence.Node, l lack) *finding.Finding {
	// The kernel takes IPv6 addresses off a link that is down.
	down := each.Where(n.Host.GetLinks(), func(link *pb.Link) bool { return !link.GetUp() && n.Host.Reach(link) == topology.Uplink })
	for _, link := range down {
		if cause := c.Found(evidence.Device{Node: n, Link: link}, finding.LinkDown); cause != nil {
			return &finding.Finding{Joins: cause, Evidence: []string{fmt.Sprintf("%s has no address %s either.", n.GetName(), l.what)}}
		}
	}

	f := &finding.Finding{
		Code: finding.AddressMissing, Where: finding.Place{Node: n.GetName()},
		Message: fmt.Sprintf("%s has no usable address %s", n.GetName(), l.what),
		Remedy:  "Configure one. If the node is not meant to have one, choose other addresses with --network or --interface.",
	}
	if l.declared {
		f.Evidence = members.DescribeRecords(c, n)
		f.Remedy = "Configure that address on the host, or correct the record."
	}
	for _, address := range each.Where(n.Host.Addresses, topology.Address.Global) {
		if l.fits(address.Addr()) && !address.Usable() && !address.Has(pb.AddressFlag_ADDRESS_FLAG_TEMPORARY) {
			f.Where.Interface = address.Link.GetName()
			f.Evidence = append(f.Evidence, fmt.Sprintf("%s on %s is %s.", address.Addr(), address.Link.GetName(), whyUnusable(address)))
		}
	}
	f.Evidence = append(f.Evidence, heldAddresses(n))
	if len(down) > 0 {
		f.Evidence = append(f.Evidence, "Administratively down: "+say.Links(down)+".")
	}
	return f
}

func heldAddresses(n *evidence.Node) string {
	var held []string
	for _, address := range each.Where(n.Host.Addresses, topology.Address.Global) {
		held = append(held, fmt.Sprintf("%s on %s", address.Prefix, address.Link.GetName()))
	}
	if len(held) == 0 {
		return "It has no address at all."
	}
	return "It has " + words.List(held) + "."
}

func whyUnusable(address topology.Address) string {
	switch {
	case address.Has(pb.AddressFlag_ADDRESS_FLAG_DAD_FAILED):
		return "dadfailed: another machine held it when it was added"
	case topology.Running(address.Link):
		return "tentative: duplicate address detection has not finished"
	default:
		return "tentative: its link is down"
	}
}

// familiesMissing blames the smaller side when some nodes have only IPv4 and others only IPv6.
func familiesMissing(nodes []*evidence.Node, inScope map[string][]netip.Addr) (found []*finding.Finding) {
	without := func(inFamily func(netip.Addr) bool) []*evidence.Node {
		return each.Where(nodes, func(n *evidence.Node) bool { return !slices.ContainsFunc(inScope[n.GetName()], inFamily) })
	}
	few, many, family := without(netip.Addr.Is4), without(netip.Addr.Is6), "IPv4"
	if len(few) > len(many) {
		few, many, family = many, few, "IPv6"
	}
	for _, n := range few {
		found = append(found, &finding.Finding{
			Code: finding.AddressMissing, Where: finding.Place{Node: n.GetName(), Peers: say.Names(many)},
			Message:  fmt.Sprintf("%s has no %s address, so it has no path to %s", n.GetName(), family, say.Nodes(many)),
			Evidence: []string{"It has " + words.List(each.Map(inScope[n.GetName()], netip.Addr.String)) + "."},
			Remedy:   "Give the nodes addresses of one family.",
		})
	}
	return found
}

func vanishedAddresses(c *check.Case) (found []*finding.Finding) {
	unbound := c.Unclaimed(func(p *evidence.Probe) bool { return p.LastSeen == evidence.SourceAddress })
	for _, e := range each.Distinct(unbound, func(p *evidence.Probe) *evidence.Endpoint { return p.Source }) {
		found = append(found, &finding.Finding{
			Code: finding.AddressMissing, Where: finding.On(e.Device()), Claims: lossesAt(c, e),
			Masks:    finding.Touching([]*evidence.Endpoint{e}), // It claims what was lost before, too.
			Message:  fmt.Sprintf("%s: %s went away during the run", e.Device(), e.Held()),
			Evidence: []string{"The kernel refused to bind it."},
			Remedy:   "If it is a floating address, run again. Otherwise find what removed it.",
		})
	}
	return found
}
