package wire

import (
	"encoding/binary"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// CallersFilter returns the filter for a TCP listener that hears only some source ports.
func CallersFilter(sourcePorts []uint32) Filter {
	return assemble(transportAt(0), when(transport(0, 2), sourcePorts, accept))
}

// StreamsFilter returns the packet socket filter for the TCP connections from some source ports to one port, both ways.
func StreamsFilter(sourcePorts []uint32, to uint16) Filter {
	var both []uint32
	for _, from := range sourcePorts {
		both = append(both, from<<16|uint32(to), uint32(to)<<16|from)
	}
	tcp := func(protocol code) code {
		return when(protocol, is(unix.IPPROTO_TCP), when(transport(0, 4), both, accept))
	}
	version := masked(at(0, 1), 0xf0)
	return assemble(when(etherType, is(unix.ETH_P_IP, unix.ETH_P_IPV6, unix.ETH_P_8021Q, unix.ETH_P_8021AD),
		when(version, is(0x40), code{bpf.LoadMemShift{Off: 0}}, tcp(at(9, 1))),
		when(version, is(0x60), transportAt(ipv6Header), tcp(at(6, 1)))))
}

// PortsOf returns the source and destination port of a TCP or UDP packet.
func PortsOf(packet []byte) (from, to uint16, ok bool) {
	ip, ok := parseIP(packet)
	if !ok || len(ip.Data) < 4 {
		return 0, 0, false
	}
	return binary.BigEndian.Uint16(ip.Data), binary.BigEndian.Uint16(ip.Data[2:]), true
}
