package port

import pb "github.com/probemesh/probemesh/gen/probemesh/v1"

// The protocols that lie directly on IP, besides ICMP.
var (
	IPIP = Port{Protocol: pb.Protocol_PROTOCOL_IPIP}
	ESP  = Port{Protocol: pb.Protocol_PROTOCOL_ESP}
	VRRP = Port{Protocol: pb.Protocol_PROTOCOL_VRRP}
)

// usualNumbers is for error messages. Neither is a default, since products differ.
var usualNumbers = map[pb.Protocol]string{
	pb.Protocol_PROTOCOL_VXLAN:  "4789/vxlan or 8472/vxlan",
	pb.Protocol_PROTOCOL_GENEVE: "6081/geneve",
}

// VXLAN returns a UDP port that carries VXLAN.
func VXLAN(number uint16) Port { return Port{pb.Protocol_PROTOCOL_VXLAN, number} }

// Geneve returns a UDP port that carries Geneve.
func Geneve(number uint16) Port { return Port{pb.Protocol_PROTOCOL_GENEVE, number} }

// Carrier returns p as sockets and firewalls know it, which for VXLAN and Geneve is a UDP port.
func (p Port) Carrier() Port {
	if p == VXLAN(p.Number) || p == Geneve(p.Number) {
		return UDP(p.Number)
	}
	return p
}

// IsBare reports whether p is a tunnel that lies directly on IP, and so has no ports.
func (p Port) IsBare() bool { return p == IPIP || p == ESP || p == VRRP }

// IsTunnel reports whether p is VXLAN, Geneve, IP-in-IP or ESP, or VRRP, which is probed like them.
func (p Port) IsTunnel() bool { return p.IsBare() || p.Carrier() != p }

// IPProtocol returns the number of the IP protocol that carries p.
func (p Port) IPProtocol(ipv4 bool) uint8 {
	switch {
	case p.IsTCP():
		return 6
	case p == ICMP && ipv4:
		return 1
	case p == ICMP:
		return 58
	case p == IPIP && ipv4:
		return 4
	case p == IPIP:
		return 41
	case p == ESP:
		return 50
	case p == VRRP:
		return 112
	default:
		return 17
	}
}

// IsOneWay reports whether a probe of p has no answer, so that only its destination can tell how it fared.
func (p Port) IsOneWay() bool { return p.IsUDP() || p.IsTunnel() }

// Carrier returns r as firewalls know it.
func (r Range) Carrier() Range {
	r.Protocol = Port{Protocol: r.Protocol}.Carrier().Protocol
	return r
}

// Covers reports whether p is in r, or is a tunnel on a UDP port in r.
func (r Range) Covers(p Port) bool { return r.Contains(p) || r.Contains(p.Carrier()) }

// NamesTunnel reports whether a text is a tunnel's port or range.
func NamesTunnel(text string) bool {
	r, _ := Parse(text) // An error gives no protocol.
	return Port{Protocol: r.Protocol}.IsTunnel()
}
