package port

import pb "github.com/probemesh/probemesh/gen/probemesh/v1"

// protocol is all that is known of a protocol, but for its bytes, which the agent's package wire has.
type protocol struct {
	name       string
	ipv4, ipv6 uint8       // its IP protocol number, unless it has a carrier
	carrier    pb.Protocol // the protocol on whose ports it travels
	numbered   bool        // It has ports.
	usual      string      // Its usual ports, for error messages. None is a default, since products differ.
	oneWay     bool        // A probe has no answer.
	tunnel     bool        // A probe imitates real traffic, and nothing listens for it.
	small      bool        // It has no large packets.
	ipsec      bool        // The host's IPsec policies would take a probe for their own.
	overhead   int         // what a tunnel device adds to a packet, besides an IP header
}

// frameOverhead is the headers of UDP, the tunnel and Ethernet. Geneve's options come on top.
const frameOverhead = 8 + 8 + 14

const udp = pb.Protocol_PROTOCOL_UDP

var protocols = [...]protocol{
	pb.Protocol_PROTOCOL_TCP:    {name: "tcp", ipv4: 6, ipv6: 6, numbered: true},
	pb.Protocol_PROTOCOL_UDP:    {name: "udp", ipv4: 17, ipv6: 17, numbered: true, oneWay: true},
	pb.Protocol_PROTOCOL_ICMP:   {name: "icmp", ipv4: 1, ipv6: 58},
	pb.Protocol_PROTOCOL_VXLAN:  {name: "vxlan", carrier: udp, numbered: true, oneWay: true, tunnel: true, overhead: frameOverhead, usual: "4789/vxlan or 8472/vxlan"},
	pb.Protocol_PROTOCOL_GENEVE: {name: "geneve", carrier: udp, numbered: true, oneWay: true, tunnel: true, overhead: frameOverhead, usual: "6081/geneve"},
	pb.Protocol_PROTOCOL_IPIP:   {name: "ipip", ipv4: 4, ipv6: 41, oneWay: true, tunnel: true},
	pb.Protocol_PROTOCOL_ESP:    {name: "esp", ipv4: 50, ipv6: 50, oneWay: true, tunnel: true, ipsec: true},
	pb.Protocol_PROTOCOL_VRRP:   {name: "vrrp", ipv4: 112, ipv6: 112, oneWay: true, tunnel: true, small: true},
}

// Protocols returns a port without a number for each protocol. A carrier comes before its tunnels.
func Protocols() (all []Port) {
	for value, row := range protocols {
		if row.name != "" {
			all = append(all, Port{Protocol: pb.Protocol(value)})
		}
	}
	return all
}

// rowOf returns an empty row for an unknown protocol, which a message may hold.
func rowOf(value pb.Protocol) *protocol {
	if value < 0 || int(value) >= len(protocols) {
		value = pb.Protocol_PROTOCOL_UNSPECIFIED
	}
	return &protocols[value]
}

// HasNumber reports whether p's protocol has ports.
func (p Port) HasNumber() bool { return rowOf(p.Protocol).numbered }

// IsOneWay reports whether a probe of p has no answer, so that only its destination can tell how it fared.
func (p Port) IsOneWay() bool { return rowOf(p.Protocol).oneWay }

// IsTunnel reports whether p is a tunnel, or is probed like one, as VRRP is.
func (p Port) IsTunnel() bool { return rowOf(p.Protocol).tunnel }

// IsBare reports whether p is a tunnel that lies directly on IP, and so has no ports.
func (p Port) IsBare() bool { return p.IsTunnel() && !p.HasNumber() }

// IsIPsec reports whether a socket for p must be exempted from the host's IPsec policies.
func (p Port) IsIPsec() bool { return rowOf(p.Protocol).ipsec }

// MayBePadded reports whether p's protocol has full-size packets.
func (p Port) MayBePadded() bool { return !rowOf(p.Protocol).small }

// Overhead returns what a tunnel device adds to a packet, besides the outer IP header.
func (p Port) Overhead() int { return rowOf(p.Protocol).overhead }

// Capabilities returns those without which no probe of p can be sent.
func (p Port) Capabilities() (needed []string) {
	if p.IsBare() {
		needed = append(needed, "CAP_NET_RAW")
	}
	if p.IsIPsec() {
		needed = append(needed, "CAP_NET_ADMIN")
	}
	return needed
}

// Carrier returns p as sockets and firewalls know it, which for VXLAN is a UDP port.
func (p Port) Carrier() Port {
	if carrier := rowOf(p.Protocol).carrier; carrier != pb.Protocol_PROTOCOL_UNSPECIFIED {
		p.Protocol = carrier
	}
	return p
}

// IPProtocol returns the number of the IP protocol that carries p, or zero if p's protocol is unknown.
func (p Port) IPProtocol(ipv4 bool) uint8 {
	if ipv4 {
		return rowOf(p.Carrier().Protocol).ipv4
	}
	return rowOf(p.Carrier().Protocol).ipv6
}
