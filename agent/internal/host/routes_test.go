package host

import (
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// routedHost returns a host with a device in 198.51.100.0/24 and 2001:db8::/64, and the device's index.
func routedHost(t *testing.T) (*lab.Host, int) {
	t.Helper()
	h := lab.New(t).NewHost("routed")
	h.AddPod("pod", "cable", 1500)
	h.Link("cable").AddAddress("198.51.100.1/24")
	h.Link("cable").AddAddress("2001:db8::1/64")
	device, err := h.Netlink.LinkByName("cable")
	if err != nil {
		t.Fatal(err)
	}
	return h, device.Attrs().Index
}

func describeIn(t *testing.T, h *lab.Host) (described *pb.Host) {
	t.Helper()
	var err error
	if h.Do(func() { described, err = Describe() }); err != nil {
		t.Fatal(err)
	}
	return described
}

func TestEachKindOfRouteIsDescribed(t *testing.T) {
	h, cable := routedHost(t)
	const main, first, second, ipv6 = unix.RT_TABLE_MAIN, "198.51.100.2", "198.51.100.3", "2001:db8::2"
	by := func(gateways ...string) (hops []*pb.NextHop) {
		for _, gateway := range gateways {
			hops = append(hops, &pb.NextHop{Interface: "cable", Gateway: gateway})
		}
		return hops
	}
	overIPv6 := &netlink.Via{AddrFamily: unix.AF_INET6, Addr: net.ParseIP(ipv6)}
	for _, c := range []struct {
		route netlink.Route
		want  *pb.Route
	}{
		{
			netlink.Route{Gw: net.ParseIP(first), Src: net.ParseIP("198.51.100.1"), Priority: 7, MTU: 1400, Table: 1000},
			&pb.Route{Destination: "0.0.0.0/0", Type: "unicast", Table: 1000, Source: "198.51.100.1", Metric: 7, Mtu: 1400, NextHops: by(first)},
		}, {
			netlink.Route{Gw: net.ParseIP(ipv6), Protocol: unix.RTPROT_RA, Priority: 9},
			&pb.Route{Destination: "::/0", Type: "unicast", Table: main, Metric: 9, Advertised: true, NextHops: by(ipv6)},
		}, {
			netlink.Route{LinkIndex: cable},
			&pb.Route{Destination: "10.1.0.1/32", Type: "unicast", Table: main, NextHops: by("")},
		}, {
			netlink.Route{Type: unix.RTN_BLACKHOLE},
			&pb.Route{Destination: "10.2.0.0/16", Type: "blackhole", Table: main},
		}, {
			netlink.Route{LinkIndex: cable, Via: overIPv6},
			&pb.Route{Destination: "10.3.0.0/16", Type: "unicast", Table: main, NextHops: by(ipv6)},
		}, {
			netlink.Route{MultiPath: []*netlink.NexthopInfo{{Gw: net.ParseIP(first)}, {LinkIndex: cable, Via: overIPv6}, {Gw: net.ParseIP(second)}}},
			&pb.Route{Destination: "10.4.0.0/16", Type: "unicast", Table: main, NextHops: by(first, ipv6, second)},
		},
	} {
		_, c.route.Dst, _ = net.ParseCIDR(c.want.GetDestination())
		if err := h.Netlink.RouteAdd(&c.route); err != nil {
			t.Fatalf("%s: %v", c.want.GetDestination(), err)
		}
		if got := describeIn(t, h).GetRoutes(); !slices.ContainsFunc(got, func(r *pb.Route) bool { return proto.Equal(r, c.want) }) {
			t.Errorf("got %v, want among them %v", got, c.want)
		}
	}
}

func TestTheWidestOfTooManyRoutesAreDescribed(t *testing.T) {
	const narrow, wide = 2 * mostRoutes, "172.16.0.0/12"
	h, _ := routedHost(t)
	for i := range narrow {
		h.SetRoute(lab.Route{To: fmt.Sprintf("10.0.%d.%d/32", i/256, i%256), Device: "cable"})
	}
	h.SetRoute(lab.Route{To: wide, Device: "cable"})
	described := describeIn(t, h)
	hasWide := slices.ContainsFunc(described.GetRoutes(), func(r *pb.Route) bool { return r.GetDestination() == wide })
	if got, omitted := len(described.GetRoutes()), described.GetRoutesOmitted(); got != mostRoutes || omitted <= narrow-mostRoutes || !hasWide {
		t.Errorf("got %d routes and %d omitted; %s is among them: %v", got, omitted, wide, hasWide)
	}
}
