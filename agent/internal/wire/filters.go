package wire

import (
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/port"
)

// Interest is the packets that a witness wants. Its filters keep a busy host's traffic in the
// kernel; Parse has the last word.
type Interest struct {
	Mark    Mark
	Ports   []port.Port
	Answers bool
}

// OnDevices returns the filter for a packet socket.
func (i Interest) OnDevices() Filter {
	// A frame that is tagged in software is seen with the tag's type, but still from its IP header on.
	return assemble(when(etherType, is(unix.ETH_P_IP, unix.ETH_P_IPV6, unix.ETH_P_8021Q, unix.ETH_P_8021AD), i.fromIPHeader()))
}

// OnRawSocket returns the filter for a raw IP socket, which in IPv6 sees no IP header.
func (i Interest) OnRawSocket(family, protocol int) Filter {
	if family == unix.AF_INET {
		return assemble(i.fromIPHeader())
	}
	return assemble(transportAt(0), i.byProtocol(code{bpf.LoadConstant{Dst: bpf.RegA, Val: uint32(protocol)}}))
}

func (i Interest) fromIPHeader() code {
	version := masked(at(0, 1), 0xf0)
	return sequence(
		when(version, is(0x40), code{bpf.LoadMemShift{Off: 0}}, i.byProtocol(at(9, 1))),
		when(version, is(0x60), transportAt(ipv6Header), i.byProtocol(at(6, 1))),
	)
}

func (i Interest) byProtocol(protocol code) code {
	icmp := func(echo, reply uint32, errors ...uint32) code {
		if !i.Answers {
			return when(transport(0, 1), is(echo), i.Mark.acceptPayload())
		}
		return sequence(when(transport(0, 1), errors, accept), when(transport(0, 1), is(echo, reply), i.Mark.acceptPayload()))
	}
	fromPorts := i.onPorts(pb.Protocol_PROTOCOL_TCP, transport(0, 2), accept)
	toPorts := i.onPorts(pb.Protocol_PROTOCOL_TCP, transport(2, 2), accept)
	// A handshake's last ACK looks like any other, so the reset or FIN behind it stands in for it.
	afterSYN := when(tcpFlags, is(flagRST|flagACK), toPorts)
	if i.Answers {
		afterSYN = sequence(when(tcpFlags, is(flagSYN|flagACK, flagRST|flagACK), fromPorts), when(tcpFlags, is(flagFIN|flagACK), toPorts))
	}
	return sequence(
		when(protocol, is(unix.IPPROTO_TCP), when(tcpFlags, is(flagSYN), i.Mark.acceptSYN()), afterSYN),
		when(protocol, is(unix.IPPROTO_UDP), i.onPorts(pb.Protocol_PROTOCOL_UDP, transport(2, 2), acceptEmpty, i.Mark.acceptPayload())),
		when(protocol, is(unix.IPPROTO_ICMP), icmp(echo4, echoReply4, unreachable4, timeExceeded4)),
		when(protocol, is(unix.IPPROTO_ICMPV6), icmp(echo6, echoReply6, unreachable6, tooBig6, timeExceeded6)),
		i.acceptTunnels(protocol),
	)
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

var (
	tcpFlags    = masked(transport(flagsAt, 1), flagsMask)
	acceptEmpty = when(transport(4, 2), is(udpHeader), accept)
)

func (m Mark) acceptSYN() code {
	return sequence(
		when(transport(windowAt, 2), is(uint32(m.Window())), accept),
		when(transport(tcpHeader, 4), is(mssOption<<16|uint32(m.MSS())), accept),
	)
}

// acceptPayload serves UDP and ICMP, whose headers are equally long.
func (m Mark) acceptPayload() code { return when(transport(udpHeader, 4), is(m.Nonce()), accept) }

// StandInFilter returns the filter for a listening socket that only these runs may reach.
// Those that are speaking may also come from their ExchangePorts.
func StandInFilter(protocol pb.Protocol, marks []Mark, speaking ...Mark) Filter {
	var syns, payloads code
	for _, mark := range marks {
		syns, payloads = sequence(syns, mark.acceptSYN()), sequence(payloads, mark.acceptPayload())
	}
	if protocol == pb.Protocol_PROTOCOL_UDP {
		return assemble(transportAt(0), payloads)
	}
	for _, mark := range speaking {
		syns = sequence(syns, mark.acceptExchange())
	}
	// What is not a SYN can only belong to a connection that a marked one opened.
	return assemble(transportAt(0), when(tcpFlags, is(flagSYN), syns, reject), accept)
}

// SegmentFilter returns the packet socket filter for ARP replies, neighbour advertisements and
// this run's beacons.
func (m Mark) SegmentFilter() Filter {
	const arpReply = 2
	return assemble(
		when(etherType, is(unix.ETH_P_ARP), when(at(6, 2), is(arpReply), accept)),
		when(etherType, is(unix.ETH_P_IP), when(at(9, 1), is(beaconProtocol4), when(at(ipv4Header, 4), is(m.Nonce()), accept))),
		when(etherType, is(unix.ETH_P_IPV6),
			when(at(6, 1), is(unix.IPPROTO_ICMPV6), when(at(ipv6Header, 1), is(neighborAdvertisement), accept)),
			when(at(6, 1), is(uint32(beaconProtocol6)), when(at(ipv6Header, 4), is(m.Nonce()), accept))),
	)
}

// EtherTypeFilter returns the packet socket filter for frames of these types.
func EtherTypeFilter(types ...uint32) Filter { return assemble(when(etherType, types, accept)) }
