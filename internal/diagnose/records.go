package diagnose

import (
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

func (d *diagnosis) member(n *node) *roster.Member { return d.policy.Member(n.GetName()) }

func (d *diagnosis) declared(e *endpoint) bool {
	return slices.Contains(d.member(e.Node).Declared, e.Addr())
}

// sideNetworkNotes points out networks that fail and that the cluster may not use at all.
func (d *diagnosis) sideNetworkNotes(verdicts []verdict) (notes []string) {
	own := setOf(each.Map(each.Where(d.Endpoints, d.declared), func(e *endpoint) string { return e.Network }))
	failing := each.Where(verdicts, func(v verdict) bool { return v.cause != nil })
	for _, network := range each.Distinct(failing, func(v verdict) string { return d.Endpoints[v.GetSource()].Network }) {
		if len(own) > 0 && !own[network] && !d.policy.KeepsToNetworks() {
			notes = append(notes, fmt.Sprintf("Paths fail on %s, where no node has its declared address. If the cluster does not use it, give --network.", network))
		}
	}
	return notes
}

// inventoryMismatches holds what the records say of each network card against the host.
func inventoryMismatches(d *diagnosis) {
	for _, n := range each.Where(d.Nodes, (*node).Reached) {
		for _, record := range d.member(n).Records {
			for _, nic := range record.GetNics() {
				if card := cardOf(n.Host, nic); card == nil {
					d.cardMissing(n, record, nic)
				} else {
					d.compareCard(device{n, card}, record, nic)
				}
			}
		}
	}
}

// cardOf goes by the MAC where there is one: an inspection's ramdisk names the cards in its own way.
// A bond or a VLAN may have a card's MAC too, so the lowest device is the card.
func cardOf(host *topology.Host, nic *pb.NicRecord) *pb.Link {
	if nic.GetMac() == "" {
		return host.Link(nic.GetName())
	}
	links := each.Where(host.GetLinks(), func(link *pb.Link) bool { return link.GetSlave().GetPermanentMac() == nic.GetMac() })
	links = append(links, each.Where(host.GetLinks(), func(link *pb.Link) bool { return link.GetMac() == nic.GetMac() })...)
	if len(links) == 0 {
		return nil
	}
	return links[max(slices.IndexFunc(links, func(link *pb.Link) bool { return len(host.Stack(link).Links) == 1 && link.GetBond() == nil }), 0)]
}

func (d *diagnosis) cardMissing(n *node, record *pb.NodeRecord, nic *pb.NicRecord) {
	namesake, recorded := n.Host.Link(nic.GetName()), pick(nic.GetMac() == "", nic.GetName(), nic.GetMac())
	finding := &pb.Finding{
		Node: n.GetName(), Interface: nic.GetName(),
		Message:  fmt.Sprintf("%s has no card %s, which its record lists", n.GetName(), recorded),
		Evidence: []string{record.GetOrigin() + " lists it."},
		Remedy:   "Correct the record. If the card was replaced, inspect the machine again.",
	}
	if namesake != nil {
		finding.Message = fmt.Sprintf("%s has the MAC %s, and its record has %s", device{n, namesake}, namesake.GetMac(), nic.GetMac())
	}
	// An idle card may have been handed to a virtual machine or a pod.
	d.add(InventoryMismatch, severity(namesake != nil || nic.GetBoots() || len(nic.GetAddresses()) > 0), finding)
}

func (d *diagnosis) compareCard(card device, record *pb.NodeRecord, nic *pb.NicRecord) {
	recorded := pick(len(nic.GetAddresses()) == 0, "no address", words.List(nic.GetAddresses()))
	finding := card.finding()
	if !nic.GetInspected() {
		absent := each.Where(nic.GetAddresses(), func(text string) bool {
			addr, _ := netip.ParseAddr(text)
			holder := card.node.Host.LinkOf(addr)
			// A declared address that is nowhere has a finding of its own.
			return holder == nil && !slices.Contains(record.GetAddresses(), text) || holder != nil && !card.node.Host.Stack(holder).Has(card.link.GetName())
		})
		if len(absent) > 0 && !nic.GetBoots() {
			finding.Message = fmt.Sprintf("%s lacks %s, which its record gives it", card, words.List(absent))
			finding.Evidence = []string{fmt.Sprintf("%s has %s for that card.", record.GetOrigin(), recorded), heldAddresses(card.node)}
			finding.Remedy = "Configure the address on that card, or correct the record."
			d.fail(InventoryMismatch, finding)
		}
		return
	}

	unrecorded := each.Where(card.node.Endpoints, func(e *endpoint) bool {
		return e.Stack.Has(card.link.GetName()) && !e.Floating && !slices.ContainsFunc(record.GetNics(),
			func(other *pb.NicRecord) bool { return slices.Contains(other.GetAddresses(), e.Addr().String()) })
	})
	if len(unrecorded) == 0 {
		return
	}
	finding.Message = fmt.Sprintf("%s has %s, and hardware inspection recorded %s for it", card, addressList(unrecorded), recorded)
	finding.Evidence = []string{
		fmt.Sprintf("%s has the card %s with %s.", record.GetOrigin(), pick(nic.GetMac() == "", nic.GetName(), nic.GetMac()), recorded),
		"A cluster that matches nodes to machines by address will not approve this node's certificate request.",
	}
	finding.Remedy = "Inspect the machine again while the card has its address, or add the address to the record."
	// An inspection sees no bond, bridge or VLAN, and gets a lease of its own on the provisioning network.
	direct := slices.ContainsFunc(unrecorded, func(e *endpoint) bool { return e.Link == card.link })
	d.add(InventoryMismatch, severity(direct && (!nic.GetBoots() || len(nic.GetAddresses()) == 0)), finding)
}

// clusterRangeOverlaps finds pod and service ranges that the nodes' own subnets lie in. Once the
// cluster routes them, packets for those neighbours go astray.
func clusterRangeOverlaps(d *diagnosis) {
	for _, reserved := range d.policy.Spec.GetClusterRanges() {
		prefixes, _ := topology.ParseNetworks([]string{reserved.GetCidr()}) // The scope has checked it.
		inside := each.Where(d.Endpoints, func(e *endpoint) bool { return e.Overlaps(prefixes[0]) })
		if len(inside) == 0 {
			continue
		}
		kind := pick(reserved.GetKind() == pb.ClusterRangeKind_CLUSTER_RANGE_KIND_SERVICES, "service", "pod")
		nodes, finding := each.Map(inside, func(e *endpoint) *node { return e.Node }), new(pb.Finding)
		if len(sortedNames(nodes)) == 1 {
			finding = deviceOf(inside[0]).finding()
		}
		finding.Peers = sortedNames(nodes)
		finding.Message = fmt.Sprintf("the %s range %s overlaps the nodes' %s", kind, prefixes[0],
			words.List(each.Distinct(inside, func(e *endpoint) string { return e.Masked().String() })))
		finding.Evidence = []string{reserved.GetOrigin() + " sets the range.",
			words.List(each.Map(inside, func(e *endpoint) string { return deviceOf(e).String() + " has " + e.String() })) + "."}
		finding.Remedy = "Choose a " + kind + " range that no node's network uses."
		d.fail(RouteConflict, finding)
	}
}
