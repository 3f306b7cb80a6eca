package hosts

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// inventoryMismatches holds what the records say of each network card against the host.
func inventoryMismatches(c *check.Case) (found []*finding.Finding) {
	for _, n := range each.Where(c.Nodes, (*evidence.Node).Reached) {
		for _, record := range c.Member(n).Records {
			for _, nic := range record.GetNics() {
				if f := compareCard(n, record, nic); f != nil {
					found = append(found, f)
				}
			}
		}
	}
	return found
}

// compareCard returns nil if a card is as its record says.
func compareCard(n *evidence.Node, record *pb.NodeRecord, nic *pb.NicRecord) *finding.Finding {
	switch card := (evidence.Device{Node: n, Link: cardOf(n.Host, nic)}); {
	case card.Link == nil:
		return cardMissing(n, record, nic)
	case nic.GetInspected():
		return unrecordedAddresses(card, record, nic)
	case nic.GetBoots():
		return nil
	default:
		return unconfiguredAddresses(card, record, nic)
	}
}

// cardOf goes by the MAC where there is one: an inspection's ramdisk names the cards in its own way.
// A bond or a VLAN may have a card's MAC too, so the lowest device is the card.
func cardOf(host *topology.Host, nic *pb.NicRecord) *pb.Link {
	if nic.GetMac() == "" {
		return host.Link(nic.GetName())
	}
	links := slices.Concat(
		each.Where(host.GetLinks(), func(link *pb.Link) bool { return link.GetSlave().GetPermanentMac() == nic.GetMac() }),
		each.Where(host.GetLinks(), func(link *pb.Link) bool { return link.GetMac() == nic.GetMac() }))
	for _, link := range links {
		if len(host.Stack(link).Links) == 1 && link.GetBond() == nil {
			return link
		}
	}
	return cmp.Or(links...)
}

func cardMissing(n *evidence.Node, record *pb.NodeRecord, nic *pb.NicRecord) *finding.Finding {
	f := &finding.Finding{
		Code: finding.InventoryMismatch, Where: finding.Place{Node: n.GetName(), Interface: nic.GetName()},
		Evidence: []string{record.GetOrigin() + " lists it."},
		Remedy:   "Correct the record. If the card was replaced, inspect the machine again.",
	}
	if namesake := n.Host.Link(nic.GetName()); namesake != nil {
		f.Message = fmt.Sprintf("%s %s has the MAC %s, and its record has %s", n.GetName(), namesake.GetName(), namesake.GetMac(), nic.GetMac())
		return f
	}
	f.Message = fmt.Sprintf("%s has no card %s, which its record lists", n.GetName(), cmp.Or(nic.GetMac(), nic.GetName()))
	f.Harmless = !nic.GetBoots() && len(nic.GetAddresses()) == 0 // An idle card may have been handed to a virtual machine or a pod.
	return f
}

// unconfiguredAddresses finds those that a written record gives a card, and that are not on it.
func unconfiguredAddresses(card evidence.Device, record *pb.NodeRecord, nic *pb.NicRecord) *finding.Finding {
	host := card.Node.Host
	absent := each.Where(nic.GetAddresses(), func(text string) bool {
		addr, _ := netip.ParseAddr(text)
		if holder := host.LinkOf(addr); holder != nil {
			return !host.Stack(holder).Has(card.Link.GetName())
		}
		return !slices.Contains(record.GetAddresses(), text) // A declared address that is nowhere has a finding of its own.
	})
	if len(absent) == 0 {
		return nil
	}
	return &finding.Finding{
		Code: finding.InventoryMismatch, Where: finding.On(card),
		Message:  fmt.Sprintf("%s lacks %s, which its record gives it", card, words.List(absent)),
		Evidence: []string{fmt.Sprintf("%s has %s for that card.", record.GetOrigin(), words.List(nic.GetAddresses())), heldAddresses(card.Node)},
		Remedy:   "Configure the address on that card, or correct the record.",
	}
}

// unrecordedAddresses finds those on a card that hardware inspection did not see.
func unrecordedAddresses(card evidence.Device, record *pb.NodeRecord, nic *pb.NicRecord) *finding.Finding {
	unrecorded := each.Where(card.Node.Endpoints, func(e *evidence.Endpoint) bool {
		return e.Stack.Has(card.Link.GetName()) && e.Kind == evidence.HostAddress && !onAnyCard(record, e.Held())
	})
	if len(unrecorded) == 0 {
		return nil
	}
	// An inspection sees no bond, bridge or VLAN, and gets a lease of its own on the provisioning network.
	onCardItself := slices.ContainsFunc(unrecorded, func(e *evidence.Endpoint) bool { return e.Link == card.Link })
	leased := nic.GetBoots() && len(nic.GetAddresses()) > 0

	recorded := "no address"
	if len(nic.GetAddresses()) > 0 {
		recorded = words.List(nic.GetAddresses())
	}
	return &finding.Finding{
		Code: finding.InventoryMismatch, Where: finding.On(card), Harmless: !onCardItself || leased,
		Message: fmt.Sprintf("%s has %s, and hardware inspection recorded %s for it", card, say.Addresses(unrecorded), recorded),
		Evidence: []string{
			fmt.Sprintf("%s has the card %s with %s.", record.GetOrigin(), cmp.Or(nic.GetMac(), nic.GetName()), recorded),
			"A cluster that matches nodes to machines by address will not approve this node's certificate request.",
		},
		Remedy: "Inspect the machine again while the card has its address, or add the address to the record.",
	}
}

func onAnyCard(record *pb.NodeRecord, addr netip.Addr) bool {
	return slices.ContainsFunc(record.GetNics(), func(nic *pb.NicRecord) bool { return slices.Contains(nic.GetAddresses(), addr.String()) })
}
