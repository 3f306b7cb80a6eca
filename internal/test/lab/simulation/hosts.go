package simulation

import (
	"fmt"
	"net/netip"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

const (
	mtu       = 1500
	firstHost = 10 // the last byte of a rack's first address
	mainTable = 254
	// aggregated is the LACP state of a port that is active, in sync, collecting and distributing.
	aggregated = 0x3d
)

var slaves = [...]string{"eth0", "eth1"}

func addrOf(node int) netip.Addr {
	return netip.AddrFrom4([4]byte{198, 18, byte(rackOf(node)), byte(firstHost + node%RackSize)})
}

func gatewayOf(node int) netip.Addr { return netip.AddrFrom4([4]byte{198, 18, byte(rackOf(node)), 1}) }

// nodeAt returns the node that holds an address.
func (n Network) nodeAt(addr netip.Addr) (int, error) {
	if addr.Is4() {
		b := addr.As4()
		if node := int(b[2])*RackSize + int(b[3]) - firstHost; 0 <= node && node < n.Nodes && addrOf(node) == addr {
			return node, nil
		}
	}
	return 0, fmt.Errorf("no simulated node holds %v", addr)
}

func (n Network) nodeNamedBy(address string) (int, error) {
	addr, err := netip.ParseAddr(address)
	if err != nil {
		return 0, err
	}
	return n.nodeAt(addr)
}

func macOf(addr netip.Addr, card int) string {
	b := addr.As4()
	return fmt.Sprintf("02:00:5e:%02x:%02x:%02x", card, b[2], b[3])
}

func uplinkOf(node int) string {
	if isBonded(node) {
		return "bond0"
	}
	return slaves[0]
}

// nextHop returns the neighbour to which a node hands its packets for another.
func nextHop(from, to int) netip.Addr {
	if rackOf(from) == rackOf(to) {
		return addrOf(to)
	}
	return gatewayOf(from)
}

func route(from, to int) *pb.Hop {
	hop := &pb.Hop{NextHop: &pb.NextHop{Interface: uplinkOf(from)}, Table: mainTable}
	if rackOf(from) != rackOf(to) {
		hop.NextHop.Gateway = gatewayOf(from).String()
	}
	return hop
}

func describe(node int) *pb.Host {
	prefix := netip.PrefixFrom(addrOf(node), 24)
	card := func(index uint32, name string) *pb.Link {
		return &pb.Link{Index: index, Name: name, Kind: pb.LinkKind_LINK_KIND_HARDWARE, Mac: macOf(prefix.Addr(), 0),
			Mtu: mtu, Up: true, Carrier: true, SpeedMbps: 25_000}
	}
	uplink := card(2, uplinkOf(node))
	uplink.Addresses = []*pb.Address{{Prefix: prefix.String()}}
	host := &pb.Host{
		Name: Name(node), Instance: Name(node), Machine: Name(node), Version: Version, Kernel: Version,
		State: pb.NodeState_NODE_STATE_CANDIDATE, RawSockets: true, Steers: true, Links: []*pb.Link{uplink},
		Routes: []*pb.Route{
			{Destination: "0.0.0.0/0", Table: mainTable, Type: "unicast",
				NextHops: []*pb.NextHop{{Interface: uplink.GetName(), Gateway: gatewayOf(node).String()}}},
			{Destination: prefix.Masked().String(), Table: mainTable, Type: "unicast", Source: prefix.Addr().String(),
				NextHops: []*pb.NextHop{{Interface: uplink.GetName()}}},
		},
	}
	if !isBonded(node) {
		return host
	}
	partner := macOf(gatewayOf(node), 0)
	uplink.Kind = pb.LinkKind_LINK_KIND_BOND
	uplink.Bond = &pb.Bond{Mode: pb.BondMode_BOND_MODE_LACP, HashPolicy: "layer3+4", MiimonMs: 100, Aggregator: 1, PartnerSystem: partner, PartnerKey: 1}
	for i, name := range slaves {
		slave := card(uint32(3+i), name)
		slave.Master = uplink.GetIndex()
		slave.Slave = &pb.Slave{MonitorUp: true, PermanentMac: macOf(prefix.Addr(), i),
			Lacp: &pb.Lacp{Aggregator: 1, ActorState: aggregated, PartnerState: aggregated, PartnerSystem: partner, PartnerKey: 1}}
		host.Links = append(host.Links, slave)
	}
	return host
}
