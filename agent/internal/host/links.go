package host

import (
	"cmp"
	"net"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

// Links returns every device with its addresses. Only Describe adds what a card's driver has to be asked for.
func Links() ([]*pb.Link, error) {
	links, err := dump("links", listLinks)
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

	for _, link := range links {
		if link.Addresses = byLink[int(link.GetIndex())]; len(link.GetAddresses()) == 0 { // The settings then mean nothing.
			link.ReversePathFilter, link.ArpFilter, link.ArpIgnore, link.AcceptRa = 0, false, 0, 0
		}
	}
	addLACPDetails(links)
	return links, nil
}

// listLinks takes each device's settings from the kernel's list, where the library passes them
// over. From /proc/sys they would take seven files for each pod's veth.
func listLinks() (links []*pb.Link, err error) {
	const skipStatistics = 1 << 3 // RTEXT_FILTER_SKIP_STATS. The kernel would add up each counter over all processors.
	request := nl.NewNetlinkRequest(unix.RTM_GETLINK, unix.NLM_F_DUMP)
	request.AddData(nl.NewIfInfomsg(unix.AF_UNSPEC))
	request.AddData(nl.NewRtAttr(unix.IFLA_EXT_MASK, nl.Uint32Attr(skipStatistics))) // With a mask, the kernel makes room for its longest entry.
	all := readCommonSettings()
	var malformed error
	err = request.ExecuteIter(unix.NETLINK_ROUTE, unix.RTM_NEWLINK, func(message []byte) bool {
		var device netlink.Link
		if device, malformed = netlink.LinkDeserialize(nil, message); malformed != nil {
			return false
		}
		link, attributes := describeLink(device), message[unix.SizeofIfInfomsg:]
		link.CarrierChanges = numberAt(attribute(attributes, unix.IFLA_CARRIER_CHANGES), 0)
		all.describe(link, attribute(attributes, unix.IFLA_AF_SPEC))
		links = append(links, link)
		return true
	})
	return links, cmp.Or(err, malformed)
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
