package host

import (
	"cmp"
	"net"
	"net/netip"
	"strconv"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// mostRoutes bounds a description: a node that speaks BGP may hold a route for every pod.
// Probing asks the kernel for each route that it needs, and never depends on this list.
const mostRoutes = 256

var routeTypes = map[uint8]string{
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
		request := nl.NewNetlinkRequest(unix.RTM_GETROUTE, unix.NLM_F_DUMP)
		request.AddData(new(nl.RtMsg))
		err := request.ExecuteIter(unix.NETLINK_ROUTE, unix.RTM_NEWROUTE, func(message []byte) bool {
			route := kernelRoute{nl.DeserializeRtMsg(message), message[unix.SizeofRtMsg:]}
			if (route.Family == unix.AF_INET || route.Family == unix.AF_INET6) && route.Flags&unix.RTM_F_CLONED == 0 {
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

func (w *widestRoutes) add(route kernelRoute, names map[int]string) {
	w.count++
	length := route.Dst_len
	if len(w.byLength[length]) == mostRoutes {
		return
	}
	described := route.describe(names)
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

// kernelRoute is a route that is not decoded yet. The library would decode each of the thousands that are only counted.
type kernelRoute struct {
	*nl.RtMsg
	attributes []byte
}

func (r kernelRoute) number(path ...uint16) uint32 {
	return numberAt(attribute(r.attributes, path...), 0)
}

func (r kernelRoute) destination() netip.Prefix {
	addr, given := netip.AddrFromSlice(attribute(r.attributes, unix.RTA_DST))
	switch {
	case given:
		return netip.PrefixFrom(addr, int(r.Dst_len))
	case r.Family == unix.AF_INET:
		return netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	default:
		return netip.PrefixFrom(netip.IPv6Unspecified(), 0)
	}
}

func (r kernelRoute) describe(names map[int]string) *pb.Route {
	described := &pb.Route{
		Destination: r.destination().String(),
		Table:       r.number(unix.RTA_TABLE),
		Type:        cmp.Or(routeTypes[r.Type], strconv.Itoa(int(r.Type))),
		Source:      addrText(attribute(r.attributes, unix.RTA_PREFSRC)),
		Metric:      r.number(unix.RTA_PRIORITY),
		Mtu:         r.number(unix.RTA_METRICS, unix.RTAX_MTU),
		Advertised:  r.Protocol == unix.RTPROT_RA,
	}
	if device := r.number(unix.RTA_OIF); device != 0 {
		described.NextHops = []*pb.NextHop{{Interface: names[int(device)], Gateway: gatewayIn(r.attributes)}}
	}
	for rest := attribute(r.attributes, unix.RTA_MULTIPATH); len(rest) >= unix.SizeofRtNexthop; {
		hop := nl.DeserializeRtNexthop(rest).RtNexthop
		end := min(max(int(hop.Len), unix.SizeofRtNexthop), len(rest))
		described.NextHops = append(described.NextHops, &pb.NextHop{Interface: names[int(hop.Ifindex)], Gateway: gatewayIn(rest[unix.SizeofRtNexthop:end])})
		rest = rest[end:]
	}
	return described
}

// gatewayIn also finds the IPv6 gateway of an IPv4 route (RFC 8950).
func gatewayIn(attributes []byte) string {
	const familySize = 2
	if via := attribute(attributes, unix.RTA_VIA); len(via) > familySize {
		return addrText(via[familySize:])
	}
	return addrText(attribute(attributes, unix.RTA_GATEWAY))
}
