package host

import (
	"net"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

// Links returns every device with its addresses.
func Links() ([]*pb.Link, error) {
	devices, err := dump("links", netlink.LinkList)
	if err != nil {
		return nil, err
	}
	addresses, err := dump("addresses", func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
	if err != nil {
		return nil, err
	}
	byLink := map[int][]*pb.Address{}
	for _, address := range addresses {
		byLink[address.LinkIndex] = append(byLink[address.LinkIndex], describeAddress(address))
	}

	links := make([]*pb.Link, len(devices))
	for i, device := range devices {
		links[i] = describeLink(device)
		links[i].Addresses = byLink[device.Attrs().Index]
		if len(links[i].Addresses) > 0 {
			name := device.Attrs().Name
			links[i].ReversePathFilter = reversePathFilter(name)
			links[i].ArpFilter, links[i].ArpIgnore = ipv4Setting(name, "arp_filter") != 0, ipv4Setting(name, "arp_ignore")
			links[i].AcceptRa = readNumber("/proc/sys/net/ipv6/conf/" + name + "/accept_ra")
		}
	}
	addLACPDetails(links)
	return links, nil
}

func describeLink(device netlink.Link) *pb.Link {
	attrs := device.Attrs()
	link := &pb.Link{
		Index:   uint32(attrs.Index),
		Name:    words.Clean(attrs.Name),
		Kind:    kindOf(device),
		Driver:  device.Type(),
		Mac:     macText(attrs.HardwareAddr),
		Mtu:     uint32(attrs.MTU),
		Up:      attrs.Flags&net.FlagUp != 0,
		Carrier: attrs.RawFlags&unix.IFF_LOWER_UP != 0,
		NoArp:   attrs.RawFlags&unix.IFF_NOARP != 0,
		Master:  uint32(attrs.MasterIndex),
		Tunnel:  describeTunnel(device),
	}
	if attrs.NetNsID < 0 { // Otherwise the index belongs to another namespace.
		link.Parent = uint32(attrs.ParentIndex)
	}
	switch device := device.(type) {
	case *netlink.Vlan:
		link.Vlan = &pb.Vlan{Id: uint32(device.VlanId), ServiceTag: device.VlanProtocol == netlink.VLAN_PROTOCOL_8021AD}
	case *netlink.Vrf:
		link.VrfTable = device.Table
	case *netlink.Bond:
		link.Bond = describeBond(device)
	}
	if slave, ok := attrs.Slave.(*netlink.BondSlave); ok {
		link.Slave = describeSlave(slave)
	}
	if link.Carrier && (link.Slave != nil || link.Kind == pb.LinkKind_LINK_KIND_HARDWARE) {
		link.SpeedMbps, link.HalfDuplex = negotiated(attrs.Name)
	}
	if link.Kind == pb.LinkKind_LINK_KIND_HARDWARE {
		link.Errors = errorsOf(device)
	}
	return link
}

func kindOf(device netlink.Link) pb.LinkKind {
	if device.Attrs().Flags&net.FlagLoopback != 0 {
		return pb.LinkKind_LINK_KIND_LOOPBACK
	}
	switch device.Type() {
	case "device", "ipoib", "dsa":
		return pb.LinkKind_LINK_KIND_HARDWARE
	case "veth", "netkit":
		return pb.LinkKind_LINK_KIND_VETH
	case "bond":
		return pb.LinkKind_LINK_KIND_BOND
	case "team":
		return pb.LinkKind_LINK_KIND_TEAM
	case "vlan":
		return pb.LinkKind_LINK_KIND_VLAN
	case "bridge":
		return pb.LinkKind_LINK_KIND_BRIDGE
	case "openvswitch":
		return pb.LinkKind_LINK_KIND_OPEN_VSWITCH
	case "macvlan", "ipvlan", "macvtap", "ipvtap", "macsec":
		return pb.LinkKind_LINK_KIND_MACVLAN
	case "vxlan", "geneve", "wireguard", "tuntap", "tun", "ipip", "ip6tnl", "sit", "gre", "gretap", "ip6gre", "ip6gretap", "vti", "vti6", "xfrm":
		return pb.LinkKind_LINK_KIND_TUNNEL
	case "dummy":
		return pb.LinkKind_LINK_KIND_DUMMY
	default:
		return pb.LinkKind_LINK_KIND_UNSPECIFIED
	}
}

func describeAddress(address netlink.Addr) *pb.Address {
	prefix := prefixOf(address.IPNet)
	described := &pb.Address{Prefix: prefix.String()}
	flag := func(flag pb.AddressFlag, set bool) {
		if set {
			described.Flags = append(described.Flags, flag)
		}
	}
	// One bit means "secondary" in IPv4 and "temporary" in IPv6.
	flag(pb.AddressFlag_ADDRESS_FLAG_SECONDARY, address.Flags&unix.IFA_F_SECONDARY != 0 && prefix.Addr().Is4())
	flag(pb.AddressFlag_ADDRESS_FLAG_TEMPORARY, address.Flags&unix.IFA_F_TEMPORARY != 0 && prefix.Addr().Is6())
	flag(pb.AddressFlag_ADDRESS_FLAG_TENTATIVE, address.Flags&unix.IFA_F_TENTATIVE != 0)
	flag(pb.AddressFlag_ADDRESS_FLAG_DAD_FAILED, address.Flags&unix.IFA_F_DADFAILED != 0)
	flag(pb.AddressFlag_ADDRESS_FLAG_DEPRECATED, address.Flags&unix.IFA_F_DEPRECATED != 0)
	flag(pb.AddressFlag_ADDRESS_FLAG_DYNAMIC, address.Flags&unix.IFA_F_PERMANENT == 0)
	flag(pb.AddressFlag_ADDRESS_FLAG_HOST_SCOPE, address.Scope == unix.RT_SCOPE_HOST)
	return described
}

// ipv4Setting applies the kernel's rule: the larger of the "all" and the device's setting.
func ipv4Setting(device, setting string) uint32 {
	const conf = "/proc/sys/net/ipv4/conf/"
	return max(readNumber(conf+"all/"+setting), readNumber(conf+device+"/"+setting))
}

func reversePathFilter(name string) pb.ReversePathFilter {
	switch ipv4Setting(name, "rp_filter") {
	case 0:
		return pb.ReversePathFilter_REVERSE_PATH_FILTER_UNSPECIFIED
	case 1:
		return pb.ReversePathFilter_REVERSE_PATH_FILTER_STRICT
	default:
		return pb.ReversePathFilter_REVERSE_PATH_FILTER_LOOSE
	}
}
