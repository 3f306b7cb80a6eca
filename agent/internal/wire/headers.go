package wire

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// Headers are written here, and the tests hold them against gopacket. That library cannot be linked
// without all its decoders, which would be a fifth of the agent.

const (
	hopLimit = 64
	// The flags of an IPv4 header, beside the fragment's offset.
	dontFragment, moreFragments = 0x4000, 0x2000
)

// ipFields is what sets one IP header apart. Only IPv4 has the last two.
type ipFields struct {
	source, destination netip.Addr
	protocol, hops      uint8
	id, fragment        uint16
}

func (h ipFields) before(data []byte) []byte {
	header := ipHeader(h.destination)
	packet := append(make([]byte, header, header+len(data)), data...)
	source, destination := h.source.As16(), h.destination.As16()
	if h.destination.Is6() {
		packet[0], packet[6], packet[7] = 6<<4, h.protocol, h.hops
		binary.BigEndian.PutUint16(packet[4:], uint16(len(data)))
		copy(packet[8:], source[:])
		copy(packet[24:], destination[:])
		return packet
	}
	packet[0], packet[8], packet[9] = 4<<4|ipv4Header/4, h.hops, h.protocol
	binary.BigEndian.PutUint16(packet[2:], uint16(len(packet)))
	binary.BigEndian.PutUint16(packet[identificationAt:], h.id)
	binary.BigEndian.PutUint16(packet[6:], h.fragment)
	copy(packet[12:], source[12:])
	copy(packet[16:], destination[12:])
	binary.BigEndian.PutUint16(packet[checksumAt:], ^sum(0, packet[:ipv4Header]))
	return packet
}

// packet returns an IP packet that may not be fragmented. It fills in the checksum of TCP, UDP and ICMP.
func packet(flow Flow, protocol, hops uint8, data []byte) []byte {
	whole := ipFields{source: flow.Source.Addr(), destination: flow.Destination, protocol: protocol, hops: hops, fragment: dontFragment}.before(data)
	segment := Segment{protocol, flow.Source.Addr(), flow.Destination, whole[ipHeader(flow.Destination):]}
	if fieldAt := segment.checksumAt(); fieldAt > 0 {
		checksum := ^sum(segment.pseudoHeaderSum(), segment.Data)
		if checksum == 0 && protocol == unix.IPPROTO_UDP { // Zero means that there is none.
			checksum = allOnes
		}
		binary.BigEndian.PutUint16(segment.Data[fieldAt:], checksum)
	}
	return whole
}

// tcpFields is a TCP header but for its ports.
type tcpFields struct {
	sequence, acknowledged uint32
	flags                  uint8
	window                 uint16
	options                []byte
}

// segment returns the header, padded with zeros to size if that is more.
func (h tcpFields) segment(flow Flow, size int) []byte {
	header := tcpHeader + len(h.options)
	data := make([]byte, max(header, size))
	binary.BigEndian.PutUint16(data, flow.Source.Port())
	binary.BigEndian.PutUint16(data[2:], flow.Port.Number)
	binary.BigEndian.PutUint32(data[4:], h.sequence)
	binary.BigEndian.PutUint32(data[8:], h.acknowledged)
	data[12], data[FlagsAt] = uint8(header/4)<<4, h.flags
	binary.BigEndian.PutUint16(data[WindowAt:], h.window)
	copy(data[OptionsAt:], h.options)
	return data
}

func (h tcpFields) packet(flow Flow) []byte {
	return packet(flow, unix.IPPROTO_TCP, hopLimit, h.segment(flow, 0))
}

func udp(flow Flow, payload []byte) []byte {
	header := make([]byte, udpHeader)
	binary.BigEndian.PutUint16(header, flow.Source.Port())
	binary.BigEndian.PutUint16(header[2:], flow.Port.Number)
	binary.BigEndian.PutUint16(header[4:], uint16(udpHeader+len(payload)))
	return slices.Concat(header, payload)
}

func icmp(kind uint8, id uint16, body []byte) []byte {
	header := make([]byte, icmpHeader)
	header[0] = kind
	binary.BigEndian.PutUint16(header[4:], id)
	return slices.Concat(header, body)
}

func pad(payload []byte, size int) []byte {
	return append(payload, make([]byte, max(size-len(payload), 0))...)
}
