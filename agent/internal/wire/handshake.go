package wire

import (
	"math"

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
	ack := tcpFields{sequence: synAck.Tag + 1 - staleBy - uint32(padding), acknowledged: synAck.Sequence + 1, flags: FlagACK, window: m.Window()}
	return packet(flow, unix.IPPROTO_TCP, hopLimit, ack.segment(flow, tcpHeader+padding))
}

// Acknowledgement returns the packet that completes a handshake.
func (m Mark) Acknowledgement(flow Flow, synAck Packet) []byte {
	return tcpFields{sequence: synAck.Tag + 1, acknowledged: synAck.Sequence + 1, flags: FlagACK, window: m.Window()}.packet(flow)
}

// Follows reports whether a follow-up continues the SYN with a tag. Its number is taken from the
// SYN-ACK, so it does not if something on the way has spoiled that.
func (p Packet) Follows(tag uint32) bool { return p.Sequence == tag+1 || p.Sequence == tag+1-staleBy }

// QuotesFollowUp reports whether an ICMP error is about a padded follow-up of the SYN with a tag.
func (p Packet) QuotesFollowUp(tag uint32) bool {
	padding := tag + 1 - staleBy - p.Tag
	return 0 < padding && padding <= math.MaxUint16
}

// Reset returns the packet that closes what the SYN with this tag has opened.
func Reset(flow Flow, tag uint32) []byte {
	return tcpFields{sequence: tag + 1, flags: FlagRST}.packet(flow)
}
