package wire

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Packet is a probe of this run, or something that may be the answer to one.
type Packet struct {
	Flow   Flow          // The probe's own, also in an answer.
	Answer pb.AnswerKind // Unspecified in a probe.
	// Tag is a probe's sequence or serial number, or the one that an answer refers to.
	// Zero is unknown.
	Tag        uint32
	FollowUp   bool       // It is no probe, but an acknowledgement in the flow of one.
	Sequence   uint32     // in a SYN-ACK or a follow-up
	StandIn    bool       // It is the SYN-ACK of a stand-in.
	Proxy      bool       // It is the SYN-ACK of a SYN proxy, which has no window until the destination has answered.
	Unmarked   bool       // It is a SYN that Parse did not recognise. Only its flow can show it to be a probe.
	ClampedMSS uint16     // in a crafted SYN whose MSS was lowered
	ErrorFrom  netip.Addr // in an ICMP error
	MTU        uint32     // in a "too big" error
}

// IsAnswer reports whether p travels against its flow.
func (p Packet) IsAnswer() bool { return p.Answer != pb.AnswerKind_ANSWER_KIND_UNSPECIFIED }

// IsProbe reports whether p is a probe itself.
func (p Packet) IsProbe() bool { return !p.IsAnswer() && !p.FollowUp }

// Answers reports whether p, an answer in the probe's flow, fits the probe with this tag. It keeps
// a retransmitted SYN-ACK from passing for the answer to a later probe.
func (p Packet) Answers(tag uint32) bool {
	if p.Answer == pb.AnswerKind_ANSWER_KIND_RESET { // It acknowledges the padding too.
		return tag == 0 || p.Tag-tag < 1<<16
	}
	return tag == 0 || p.Tag == 0 || p.Tag == tag
}

// Segment is the content of an IP packet, with what its header said.
type Segment struct {
	Protocol            uint8
	Source, Destination netip.Addr
	Data                []byte
}

// Parse recognises an IP packet, which may be cut short after its headers.
//
// Parsing is by hand because ICMP errors quote only eight bytes of a TCP header, which a general
// decoder refuses.
func (m Mark) Parse(packet []byte) (Packet, bool) {
	segment, ok := parseIP(packet)
	if !ok {
		return Packet{}, false
	}
	return m.ParseSegment(segment)
}

// ParseSegment is Parse for a packet whose IP header the kernel has taken off.
func (m Mark) ParseSegment(s Segment) (Packet, bool) {
	if probe, ok := m.parseTunnel(s); ok {
		return probe, probe.Tag != 0
	}
	switch {
	case s.Protocol == unix.IPPROTO_TCP && len(s.Data) >= tcpHeader:
		return m.parseTCP(s)
	case s.Protocol == unix.IPPROTO_UDP && len(s.Data) >= udpHeader:
		empty := binary.BigEndian.Uint16(s.Data[4:]) == udpHeader
		tag, marked := m.tagIn(s.Data[udpHeader:])
		return Packet{Flow: s.flow(), Tag: tag}, marked || empty
	case s.isICMP() && len(s.Data) >= icmpHeader:
		return m.parseICMP(s)
	default:
		return Packet{}, false
	}
}

func parseIP(packet []byte) (Segment, bool) {
	switch {
	case len(packet) >= ipv4Header && packet[0]>>4 == 4:
		header := int(packet[0]&0xf) * 4
		laterFragment := binary.BigEndian.Uint16(packet[6:])&0x1fff != 0
		if header < ipv4Header || header > len(packet) || laterFragment {
			return Segment{}, false
		}
		return Segment{packet[9], netip.AddrFrom4([4]byte(packet[12:])), netip.AddrFrom4([4]byte(packet[16:])), packet[header:]}, true
	case len(packet) >= ipv6Header && packet[0]>>4 == 6:
		return Segment{packet[6], netip.AddrFrom16([16]byte(packet[8:])), netip.AddrFrom16([16]byte(packet[24:])), packet[ipv6Header:]}, true
	default:
		return Segment{}, false
	}
}

func (s Segment) isICMP() bool {
	return s.Source.Is4() && s.Protocol == unix.IPPROTO_ICMP || s.Source.Is6() && s.Protocol == unix.IPPROTO_ICMPV6
}

// flow needs eight bytes of data.
func (s Segment) flow() Flow {
	first, second := binary.BigEndian.Uint16(s.Data), binary.BigEndian.Uint16(s.Data[2:])
	switch s.Protocol {
	case unix.IPPROTO_TCP:
		return Flow{netip.AddrPortFrom(s.Source, first), s.Destination, port.TCP(second)}
	case unix.IPPROTO_UDP:
		return Flow{netip.AddrPortFrom(s.Source, first), s.Destination, port.UDP(second)}
	default:
		return Flow{netip.AddrPortFrom(s.Source, binary.BigEndian.Uint16(s.Data[4:])), s.Destination, port.ICMP}
	}
}

// Reverse returns the flow that an answer in f belongs to.
func (f Flow) Reverse() Flow {
	if f.Port == port.ICMP {
		return Flow{netip.AddrPortFrom(f.Destination, f.Source.Port()), f.Source.Addr(), f.Port}
	}
	return Flow{netip.AddrPortFrom(f.Destination, f.Port.Number), f.Source.Addr(),
		port.Port{Protocol: f.Port.Protocol, Number: f.Source.Port()}}
}

