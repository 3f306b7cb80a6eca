package evidence

import (
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Translated reports whether the address is a public one, behind which its host holds another.
func (e *Endpoint) Translated() bool { return e.private.IsValid() }

// Held returns the address as its own host knows it. Peers know it by Addr.
func (e *Endpoint) Held() netip.Addr {
	if e.Translated() {
		return e.private
	}
	return e.Addr()
}

// SeenSource returns the address that the path's requests should arrive from. They pass no NAT on
// their way to a neighbour.
func (p Path) SeenSource() netip.Addr {
	if p.Source.Translated() && !p.Destination.Translated() {
		for _, address := range p.Source.Node.Host.Addresses {
			if address.Addr() == p.Source.Held() && address.Contains(p.Destination.Addr()) {
				return p.Source.Held()
			}
		}
	}
	return p.Source.Addr()
}

// InVRF reports whether the address is in a VRF.
func (e *Endpoint) InVRF() bool { return e.Node.Host.VRF(e.Link) != nil }

// WaysOut returns the links by which the address is meant to send: its own, or its uplinks.
func (e *Endpoint) WaysOut() []*pb.Link {
	if len(e.Uplinks) > 0 {
		return e.Uplinks
	}
	return []*pb.Link{e.Link}
}

// SendsBy reports whether a link is one of WaysOut.
func (e *Endpoint) SendsBy(link *pb.Link) bool { return slices.Contains(e.WaysOut(), link) }

// MTU returns the largest packet that all of the address's ways out take.
func (e *Endpoint) MTU() uint32 {
	least := e.WaysOut()[0].GetMtu()
	for _, link := range e.Uplinks {
		least = min(least, link.GetMtu())
	}
	return least
}
