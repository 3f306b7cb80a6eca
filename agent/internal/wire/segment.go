package wire

import (
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// A beacon carries a protocol that hosts discard without a word: an experimental number in IPv4
// (RFC 3692), and "no next header" in IPv6.
const (
	beaconProtocol4 = 253
	beaconProtocol6 = unix.IPPROTO_NONE
)

const (
	neighborSolicitation, neighborAdvertisement = 135, 136
	sourceMACOption, targetMACOption            = 1, 2
	discoveryHopLimit                           = 255 // RFC 4861 7.1.1
)

// How an ARP packet for Ethernet and IPv4 begins (RFC 826), and its operations.
const arpHeader, arpRequest, arpReply = "\x00\x01\x08\x00\x06\x04", "\x00\x01", "\x00\x02"

var broadcast = MAC{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

// Beacon returns a broadcast frame that only this run's agents take notice of.
func (m Mark) Beacon(from Envelope, source netip.Addr) []byte {
	everyone, protocol := netip.AddrFrom4([4]byte{255, 255, 255, 255}), uint8(beaconProtocol4)
	from.Destination = broadcast
	if source.Is6() {
		everyone, protocol = netip.IPv6LinkLocalAllNodes(), beaconProtocol6
		from.Destination = multicastMAC(everyone)
	}
	return from.Wrap(packet(between(source, everyone), protocol, 1, m.Payload(0)))
}

// ParseBeacon returns the sender of one of this run's beacons.
func (m Mark) ParseBeacon(packet []byte) (source netip.Addr, ok bool) {
	ip, ok := parseIP(packet)
	if !ok || ip.Protocol != beaconProtocol4 && ip.Protocol != beaconProtocol6 {
		return netip.Addr{}, false
	}
	_, ok = m.tagIn(ip.Data)
	return ip.Source, ok
}

// ARPProbe returns a frame that asks who holds an IPv4 address. It names no sender address, so it
// teaches no neighbour table anything (RFC 5227).
func ARPProbe(from Envelope, target netip.Addr) []byte {
	return ARPRequest(from, netip.IPv4Unspecified(), target)
}

// ARPRequest asks as the kernel does. The holder learns that asker is at the frame's source MAC, so
// that must be true.
func ARPRequest(from Envelope, asker, target netip.Addr) []byte {
	from.Destination = broadcast
	var unknown MAC
	return from.wrap(unix.ETH_P_ARP, slices.Concat([]byte(arpHeader+arpRequest), from.Source[:], asker.AsSlice(), unknown[:], target.AsSlice()))
}

// Solicitation returns a frame that asks who holds an IPv6 address. The holder learns that asker
// is at askerMAC, so that must be true. The anonymous form is not used: it would make a host that
// is just configuring the address give it up (RFC 4862 5.4.3).
func Solicitation(from Envelope, asker netip.Addr, askerMAC MAC, target netip.Addr) []byte {
	t := target.As16()
	group := netip.AddrFrom16([16]byte{0: 0xff, 1: 0x02, 11: 0x01, 12: 0xff, 13: t[13], 14: t[14], 15: t[15]})
	from.Destination = multicastMAC(group)
	body := slices.Concat(t[:], []byte{sourceMACOption, 1}, askerMAC[:])
	return from.Wrap(packet(between(asker, group), unix.IPPROTO_ICMPV6, discoveryHopLimit, icmp(neighborSolicitation, 0, body)))
}

// multicastMAC follows RFC 2464 7.
func multicastMAC(group netip.Addr) MAC {
	g := group.As16()
	return MAC{0x33, 0x33, g[12], g[13], g[14], g[15]}
}

// Holder is a machine's statement that an address is at a MAC.
type Holder struct {
	Addr netip.Addr
	MAC  MAC
}

// ParseARPReply reads an ARP reply.
func ParseARPReply(packet []byte) (Holder, bool) {
	const header = arpHeader + arpReply
	if len(packet) < 28 || string(packet[:len(header)]) != header {
		return Holder{}, false
	}
	return Holder{netip.AddrFrom4([4]byte(packet[14:])), MAC(packet[8:])}, true
}

// ParseAdvertisement reads a neighbour advertisement (RFC 4861 4.4) that came from sender.
func ParseAdvertisement(packet []byte, sender MAC) (Holder, bool) {
	const targetAt, optionAt = 8, 24
	ip, ok := parseIP(packet)
	if !ok || ip.Protocol != unix.IPPROTO_ICMPV6 || len(ip.Data) < optionAt || ip.Data[0] != neighborAdvertisement {
		return Holder{}, false
	}
	holder := Holder{netip.AddrFrom16([16]byte(ip.Data[targetAt:])), sender}
	if option := ip.Data[optionAt:]; len(option) >= 8 && option[0] == targetMACOption {
		holder.MAC = MAC(option[2:])
	}
	return holder, true
}
