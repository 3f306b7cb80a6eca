package wire

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"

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
	OfferedMSS uint16     // in a SYN-ACK
	ErrorFrom  netip.Addr // in an ICMP error
	MTU        uint32     // in a "too big" error
	// LaterFragment says that it continues the probe with its tag. It has no flow.
	LaterFragment bool
}

// IsAnswer reports whether p travels against its flow.
func (p Packet) IsAnswer() bool { return p.Answer != pb.AnswerKind_ANSWER_KIND_UNSPECIFIED }

// IsProbe reports whether p is a probe itself.
func (p Packet) IsProbe() bool { return !p.IsAnswer() && !p.FollowUp && !p.LaterFragment }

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
	if later, ok := m.parseLaterFragment(packet); ok {
		return later, true
	}
	segment, ok := parseIP(packet)
	if !ok {
		return Packet{}, false
	}
	return m.ParseSegment(segment)
}

// ParseSegment is Parse for a packet whose IP header the kernel has taken off.
func (m Mark) ParseSegment(s Segment) (Packet, bool) {
	flow, payload, ok := s.recognise()
	switch {
	case !ok:
		return Packet{}, false
	case flow.Port.IsTCP():
		return m.parseTCP(flow, s.Data)
	case flow.Port.IsICMP():
		return m.parseICMP(flow, s.Data)
	}
	tag, marked := m.tagIn(payload)
	empty := flow.Port.IsUDP() && binary.BigEndian.Uint16(s.Data[4:]) == udpHeader
	return Packet{Flow: flow, Tag: tag}, marked || empty
}

// FlowOf returns the flow of any IP packet, which need not be a probe.
func FlowOf(packet []byte) (Flow, bool) {
	segment, ok := parseIP(packet)
	if !ok {
		return Flow{}, false
	}
	flow, _, ok := segment.recognise()
	return flow, ok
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
		s := Segment{packet[6], netip.AddrFrom16([16]byte(packet[8:])), netip.AddrFrom16([16]byte(packet[24:])), packet[ipv6Header:]}
		if isFirstFragment6(packet) {
			s.Protocol, s.Data = s.Data[0], s.Data[fragmentHeader:]
		}
		return s, true
	default:
		return Segment{}, false
	}
}

// leastQuoted is how much of a segment every ICMP error holds.
const leastQuoted = 8

// recognise returns the flow that s would have as a probe, and what there is of its payload.
func (s Segment) recognise() (flow Flow, payload []byte, ok bool) {
	ipv4 := s.Source.Is4()
	for _, p := range slices.Backward(protocols) { // A tunnel is tried before its carrier.
		if p.IPProtocol(ipv4) != s.Protocol {
			continue
		}
		f := formatOf(p, ipv4)
		if len(s.Data) < max(leastQuoted, f.idAt+2) {
			continue
		}
		if p.Carrier() != p && !bytes.HasPrefix(s.Data[udpHeader:], f.header) {
			continue
		}
		if p.HasNumber() {
			p.Number = binary.BigEndian.Uint16(s.Data[2:])
		}
		source := netip.AddrPortFrom(s.Source, binary.BigEndian.Uint16(s.Data[f.idAt:]))
		return Flow{source, s.Destination, p}, s.Data[min(f.payloadAt, len(s.Data)):], true
	}
	return Flow{}, nil, false
}

// Reverse returns the flow that an answer in f belongs to.
func (f Flow) Reverse() Flow {
	if f.Port.IsICMP() {
		return Flow{netip.AddrPortFrom(f.Destination, f.Source.Port()), f.Source.Addr(), f.Port}
	}
	return Flow{netip.AddrPortFrom(f.Destination, f.Port.Number), f.Source.Addr(),
		port.Port{Protocol: f.Port.Protocol, Number: f.Source.Port()}}
}

func (m Mark) parseTCP(flow Flow, data []byte) (Packet, bool) {
	if len(data) < tcpHeader {
		return Packet{}, false
	}
	sequence, acknowledged := binary.BigEndian.Uint32(data[4:]), binary.BigEndian.Uint32(data[8:])
	window := binary.BigEndian.Uint16(data[WindowAt:])
	switch data[FlagsAt] & FlagsMask {
	case FlagACK:
		return Packet{Flow: flow, FollowUp: true, Sequence: sequence}, true
	case FlagSYN:
		probe, mss := Packet{Flow: flow, Tag: sequence}, leadingMSS(data)
		crafted := window == m.Window()
		if crafted && mss < CraftedMSS {
			probe.ClampedMSS = mss
		}
		probe.Unmarked = !crafted && mss != m.MSS() && window != m.SocketWindow()
		return probe, !probe.Unmarked
	case FlagSYN | FlagACK:
		return Packet{Flow: flow.Reverse(), Answer: pb.AnswerKind_ANSWER_KIND_ACCEPT, Tag: acknowledged - 1,
			Sequence: sequence, StandIn: window == StandInWindow, Proxy: window == 0, OfferedMSS: leadingMSS(data)}, true
	case FlagRST | FlagACK:
		return Packet{Flow: flow.Reverse(), Answer: pb.AnswerKind_ANSWER_KIND_RESET, Tag: acknowledged - 1}, true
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

func (m Mark) parseICMP(flow Flow, data []byte) (Packet, bool) {
	kind, known := icmpKind(flow.Destination.Is4(), data[0], data[1])
	body := data[icmpHeader:]
	tag, marked := m.tagIn(body)
	switch {
	case !known:
		return Packet{}, false
	case kind == pb.AnswerKind_ANSWER_KIND_UNSPECIFIED:
		return Packet{Flow: flow, Tag: tag}, marked
	case kind == pb.AnswerKind_ANSWER_KIND_ACCEPT:
		return Packet{Flow: flow.Reverse(), Answer: kind, Tag: tag}, marked
	}

	quoted, ok := parseIP(body)
	if !ok {
		return Packet{}, false
	}
	probe, payload, ok := quoted.recognise()
	if !ok {
		return Packet{}, false
	}
	answer := Packet{Flow: probe, Answer: kind, ErrorFrom: flow.Source.Addr()}
	if probe.Port.IsTCP() {
		answer.Tag = binary.BigEndian.Uint32(quoted.Data[4:])
	} else {
		answer.Tag, _ = m.tagIn(payload)
	}
	if kind == pb.AnswerKind_ANSWER_KIND_TOO_BIG {
		answer.MTU = uint32(binary.BigEndian.Uint16(data[6:]))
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
