package wire

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// staleBy is how far a follow-up lies behind the stream. At three bytes or fewer, a listener that
// uses SYN cookies would take it for a good one with another segment size.
const staleBy = 16

// FollowUp returns a packet that acknowledges a SYN-ACK and does not complete the handshake.
//
// Its sequence number is a little old, like a keep-alive's. To a firewall it is established traffic,
// while a listener must discard it (RFC 9293 3.10.7.4), and so hands its service no connection.
// Padded to size, it still ends there, like data that is sent again.
func (m Mark) FollowUp(flow Flow, synAck Packet, size int) []byte {
	padding := max(size-ipHeader(flow.Destination)-tcpHeader, 0)
	return plainTCP{
		sequence: synAck.Tag + 1 - staleBy - uint32(padding), acknowledged: synAck.Sequence + 1,
		flags: FlagACK, window: m.Window(), padding: padding,
	}.in(flow)
}

// Acknowledgement returns the packet that completes a handshake.
func (m Mark) Acknowledgement(flow Flow, synAck Packet) []byte {
	return plainTCP{sequence: synAck.Tag + 1, acknowledged: synAck.Sequence + 1, flags: FlagACK, window: m.Window()}.in(flow)
}

// Follows reports whether a follow-up continues the SYN with a tag. Its number is taken from the
// SYN-ACK, so it does not if something on the way has spoiled that.
func (p Packet) Follows(tag uint32) bool { return p.Sequence == tag+1 || p.Sequence == tag+1-staleBy }

// Reset returns the packet that closes what the SYN with this tag has opened.
func Reset(flow Flow, tag uint32) []byte { return plainTCP{sequence: tag + 1, flags: FlagRST}.in(flow) }

// plainTCP is a segment without options. A sweep sends two on every path, so they are written
// directly: through gopacket they make most of its garbage.
type plainTCP struct {
	sequence, acknowledged uint32
	flags                  uint8
	window                 uint16
	padding                int
}

func (t plainTCP) in(flow Flow) []byte {
	const checksumAt = 16
	header := ipHeader(flow.Destination)
	packet := make([]byte, header+tcpHeader+t.padding)
	writeIPHeader(packet, flow)

	segment := Segment{Protocol: unix.IPPROTO_TCP, Source: flow.Source.Addr(), Destination: flow.Destination, Data: packet[header:]}
	binary.BigEndian.PutUint16(segment.Data, flow.Source.Port())
	binary.BigEndian.PutUint16(segment.Data[2:], flow.Port.Number)
	binary.BigEndian.PutUint32(segment.Data[4:], t.sequence)
	binary.BigEndian.PutUint32(segment.Data[8:], t.acknowledged)
	segment.Data[12], segment.Data[FlagsAt] = tcpHeader/4<<4, t.flags
	binary.BigEndian.PutUint16(segment.Data[WindowAt:], t.window)
	binary.BigEndian.PutUint16(segment.Data[checksumAt:], ^sum(segment.pseudoHeaderSum(), segment.Data))
	return packet
}

// writeIPHeader fills in the start of a TCP packet that may not be fragmented.
func writeIPHeader(packet []byte, flow Flow) {
	const dontFragment = 0x40
	source, destination := flow.Source.Addr().As16(), flow.Destination.As16()
	if flow.Destination.Is6() {
		packet[0], packet[6], packet[7] = 6<<4, unix.IPPROTO_TCP, hopLimit
		binary.BigEndian.PutUint16(packet[4:], uint16(len(packet)-ipv6Header))
		copy(packet[8:], source[:])
		copy(packet[24:], destination[:])
		return
	}
	packet[0], packet[6], packet[8], packet[9] = 4<<4|ipv4Header/4, dontFragment, hopLimit, unix.IPPROTO_TCP
	binary.BigEndian.PutUint16(packet[2:], uint16(len(packet)))
	copy(packet[12:], source[12:])
	copy(packet[16:], destination[12:])
	binary.BigEndian.PutUint16(packet[10:], ^sum(0, packet[:ipv4Header]))
}
