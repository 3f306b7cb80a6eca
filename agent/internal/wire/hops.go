package wire

import (
	"cmp"
	"encoding/binary"
)

// Steering is the fields of an IP header that decide how far a packet goes, and by which way.
type Steering struct {
	TTL       uint8 // zero for the usual one
	FlowLabel uint32
}

// Apply writes the fields into a crafted packet.
func (s Steering) Apply(packet []byte) []byte {
	if s == (Steering{}) {
		return packet
	}
	if packet[0]>>4 == 4 { // A raw socket fills in the header's checksum.
		packet[8] = cmp.Or(s.TTL, hopLimit)
		return packet
	}
	binary.BigEndian.PutUint32(packet, 6<<28|s.FlowLabel&(1<<20-1))
	packet[7] = cmp.Or(s.TTL, hopLimit)
	return packet
}

// RoutersPassed returns how many routers have forwarded a crafted IP packet with the usual TTL.
func RoutersPassed(packet []byte) uint8 {
	switch {
	case len(packet) < ipv4Header:
		return 0
	case packet[0]>>4 == 4:
		return hopLimit - min(packet[8], hopLimit)
	default:
		return hopLimit - min(packet[7], hopLimit)
	}
}

// Answer returns a SYN-ACK or an echo reply that nobody waits for. back is the way that it goes.
// The tag is both its sequence number, which an ICMP error quotes, and what it acknowledges.
func (m Mark) Answer(back Flow, tag uint32) []byte {
	if back.Port.IsTCP() {
		return tcpFields{sequence: tag, acknowledged: tag + 1, flags: FlagSYN | FlagACK, window: m.Window()}.packet(back)
	}
	kind := uint8(echoReply6)
	if back.Destination.Is4() {
		kind = echoReply4
	}
	return packet(back, back.IPProtocol(), hopLimit, icmp(kind, back.Source.Port(), m.Payload(tag)))
}
