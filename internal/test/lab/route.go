package lab

import (
	"net"

	"github.com/vishvananda/netlink"
)

// Route is an entry of a routing table. Only To is required.
type Route struct {
	To     string // a prefix: 0.0.0.0/0 or ::/0 for the default route
	Via    string
	Device string
	Source string
	Metric int
	Table  int // the main one if zero
	Type   int // such as unix.RTN_BLACKHOLE
}

// SetRoute adds a route, or replaces the one to the same prefix.
func (h *Host) SetRoute(route Route) {
	h.lab.t.Helper()
	h.check(h.Netlink.RouteReplace(h.kernelRoute(route)), "setting the route %+v", route)
}

// RemoveRoute is the inverse of SetRoute.
func (h *Host) RemoveRoute(route Route) {
	h.lab.t.Helper()
	h.check(h.Netlink.RouteDel(h.kernelRoute(route)), "removing the route %+v", route)
}

func (h *Host) kernelRoute(route Route) *netlink.Route {
	h.lab.t.Helper()
	_, to, err := net.ParseCIDR(route.To)
	h.check(err, "reading a route")
	converted := &netlink.Route{
		Dst: to, Gw: h.optionalIP(route.Via), Src: h.optionalIP(route.Source),
		Priority: route.Metric, Table: route.Table, Type: route.Type,
	}
	if route.Device != "" {
		converted.LinkIndex = h.Link(route.Device).State().Attrs().Index
		if route.Via == "" {
			converted.Scope = netlink.SCOPE_LINK
		}
	}
	return converted
}

// SetNeighbor pins the MAC of an address on the link.
func (k *Link) SetNeighbor(address, mac string) {
	k.host.lab.t.Helper()
	parsed, err := net.ParseMAC(mac)
	k.check(err, "reading a MAC")
	k.check(k.host.Netlink.NeighSet(&netlink.Neigh{
		LinkIndex: k.State().Attrs().Index, State: netlink.NUD_PERMANENT, IP: k.host.optionalIP(address), HardwareAddr: parsed,
	}), "pinning "+address)
}

func (h *Host) optionalIP(address string) net.IP {
	h.lab.t.Helper()
	ip := net.ParseIP(address)
	if ip == nil && address != "" {
		h.lab.t.Fatalf("%s: %q is not an IP address", h.Name, address)
	}
	return ip
}
