package host

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Router asks the kernel how it would send a packet, so that nothing here emulates policy routing.
// It remembers its answers, and is meant for one moment and one goroutine.
type Router struct {
	handle    *netlink.Handle
	names     map[int]string
	vrfs      VRFs
	hops      map[[2]netip.Addr]*pb.Hop
	neighbors map[neighborKey]netlink.Neigh
}

type neighborKey struct {
	link string
	addr netip.Addr
}

// NewRouter returns a Router for a host with these links.
func NewRouter(links []*pb.Link) (*Router, error) {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("opening netlink: %w", err)
	}
	return &Router{handle: handle, names: Names(links), vrfs: VRFsOf(links), hops: map[[2]netip.Addr]*pb.Hop{}}, nil
}

// Close releases the Router's socket.
func (r *Router) Close() { r.handle.Close() }

// ReadNeighbors takes the snapshot of the neighbour tables from which later hops get their state.
func (r *Router) ReadNeighbors() error {
	entries, err := dump("neighbours", func() ([]netlink.Neigh, error) { return r.handle.NeighList(0, netlink.FAMILY_ALL) })
	r.neighbors = make(map[neighborKey]netlink.Neigh, len(entries))
	for _, entry := range entries {
		r.neighbors[neighborKey{r.names[entry.LinkIndex], addrOf(entry.IP)}] = entry
	}
	return err
}

// The kernel reports each kind of dead end as an errno.
var routeErrors = map[unix.Errno]pb.RouteError{
	unix.ENETUNREACH:  pb.RouteError_ROUTE_ERROR_NO_ROUTE,
	unix.EINVAL:       pb.RouteError_ROUTE_ERROR_BLACKHOLE,
	unix.EHOSTUNREACH: pb.RouteError_ROUTE_ERROR_UNREACHABLE,
	unix.EACCES:       pb.RouteError_ROUTE_ERROR_PROHIBIT,
}

// Hop returns the way from a local address to a remote one.
func (r *Router) Hop(local, remote netip.Addr) (*pb.Hop, error) {
	key := [2]netip.Addr{local, remote}
	if hop, known := r.hops[key]; known {
		return hop, nil
	}
	routes, err := r.handle.RouteGetWithOptions(remote.AsSlice(), &netlink.RouteGetOptions{SrcAddr: local.AsSlice(), OifIndex: int(r.vrfs[local].GetIndex())})
	errno, _ := errors.AsType[unix.Errno](err)
	hop := &pb.Hop{Error: routeErrors[errno]}
	switch {
	case len(routes) > 0:
		route := routes[0]
		hop.NextHop = &pb.NextHop{Interface: r.names[route.LinkIndex], Gateway: addrText(gatewayOf(route))}
		hop.Mtu, hop.Table = uint32(route.MTU), uint32(route.Table)
		r.addNeighbor(hop, NextHopAddr(hop, remote))
	case hop.GetError() == pb.RouteError_ROUTE_ERROR_UNSPECIFIED:
		return nil, fmt.Errorf("looking up the route from %s to %s: %w", local, remote, err)
	}
	r.hops[key] = hop
	return hop, nil
}

func (r *Router) addNeighbor(hop *pb.Hop, addr netip.Addr) {
	switch entry := r.neighbors[neighborKey{hop.GetNextHop().GetInterface(), addr}]; {
	case entry.State == unix.NUD_NONE:
	case entry.State&(unix.NUD_INCOMPLETE|unix.NUD_FAILED) != 0:
		hop.Neighbor = pb.NeighborState_NEIGHBOR_STATE_UNRESOLVED
	case entry.State&(unix.NUD_PERMANENT|unix.NUD_NOARP) != 0:
		hop.Neighbor, hop.NeighborMac = pb.NeighborState_NEIGHBOR_STATE_STATIC, macText(entry.HardwareAddr)
	default:
		hop.Neighbor, hop.NeighborMac = pb.NeighborState_NEIGHBOR_STATE_LEARNT, macText(entry.HardwareAddr)
	}
}

// NextHopAddr returns the hop's gateway, or remote if that is on the link.
func NextHopAddr(hop *pb.Hop, remote netip.Addr) netip.Addr {
	if gateway, err := netip.ParseAddr(hop.GetNextHop().GetGateway()); err == nil {
		return gateway
	}
	return remote
}

// gatewayOf also finds the IPv6 gateway of an IPv4 route (RFC 8950).
func gatewayOf(route netlink.Route) net.IP {
	if via, ok := route.Via.(*netlink.Via); ok {
		return via.Addr
	}
	return route.Gw
}
