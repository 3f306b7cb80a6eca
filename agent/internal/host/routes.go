package host

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// mostRoutes bounds a description: a node that speaks BGP may hold a route for every pod.
// Probing asks the kernel for each route that it needs, and never depends on this list.
const mostRoutes = 256

var routeTypes = map[int]string{
	unix.RTN_UNICAST:     "unicast",
	unix.RTN_LOCAL:       "local",
	unix.RTN_BROADCAST:   "broadcast",
	unix.RTN_ANYCAST:     "anycast",
	unix.RTN_MULTICAST:   "multicast",
	unix.RTN_BLACKHOLE:   "blackhole",
	unix.RTN_UNREACHABLE: "unreachable",
	unix.RTN_PROHIBIT:    "prohibit",
	unix.RTN_THROW:       "throw",
}

// routes returns the routes of every table. Of too many, it keeps the widest.
func routes(names map[int]string) (described []*pb.Route, omitted int, err error) {
	all, err := dump("routes", func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	})
	if err != nil {
		return nil, 0, err
	}
	all = slices.DeleteFunc(all, func(route netlink.Route) bool {
		return route.Dst == nil || route.Family != unix.AF_INET && route.Family != unix.AF_INET6
	})
	if omitted = max(len(all)-mostRoutes, 0); omitted > 0 {
		slices.SortStableFunc(all, func(a, b netlink.Route) int { return prefixOf(a.Dst).Bits() - prefixOf(b.Dst).Bits() })
		all = all[:mostRoutes]
	}
	for _, route := range all {
		described = append(described, describeRoute(route, names))
	}
	return described, omitted, nil
}

func describeRoute(route netlink.Route, names map[int]string) *pb.Route {
	described := &pb.Route{
		Destination: prefixOf(route.Dst).String(),
		Table:       uint32(route.Table),
		Type:        cmp.Or(routeTypes[route.Type], strconv.Itoa(route.Type)),
		Source:      addrText(route.Src),
		Metric:      uint32(route.Priority),
		Mtu:         uint32(route.MTU),
		Advertised:  route.Protocol == unix.RTPROT_RA,
	}
	if route.LinkIndex != 0 {
		described.NextHops = []*pb.NextHop{{Interface: names[route.LinkIndex], Gateway: addrText(gatewayOf(route))}}
	}
	for _, hop := range route.MultiPath {
		gateway := gatewayOf(netlink.Route{Gw: hop.Gw, Via: hop.Via})
		described.NextHops = append(described.NextHops, &pb.NextHop{Interface: names[hop.LinkIndex], Gateway: addrText(gateway)})
	}
	return described
}
