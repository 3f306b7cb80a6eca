package host

import (
	"cmp"
	"net"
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
	var widest *widestRoutes
	described, err = dump("routes", func() ([]*pb.Route, error) {
		widest = new(widestRoutes)
		everyTable := &netlink.Route{Table: unix.RT_TABLE_UNSPEC}
		err := netlink.RouteListFilteredIter(netlink.FAMILY_ALL, everyTable, netlink.RT_FILTER_TABLE, func(route netlink.Route) bool {
			if route.Dst != nil && (route.Family == unix.AF_INET || route.Family == unix.AF_INET6) {
				widest.add(route, names)
			}
			return true
		})
		return widest.routes(), err
	})
	return described, widest.count - len(described), err
}

// widestRoutes takes routes one by one, and holds only those that may be described.
type widestRoutes struct {
	count    int
	first    []*pb.Route // In the kernel's order.
	byLength [8*net.IPv6len + 1][]*pb.Route
}

func (w *widestRoutes) add(route netlink.Route, names map[int]string) {
	w.count++
	length, _ := route.Dst.Mask.Size()
	if len(w.byLength[length]) == mostRoutes {
		return
	}
	described := describeRoute(route, names)
	w.byLength[length] = append(w.byLength[length], described)
	if w.count <= mostRoutes {
		w.first = append(w.first, described)
	}
}

func (w *widestRoutes) routes() (widest []*pb.Route) {
	if w.count <= mostRoutes {
		return w.first
	}
	for _, routes := range w.byLength {
		widest = append(widest, routes...)
	}
	return widest[:mostRoutes]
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
