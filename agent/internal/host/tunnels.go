package host

import (
	"net"

	"github.com/vishvananda/netlink"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// describeTunnel returns nil for any device but a tunnel that can be probed.
func describeTunnel(device netlink.Link) *pb.Tunnel {
	tunnel := func(p port.Port, external bool, underlay uint32, ends ...net.IP) *pb.Tunnel {
		described := &pb.Tunnel{Protocol: p.String(), External: external, Underlay: underlay}
		for _, end := range ends {
			described.Ipv6 = described.Ipv6 || end != nil && end.To4() == nil
		}
		if local := ends[0]; local != nil && !local.IsUnspecified() {
			described.Local = local.String()
		}
		return described
	}
	switch d := device.(type) {
	case *netlink.Vxlan:
		described := tunnel(port.VXLAN(uint16(d.Port)), d.FlowBased, uint32(d.VtepDevIndex), d.SrcAddr, d.Group)
		described.Vni = uint32(d.VxlanId)
		return described
	case *netlink.Geneve:
		described := tunnel(port.Geneve(d.Dport), d.FlowBased, 0, nil, d.Remote)
		described.Vni = d.ID
		return described
	case *netlink.Iptun:
		return tunnel(port.IPIP, d.FlowBased, uint32(d.ParentIndex), d.Local)
	case *netlink.Ip6tnl:
		return tunnel(port.IPIP, d.FlowBased, uint32(d.ParentIndex), d.Local, net.IPv6zero)
	default:
		return nil
	}
}