func (m Mark) parseTCP(s Segment) (Packet, bool) {
	sequence, acknowledged := binary.BigEndian.Uint32(s.Data[4:]), binary.BigEndian.Uint32(s.Data[8:])
	window := binary.BigEndian.Uint16(s.Data[WindowAt:])
	switch s.Data[FlagsAt] & FlagsMask {
	case FlagACK:
		return Packet{Flow: s.flow(), FollowUp: true, Sequence: sequence}, true
	case FlagSYN:
		probe, mss := Packet{Flow: s.flow(), Tag: sequence}, leadingMSS(s.Data)
		crafted := window == m.Window()
		if crafted && mss < CraftedMSS {
			probe.ClampedMSS = mss
		}
		probe.Unmarked = !crafted && mss != m.MSS() && window != m.SocketWindow()
		return probe, !probe.Unmarked
	case FlagSYN | FlagACK:
		return Packet{Flow: s.flow().Reverse(), Answer: pb.AnswerKind_ANSWER_KIND_ACCEPT, Tag: acknowledged - 1,
			Sequence: sequence, StandIn: window == StandInWindow, Proxy: window == 0}, true
	case FlagRST | FlagACK:
		return Packet{Flow: s.flow().Reverse(), Answer: pb.AnswerKind_ANSWER_KIND_RESET, Tag: acknowledged - 1}, true
	default:
		return Packet{}, false
	}
}

func leadingMSS(header []byte) uint16 {
	if len(header) < tcpHeader+4 || binary.BigEndian.Uint16(header[tcpHeader:]) != mssOption {
		return 0
	}
	return binary.BigEndian.Uint16(header[tcpHeader+2:])
}

func (m Mark) parseICMP(s Segment) (Packet, bool) {
	kind, known := icmpKind(s.Source.Is4(), s.Data[0], s.Data[1])
	body := s.Data[icmpHeader:]
	tag, marked := m.tagIn(body)
	switch {
	case !known:
		return Packet{}, false
	case kind == pb.AnswerKind_ANSWER_KIND_UNSPECIFIED:
		return Packet{Flow: s.flow(), Tag: tag}, marked
	case kind == pb.AnswerKind_ANSWER_KIND_ACCEPT:
		return Packet{Flow: s.flow().Reverse(), Answer: kind, Tag: tag}, marked
	}

	quoted, ok := parseIP(body)
	if !ok || len(quoted.Data) < 8 {
		return Packet{}, false
	}
	answer := Packet{Flow: quoted.flow(), Answer: kind, ErrorFrom: s.Source}
	switch probe, tunneled := m.parseTunnel(quoted); {
	case tunneled:
		answer.Flow, answer.Tag = probe.Flow, probe.Tag
	case quoted.Protocol == unix.IPPROTO_TCP:
		answer.Tag = binary.BigEndian.Uint32(quoted.Data[4:])
	case quoted.Protocol == unix.IPPROTO_UDP || quoted.isICMP():
		answer.Tag, _ = m.tagIn(quoted.Data[8:])
	default:
		return Packet{}, false
	}
	if kind == pb.AnswerKind_ANSWER_KIND_TOO_BIG {
		answer.MTU = uint32(binary.BigEndian.Uint16(s.Data[6:]))
	}
	return answer, true
}

// The ICMP types of RFC 792 and RFC 4443 that concern probes.
const (
	echoReply4, unreachable4, echo4, timeExceeded4          = 0, 3, 8, 11
	unreachable6, tooBig6, timeExceeded6, echo6, echoReply6 = 1, 2, 3, 128, 129
)

// icmpKind returns the unspecified kind for an echo request.
func icmpKind(ipv4 bool, icmpType, code uint8) (kind pb.AnswerKind, known bool) {
	is := func(type4, type6 uint8) bool { return ipv4 && icmpType == type4 || !ipv4 && icmpType == type6 }
	switch {
	case is(echo4, echo6):
		return pb.AnswerKind_ANSWER_KIND_UNSPECIFIED, true
	case is(echoReply4, echoReply6):
		return pb.AnswerKind_ANSWER_KIND_ACCEPT, true
	case is(timeExceeded4, timeExceeded6):
		return pb.AnswerKind_ANSWER_KIND_TIME_EXCEEDED, true
	case !ipv4 && icmpType == tooBig6:
		return pb.AnswerKind_ANSWER_KIND_TOO_BIG, true
	case !is(unreachable4, unreachable6):
		return 0, false
	}
	codes := unreachableCodes6
	if ipv4 {
		codes = unreachableCodes4
	}
	if kind, special := codes[code]; special {
		return kind, true
	}
	return pb.AnswerKind_ANSWER_KIND_UNREACHABLE, true
}

var (
	unreachableCodes4 = map[uint8]pb.AnswerKind{
		3:  pb.AnswerKind_ANSWER_KIND_PORT_UNREACHABLE,
		4:  pb.AnswerKind_ANSWER_KIND_TOO_BIG,
		9:  pb.AnswerKind_ANSWER_KIND_PROHIBITED,
		10: pb.AnswerKind_ANSWER_KIND_PROHIBITED,
		13: pb.AnswerKind_ANSWER_KIND_PROHIBITED,
	}
	unreachableCodes6 = map[uint8]pb.AnswerKind{
		1: pb.AnswerKind_ANSWER_KIND_PROHIBITED,
		4: pb.AnswerKind_ANSWER_KIND_PORT_UNREACHABLE,
		5: pb.AnswerKind_ANSWER_KIND_PROHIBITED,
		6: pb.AnswerKind_ANSWER_KIND_PROHIBITED,
	}
)
