package host

import (
	"net/netip"

	"github.com/vishvananda/netlink"
)

// ConfiguredMTU returns the MTU that was set on the route to an address, or zero. A Hop's may be one that
// the kernel has learnt from a router, and keeps for ten minutes.
func (r *Router) ConfiguredMTU(local, remote netip.Addr) (uint32, error) {
	hop, err := r.Hop(local, remote)
	if err != nil || hop.GetMtu() == 0 {
		return 0, err
	}
	options := &netlink.RouteGetOptions{SrcAddr: local.AsSlice(), OifIndex: int(r.vrfs[local].GetIndex()), FIBMatch: true}
	routes, err := r.handle.RouteGetWithOptions(remote.AsSlice(), options)
	if err != nil || len(routes) == 0 {
		return 0, err
	}
	return uint32(routes[0].MTU), nil
}
