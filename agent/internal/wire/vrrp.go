package wire

import (
	"encoding/binary"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

// ProtocolVRRP is VRRP's number in IPv4 and IPv6.
const ProtocolVRRP = 112

// VRRPGroups is the MACs of 224.0.0.18 and ff02::12.
var VRRPGroups = []MAC{{0x01, 0, 0x5e, 0, 0, 0x12}, {0x33, 0x33, 0, 0, 0, 0x12}}

// VRRP is a master's advertisement.
type VRRP struct {
	Source, Destination netip.Addr
	Router, Priority    uint8
	Interval            time.Duration
	Addresses           []netip.Addr
}

// ParseVRRP reads an IP packet as an advertisement of version 2 (RFC 3768 5.1) or 3 (RFC 9568 5.1).
// A probe is none, since it has router 0.
func ParseVRRP(packet []byte) (VRRP, bool) {
	ip, ok := parseIP(packet)
	if !ok {
		return VRRP{}, false
	}
	return ip.VRRP()
}

// VRRP is ParseVRRP for a packet whose IP header the kernel has taken off.
func (s Segment) VRRP() (VRRP, bool) {
	const header, version2, version3 = 8, 0x21, 0x31
	if s.Protocol != ProtocolVRRP || len(s.Data) < header || s.Data[1] == 0 {
		return VRRP{}, false
	}
	v := VRRP{Source: s.Source, Destination: s.Destination, Router: s.Data[1], Priority: s.Data[2]}
	switch s.Data[0] {
	case version2:
		v.Interval = time.Duration(s.Data[5]) * time.Second
	case version3:
		v.Interval = time.Duration(binary.BigEndian.Uint16(s.Data[4:])&0xfff) * 10 * time.Millisecond
	default:
		return VRRP{}, false
	}
	size := s.Source.BitLen() / 8
	for rest := s.Data[header:]; len(v.Addresses) < int(s.Data[3]) && len(rest) >= size; rest = rest[size:] {
		addr, _ := netip.AddrFromSlice(rest[:size])
		v.Addresses = append(v.Addresses, addr)
	}
	return v, true
}

// Resolution is a question or an answer of ARP or neighbour discovery.
type Resolution struct {
	// Holder has the address that it is about, and in an answer the MAC.
	Holder
	// Asker is the address that asks, or that an answer is for. It is invalid in an announcement.
	Asker  netip.Addr
	Answer bool
}

// ParseResolution reads a packet of some type that came from sender.
func ParseResolution(etherType uint16, packet []byte, sender MAC) (Resolution, bool) {
	if etherType == unix.ETH_P_ARP {
		return parseARP(packet)
	}
	const targetAt, flagsAt, solicited = 8, 4, 0x40
	ip, ok := parseIP(packet)
	if !ok || ip.Protocol != unix.IPPROTO_ICMPV6 || len(ip.Data) < targetAt+16 {
		return Resolution{}, false
	}
	if ip.Data[0] == neighborSolicitation {
		return Resolution{Holder: Holder{Addr: netip.AddrFrom16([16]byte(ip.Data[targetAt:]))}, Asker: ip.Source}, true
	}
	holder, ok := ParseAdvertisement(packet, sender)
	answer := Resolution{Holder: holder, Answer: true}
	if ip.Data[flagsAt]&solicited != 0 {
		answer.Asker = ip.Destination
	}
	return answer, ok
}

func parseARP(packet []byte) (Resolution, bool) {
	const request = "\x00\x01\x08\x00\x06\x04\x00\x01"
	if len(packet) < 28 {
		return Resolution{}, false
	}
	sender, target := netip.AddrFrom4([4]byte(packet[14:])), netip.AddrFrom4([4]byte(packet[24:]))
	r := Resolution{Holder: Holder{Addr: target}, Asker: sender}
	if holder, isReply := ParseARPReply(packet); isReply {
		r = Resolution{Holder: holder, Asker: target, Answer: true}
	} else if string(packet[:len(request)]) != request {
		return Resolution{}, false
	}
	if sender == target {
		r.Asker = netip.Addr{}
	}
	return r, true
}

// ElectionFilter returns the packet socket filter for VRRP, ARP and neighbour discovery.
func ElectionFilter() Filter {
	return assemble(
		when(etherType, is(unix.ETH_P_ARP), accept),
		when(etherType, is(unix.ETH_P_IP), when(at(9, 1), is(ProtocolVRRP), accept)),
		when(etherType, is(unix.ETH_P_IPV6),
			when(at(6, 1), is(ProtocolVRRP), accept),
			when(at(6, 1), is(unix.IPPROTO_ICMPV6), when(at(ipv6Header, 1), is(neighborSolicitation, neighborAdvertisement), accept))),
	)
}

// Everything returns the filter that keeps each packet.
func Everything() Filter { return assemble(accept) }
