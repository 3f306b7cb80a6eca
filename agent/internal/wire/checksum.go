package wire

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// Checksum is the state of a packet's checksums.
type Checksum int

// The states.
const (
	ChecksumUnknown Checksum = iota // It has none, or the packet is not whole.
	ChecksumRight
	ChecksumWrong
	// ChecksumUnfinished covers only the pseudo-header, as a sender leaves it for its card to finish.
	// That is sound on a virtual cable, and wrong on a real one.
	ChecksumUnfinished
)

// ChecksumOf checks an IP packet, which may be followed by a frame's padding.
func ChecksumOf(packet []byte) Checksum {
	segment, ok := parseIP(packet)
	if !ok {
		return ChecksumUnknown
	}
	header := len(packet) - len(segment.Data)
	length := ipv6Header + int(binary.BigEndian.Uint16(packet[4:])) - header
	if segment.Source.Is4() {
		if sum(0, packet[:header]) != allOnes {
			return ChecksumWrong
		}
		if binary.BigEndian.Uint16(packet[6:])&moreFragments != 0 {
			return ChecksumUnknown
		}
		length = int(binary.BigEndian.Uint16(packet[2:])) - header
	} else if packet[6] != segment.Protocol { // It may be a fragment.
		return ChecksumUnknown
	}
	if length < 0 || length > len(segment.Data) {
		return ChecksumUnknown
	}
	segment.Data = segment.Data[:length]
	return segment.Checksum()
}

// Checksum checks a whole segment of TCP, UDP or ICMP.
func (s Segment) Checksum() Checksum {
	fieldAt := s.checksumAt()
	if fieldAt == 0 || len(s.Data) < fieldAt+2 || !s.Destination.IsValid() {
		return ChecksumUnknown
	}
	pseudo := s.pseudoHeaderSum()
	switch field := binary.BigEndian.Uint16(s.Data[fieldAt:]); {
	case field == 0 && s.Protocol == unix.IPPROTO_UDP && s.Source.Is4():
		return ChecksumUnknown
	case sum(pseudo, s.Data) == allOnes:
		return ChecksumRight
	case field == pseudo:
		return ChecksumUnfinished
	default:
		return ChecksumWrong
	}
}

// checksumAt returns zero for a protocol whose checksum is not known here.
func (s Segment) checksumAt() int {
	switch s.Protocol {
	case unix.IPPROTO_TCP:
		return 16
	case unix.IPPROTO_UDP:
		return 6
	case unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6:
		return 2
	default:
		return 0
	}
}

func (s Segment) pseudoHeaderSum() uint16 {
	if s.Protocol == unix.IPPROTO_ICMP {
		return 0
	}
	rest := [...]byte{0, s.Protocol, byte(len(s.Data) >> 8), byte(len(s.Data))}
	return sum(sum(sum(0, s.Source.AsSlice()), s.Destination.AsSlice()), rest[:])
}

const allOnes = 0xffff

// sum adds data to a one's complement sum (RFC 1071).
func sum(start uint16, data []byte) uint16 {
	total := uint64(start)
	for ; len(data) >= 4; data = data[4:] {
		total += uint64(binary.BigEndian.Uint32(data))
	}
	for i, b := range data {
		total += uint64(b) << (8 * (1 - i%2))
	}
	for total > allOnes {
		total = total>>16 + total&allOnes
	}
	return uint16(total)
}
