package wire

import (
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Interest is the packets that a witness wants. Its filters keep a busy host's traffic in the
// kernel; Parse has the last word.
type Interest struct {
	Mark    Mark
	Ports   []port.Port
	Answers bool
	// Unmarked asks for every SYN to the ports, since a middlebox may have removed the marks.
	Unmarked bool
	// StoodIn is the ports on which handshakes complete. Their last packet bears no mark.
	StoodIn []port.Port
}

// OnDevices returns the filter for a packet socket.
func (i Interest) OnDevices() Filter {
	// A frame that is tagged in software is seen with the tag's type, but still from its IP header on.
	return assemble(when(etherType, is(unix.ETH_P_IP, unix.ETH_P_IPV6, unix.ETH_P_8021Q, unix.ETH_P_8021AD), i.acceptFragments(), i.fromIPHeader()))
}

// OnRawSocket returns the filter for a raw IP socket, which in IPv6 sees no IP header.
func (i Interest) OnRawSocket(family, protocol int) Filter {
	ipv4, all := family == unix.AF_INET, findTransport(family)
	for _, p := range protocols {
		if int(p.IPProtocol(ipv4)) == protocol {
			all = sequence(all, i.acceptProtocol(p, ipv4))
		}
	}
	return assemble(all)
}

// findTransport begins the filter of a raw IP socket.
func findTransport(family int) code {
	if family == unix.AF_INET {
		return code{bpf.LoadMemShift{Off: 0}}
	}
	return transportAt(0)
}

func (i Interest) fromIPHeader() code {
	version := masked(at(0, 1), 0xf0)
	return sequence(
		when(version, is(0x40), code{bpf.LoadMemShift{Off: 0}}, i.byProtocol(at(9, 1), true)),
		when(version, is(0x60), transportAt(ipv6Header), i.byProtocol(at(6, 1), false)),
	)
}

// byProtocol tests for a carrier's short probes before those of its tunnels, because a load beyond a
// packet's end rejects it.
func (i Interest) byProtocol(protocol code, ipv4 bool) (all code) {
	for _, p := range protocols {
		if wanted := i.acceptProtocol(p, ipv4); wanted != nil {
			all = sequence(all, when(protocol, is(uint32(p.IPProtocol(ipv4))), wanted))
		}
	}
	return all
}

func (i Interest) acceptProtocol(p port.Port, ipv4 bool) code {
	switch f := formatOf(p, ipv4); {
	case f.filter != nil:
		return f.filter(i, ipv4)
	case p.HasNumber():
		return i.onPorts(p.Protocol, transport(2, 2), i.Mark.acceptPayload(f.payloadAt))
	case slices.Contains(i.Ports, p):
		return i.Mark.acceptPayload(f.payloadAt)
	default:
		return nil
	}
}

func (i Interest) acceptTCP(bool) code {
	fromPorts := i.onPorts(pb.Protocol_PROTOCOL_TCP, transport(0, 2), accept)
	toPorts := i.onPorts(pb.Protocol_PROTOCOL_TCP, transport(2, 2), accept)
	afterSYN := when(tcpFlags, is(FlagACK), when(transport(WindowAt, 2), is(uint32(i.Mark.Window())), toPorts), i.acceptStoodIn())
	if i.Unmarked {
		afterSYN = sequence(afterSYN, when(tcpFlags, is(FlagSYN), toPorts))
	}
	if i.Answers {
		afterSYN = sequence(afterSYN, when(tcpFlags, is(FlagSYN|FlagACK, FlagRST|FlagACK), fromPorts))
	}
	return sequence(when(tcpFlags, is(FlagSYN), i.Mark.acceptSYN()), afterSYN)
}

func (i Interest) acceptUDP(bool) code {
	return i.onPorts(pb.Protocol_PROTOCOL_UDP, transport(2, 2), acceptEmpty, i.Mark.acceptPayload(udpHeader))
}

func (i Interest) acceptICMP(ipv4 bool) code {
	request, reply, errors := is(echo6), is(echoReply6), is(unreachable6, tooBig6, timeExceeded6)
	if ipv4 {
		request, reply, errors = is(echo4), is(echoReply4), is(unreachable4, timeExceeded4)
	}
	kind, marked := transport(0, 1), i.Mark.acceptPayload(icmpHeader)
	if !i.Answers {
		return when(kind, request, marked)
	}
	return sequence(when(kind, errors, accept), when(kind, slices.Concat(request, reply), marked))
}

// mostFilteredPorts keeps jumps within their eight bits, and the program within the socket's memory.
const mostFilteredPorts = 64

// onPorts runs body for the ports under test, or for every port if there are very many.
func (i Interest) onPorts(protocol pb.Protocol, load code, body ...code) code {
	var numbers []uint32
	for _, p := range i.Ports {
		if p.Protocol == protocol {
			numbers = append(numbers, uint32(p.Number))
		}
	}
	switch {
	case len(numbers) == 0:
		return nil
	case len(numbers) > mostFilteredPorts:
		return sequence(body...)
	default:
		return when(load, numbers, body...)
	}
}

func (i Interest) acceptStoodIn() (all code) {
	for some := range slices.Chunk(i.StoodIn, mostFilteredPorts) {
		all = sequence(all, Interest{Ports: some}.onPorts(pb.Protocol_PROTOCOL_TCP, transport(2, 2), accept))
	}
	return all
}

// SYNACKs returns the filter for a raw TCP socket that wants the answers to the probes, and the
// acknowledgements by which a SYN proxy keeps its window shut.
func (i Interest) SYNACKs(family int) Filter {
	fromPorts := i.onPorts(pb.Protocol_PROTOCOL_TCP, transport(0, 2), accept)
	return assemble(findTransport(family), when(tcpFlags, is(FlagSYN|FlagACK), fromPorts), when(tcpFlags, is(FlagACK), when(transport(WindowAt, 2), is(0), fromPorts)))
}

// SYNFilter returns the packet socket filter for the first packet of every connection.
func SYNFilter() Filter {
	syn := func(protocol code) code {
		return when(protocol, is(unix.IPPROTO_TCP), when(tcpFlags, is(FlagSYN), accept))
	}
	return assemble(
		when(etherType, is(unix.ETH_P_IP), code{bpf.LoadMemShift{Off: 0}}, syn(at(9, 1))),
		when(etherType, is(unix.ETH_P_IPV6), transportAt(ipv6Header), syn(at(6, 1))),
	)
}

// SparingFilter returns the filter for a probe's TCP socket. It drops every SYN-ACK but a stand-in's,
// so the kernel cannot complete a handshake with anything else, however late the agent is.
func SparingFilter() Filter {
	hasSYN := masked(transport(FlagsAt, 1), FlagSYN)
	return assemble(transportAt(0), when(hasSYN, is(FlagSYN), when(transport(WindowAt, 2), is(StandInWindow), accept), reject), accept)
}

// DeafFilter is SparingFilter without the exception for a stand-in.
func DeafFilter() Filter {
	return assemble(transportAt(0), when(masked(transport(FlagsAt, 1), FlagSYN), is(FlagSYN), reject), accept)
}

// ResetsOnlyFilter has a probe's socket count all else that comes as dropped.
func ResetsOnlyFilter() Filter {
	return assemble(transportAt(0), when(masked(transport(FlagsAt, 1), FlagRST), is(FlagRST), accept))
}

// SteeredFilter returns the filter for a TCP listener that takes only what is steered to it from other ports.
func SteeredFilter(ports []port.Port) Filter {
	return assemble(transportAt(0), Interest{StoodIn: ports}.acceptStoodIn())
}

var (
	tcpFlags    = masked(transport(FlagsAt, 1), FlagsMask)
	acceptEmpty = when(transport(4, 2), is(udpHeader), accept)
)

func (m Mark) acceptSYN() code {
	return sequence(
		when(transport(WindowAt, 2), is(uint32(m.Window()), uint32(m.SocketWindow())), accept),
		when(transport(OptionsAt, 4), is(m.MSSOption()), accept),
	)
}

func (m Mark) acceptPayload(offset int) code {
	return when(transport(uint32(offset), 4), is(m.Nonce()), accept)
}

// StandInFilter returns the filter for a listening socket that only these runs may reach.
// Those that are speaking may also come from their ExchangePorts.
func StandInFilter(protocol pb.Protocol, marks []Mark, speaking ...Mark) Filter {
	var syns, payloads code
	for _, mark := range marks {
		syns, payloads = sequence(syns, mark.acceptSYN()), sequence(payloads, mark.acceptPayload(udpHeader))
	}
	if protocol == pb.Protocol_PROTOCOL_UDP {
		return assemble(transportAt(0), payloads)
	}
	for _, mark := range speaking {
		syns = sequence(syns, mark.acceptExchange())
	}
	// What is not a SYN can only belong to a connection that a marked one opened.
	return assemble(transportAt(0), when(tcpFlags, is(FlagSYN), syns, reject), accept)
}

// SegmentFilter returns the packet socket filter for ARP replies, neighbour advertisements and
// this run's beacons.
func (m Mark) SegmentFilter() Filter {
	const replyOperation = 2
	return assemble(
		when(etherType, is(unix.ETH_P_ARP), when(at(6, 2), is(replyOperation), accept)),
		when(etherType, is(unix.ETH_P_IP), when(at(9, 1), is(beaconProtocol4), when(at(ipv4Header, 4), is(m.Nonce()), accept))),
		when(etherType, is(unix.ETH_P_IPV6),
			when(at(6, 1), is(unix.IPPROTO_ICMPV6), when(at(ipv6Header, 1), is(neighborAdvertisement), accept)),
			when(at(6, 1), is(beaconProtocol6), when(at(ipv6Header, 4), is(m.Nonce()), accept))),
	)
}

// EtherTypeFilter returns the packet socket filter for frames of these types.
func EtherTypeFilter(types ...uint32) Filter { return assemble(when(etherType, types, accept)) }
