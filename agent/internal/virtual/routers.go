package virtual

import (
	"cmp"
	"net"
	"net/netip"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/probemesh/probemesh/agent/internal/firewall"
	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

const mostAddresses = 32

// routers is the VRRP masters that have been heard.
type routers struct {
	heard      []*router
	admitted   map[routerID]bool
	overflowed bool
}

type routerID struct {
	source netip.Addr
	id     uint8
}

type router struct {
	routerID
	device      int
	destination netip.Addr
	*pb.Advertiser
}

func (rs *routers) hear(v wire.VRRP, packet tap.Packet, now uint32) {
	id := routerID{v.Source, v.Router}
	if packet.IsAdmitted() {
		if rs.admitted == nil {
			rs.admitted = map[routerID]bool{}
		}
		if len(rs.admitted) < mostRemembered {
			rs.admitted[id] = true
		}
		return
	}
	i := slices.IndexFunc(rs.heard, func(r *router) bool { return r.routerID == id && r.device == packet.Device })
	if i < 0 && len(rs.heard) == mostRemembered {
		rs.overflowed = true
		return
	}
	if i < 0 {
		first := &pb.Advertiser{Source: v.Source.String(), RouterId: uint32(v.Router), FirstMillis: now}
		i, rs.heard = len(rs.heard), append(rs.heard, &router{routerID: id, device: packet.Device, Advertiser: first})
	}
	r := rs.heard[i]
	r.destination, r.Multicast, r.Own, r.Mac = v.Destination, v.Destination.IsMulticast(), r.Own || packet.Outgoing, packet.Sender.String()
	r.Priority, r.IntervalMillis, r.LastMillis = uint32(v.Priority), uint32(v.Interval.Milliseconds()), now
	r.Addresses = each.Map(each.AtMost(mostAddresses, v.Addresses), netip.Addr.String)
	r.Count++
}

// report leaves out the copies on slaves and bridge ports. Only where the host is a member of the
// group does a multicast that was not admitted say anything of its firewall.
func (rs *routers) report(self *topology.Host, member bool) (advertisers []*pb.Advertiser) {
	ruleset := new(firewall.Cache).OnDemand()
	defer ruleset.Close()
	for _, r := range rs.heard {
		link := self.LinkAt(uint32(r.device))
		if !isAddressedCard(self, link) {
			continue
		}
		a := proto.CloneOf(r.Advertiser)
		a.Interface, a.Admitted = link.GetName(), rs.admitted[r.routerID]
		if !a.GetOwn() && !a.GetAdmitted() && (member || !a.GetMulticast()) {
			if rules, err := ruleset.Get(); err == nil {
				a.Firewall = rules.Predict(r.packetOn(self, link))
			}
		}
		advertisers = append(advertisers, a)
	}
	slices.SortFunc(advertisers, func(a, b *pb.Advertiser) int {
		return cmp.Or(cmp.Compare(a.GetRouterId(), b.GetRouterId()), cmp.Compare(a.GetSource(), b.GetSource()), cmp.Compare(a.GetInterface(), b.GetInterface()))
	})
	return advertisers
}

func (r *router) packetOn(self *topology.Host, link *pb.Link) firewall.Packet {
	packet := firewall.Packet{Direction: firewall.Inbound, Protocol: pb.Protocol_PROTOCOL_VRRP,
		Source: netip.AddrPortFrom(r.source, 0), Destination: netip.AddrPortFrom(r.destination, 0)}
	for _, below := range slices.Backward(self.Stack(link).Links) {
		packet.Devices = append(packet.Devices, firewall.Device{Index: int(below.GetIndex()), Name: below.GetName()})
	}
	return packet
}

// members returns the devices on which a VRRP daemon waits for multicast.
func members(self *topology.Host) (joined []*pb.VrrpMember) {
	for _, link := range each.Where(self.GetLinks(), func(link *pb.Link) bool { return self.Reach(link) != topology.Internal }) {
		groups, _ := (&net.Interface{Index: int(link.GetIndex()), Name: link.GetName()}).MulticastAddrs() // Without /proc, none is known.
		for _, group := range groups {
			if addr, _ := netip.ParseAddr(group.String()); addr == port.VRRPGroup4 || addr == port.VRRPGroup6 {
				joined = append(joined, &pb.VrrpMember{Interface: link.GetName(), Ipv6: addr.Is6()})
			}
		}
	}
	return joined
}
