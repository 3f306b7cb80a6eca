// Package topology answers questions about a described host: which devices lead to the network,
// and which slaves and tags lie under an address. It does no I/O.
package topology

import (
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Host is a described host, indexed. Its look-ups return nil for what is not there.
type Host struct {
	*pb.Host
	Addresses []Address

	byIndex     map[uint32]*pb.Link
	byName      map[string]*pb.Link
	members     map[uint32][]*pb.Link
	hasHardware bool
}

// Address is an address with its prefix length, on its link.
type Address struct {
	netip.Prefix
	Link  *pb.Link
	Flags []pb.AddressFlag
}

// Has reports whether the address has a flag.
func (a Address) Has(flag pb.AddressFlag) bool { return slices.Contains(a.Flags, flag) }

// Usable reports whether a service could be bound to the address and be found there later.
func (a Address) Usable() bool {
	return !a.Has(pb.AddressFlag_ADDRESS_FLAG_TENTATIVE) && !a.Has(pb.AddressFlag_ADDRESS_FLAG_DAD_FAILED) &&
		!a.Has(pb.AddressFlag_ADDRESS_FLAG_TEMPORARY)
}

// Global reports whether the address has a meaning beyond its host and link.
func (a Address) Global() bool {
	return a.Addr().IsGlobalUnicast() && !a.Has(pb.AddressFlag_ADDRESS_FLAG_HOST_SCOPE)
}

// NewHost indexes a description, which may be nil.
func NewHost(described *pb.Host) *Host {
	h := &Host{Host: described, byIndex: map[uint32]*pb.Link{}, byName: map[string]*pb.Link{}, members: map[uint32][]*pb.Link{}}
	for _, link := range described.GetLinks() {
		h.byIndex[link.GetIndex()], h.byName[link.GetName()] = link, link
		if link.GetMaster() != 0 {
			h.members[link.GetMaster()] = append(h.members[link.GetMaster()], link)
		}
		h.hasHardware = h.hasHardware || link.GetKind() == pb.LinkKind_LINK_KIND_HARDWARE
		for _, address := range link.GetAddresses() {
			if prefix, err := netip.ParsePrefix(address.GetPrefix()); err == nil {
				h.Addresses = append(h.Addresses, Address{prefix, link, address.GetFlags()})
			}
		}
	}
	return h
}

// Link returns the link with a name.
func (h *Host) Link(name string) *pb.Link { return h.byName[name] }

// LinkAt returns the link with an index.
func (h *Host) LinkAt(index uint32) *pb.Link { return h.byIndex[index] }

// LinkOf returns the link that holds an address.
func (h *Host) LinkOf(addr netip.Addr) *pb.Link {
	for _, address := range h.Addresses {
		if address.Addr() == addr {
			return address.Link
		}
	}
	return nil
}

// Barred returns an address of the host, if it has failed duplicate address detection.
func (h *Host) Barred(addr netip.Addr) *Address {
	for _, address := range h.Addresses {
		if address.Addr() == addr && address.Has(pb.AddressFlag_ADDRESS_FLAG_DAD_FAILED) {
			return &address
		}
	}
	return nil
}

// Members returns the slaves of a bond, or the ports of a bridge or team.
func (h *Host) Members(master *pb.Link) []*pb.Link { return h.members[master.GetIndex()] }

// Captor returns the bridge, bond or switch that takes all the frames which arrive on a link, or nil.
func (h *Host) Captor(link *pb.Link) *pb.Link {
	if master := h.LinkAt(link.GetMaster()); link.GetMaster() != 0 && master.GetVrfTable() == 0 && master.GetDriver() != "vrf" {
		return master
	}
	return nil
}

// HasMAC reports whether any of the host's devices has a hardware address.
func (h *Host) HasMAC(mac string) bool {
	return mac != "" && slices.ContainsFunc(h.GetLinks(), func(link *pb.Link) bool {
		return link.GetMac() == mac || link.GetSlave().GetPermanentMac() == mac
	})
}

// HasGatewayOn reports whether a route leads to another machine on the link.
func (h *Host) HasGatewayOn(link *pb.Link) bool {
	for _, route := range h.GetRoutes() {
		for _, hop := range route.GetNextHops() {
			gateway, err := netip.ParseAddr(hop.GetGateway())
			if err == nil && hop.GetInterface() == link.GetName() && h.LinkOf(gateway) == nil {
				return true
			}
		}
	}
	return false
}

// DirectlyOn returns the prefixes that routes send to a link with no gateway.
func (h *Host) DirectlyOn(link *pb.Link) (prefixes []netip.Prefix) {
	direct := func(hop *pb.NextHop) bool { return hop.GetGateway() == "" && hop.GetInterface() == link.GetName() }
	for _, route := range h.GetRoutes() {
		if !slices.ContainsFunc(route.GetNextHops(), direct) {
			continue
		}
		if prefix, err := netip.ParsePrefix(route.GetDestination()); err == nil {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}

// Running reports whether a link is up and has carrier.
func Running(link *pb.Link) bool { return link.GetUp() && link.GetCarrier() }
