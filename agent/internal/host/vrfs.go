package host

import (
	"net/netip"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// VRFs has the VRF device of each local address that is in one.
type VRFs map[netip.Addr]*pb.Link

// VRFsOf leaves out an address that is also held outside any VRF.
func VRFsOf(links []*pb.Link) VRFs {
	described, vrfs := topology.NewHost(&pb.Host{Links: links}), VRFs{}
	for _, address := range described.Addresses {
		if vrf := described.VRF(address.Link); vrf != nil {
			vrfs[address.Addr()] = vrf
		}
	}
	for _, address := range described.Addresses {
		if described.VRF(address.Link) == nil {
			delete(vrfs, address.Addr())
		}
	}
	return vrfs
}
