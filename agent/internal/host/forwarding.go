package host

import (
	"errors"
	"net/netip"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Source returns the address that the kernel picks for a socket that binds none. It is invalid without a route.
func (r *Router) Source(remote netip.Addr) netip.Addr {
	routes, err := r.handle.RouteGet(remote.AsSlice())
	if err != nil || len(routes) == 0 {
		return netip.Addr{}
	}
	return addrOf(routes[0].Src)
}

// Onward returns the way of a packet that came in on a device, or with zero, of one of the host's
// own. It also returns the prefix of the route, if there is one.
func (r *Router) Onward(in int, source, remote netip.Addr) (hop *pb.Hop, route string) {
	options := netlink.RouteGetOptions{SrcAddr: source.AsSlice(), IifIndex: in}
	routes, err := r.handle.RouteGetWithOptions(remote.AsSlice(), &options)
	if len(routes) == 0 {
		errno, _ := errors.AsType[unix.Errno](err)
		return &pb.Hop{Error: routeErrors[errno]}, ""
	}
	hop = &pb.Hop{
		NextHop: &pb.NextHop{Interface: r.names[routes[0].LinkIndex], Gateway: addrText(gatewayOf(routes[0]))},
		Mtu:     uint32(routes[0].MTU), Table: uint32(routes[0].Table),
	}
	r.addNeighbor(hop, NextHopAddr(hop, remote))
	options.FIBMatch = true
	if matched, _ := r.handle.RouteGetWithOptions(remote.AsSlice(), &options); len(matched) > 0 && matched[0].Dst != nil {
		route = prefixOf(matched[0].Dst).String()
	}
	return hop, route
}

// ForwardingOff returns the sysctl that keeps the host from forwarding what comes in on a device, or "".
func ForwardingOff(device string, ipv4 bool) string {
	off := func(path string) bool { return readText("/proc/sys/net/"+path) == "0" }
	switch {
	case !ipv4 && off("ipv6/conf/all/forwarding") && readText("/proc/sys/net/ipv6/conf/"+device+"/force_forwarding") != "1":
		return "net.ipv6.conf.all.forwarding"
	case !ipv4 || !off("ipv4/conf/"+device+"/forwarding"):
		return ""
	case off("ipv4/ip_forward"):
		return "net.ipv4.ip_forward"
	default: // sysctl writes the dots of a name as slashes.
		return "net.ipv4.conf." + strings.ReplaceAll(device, ".", "/") + ".forwarding"
	}
}

// RefusedSource returns the way back to an IPv4 source if the reverse-path filter of a device
// refuses its packets, and otherwise nil.
func (r *Router) RefusedSource(device string, source netip.Addr) *pb.Hop {
	filter := reversePathFilter(device)
	if !source.Is4() || filter == pb.ReversePathFilter_REVERSE_PATH_FILTER_UNSPECIFIED {
		return nil
	}
	back, _ := r.Onward(0, netip.Addr{}, source)
	strict := filter == pb.ReversePathFilter_REVERSE_PATH_FILTER_STRICT
	if back.GetNextHop() == nil || strict && back.GetNextHop().GetInterface() != device {
		return back
	}
	return nil
}

// TunnelEndpoints returns where a VXLAN device sends the frames for each MAC. The key "" is for all others.
func TunnelEndpoints(device int) (map[string]netip.Addr, error) {
	entries, err := dump("tunnel endpoints", func() ([]netlink.Neigh, error) { return netlink.NeighList(device, unix.AF_BRIDGE) })
	endpoints := map[string]netip.Addr{}
	for _, entry := range entries {
		if entry.IP != nil {
			endpoints[macText(entry.HardwareAddr)] = addrOf(entry.IP)
		}
	}
	return endpoints, err
}
