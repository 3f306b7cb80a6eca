package wire

import (
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// PodInterest is the packets that a witness of the pod network wants: all on the pod port, and the
// handshakes on the other ports, so that no service's data is copied.
type PodInterest struct {
	Mark    Mark
	PodPort uint16
	Ports   []port.Port
}

// A filter keeps the IP protocol of the header at X in its first word of memory.
var (
	keepProtocol = code{bpf.StoreScratch{Src: bpf.RegA, N: 0}}
	keptProtocol = code{bpf.LoadScratch{Dst: bpf.RegA, N: 0}}
)

// OnDevices returns the filter for a packet socket. It looks into VXLAN, Geneve and IP-in-IP.
func (i PodInterest) OnDevices() Filter {
	isIP := is(unix.ETH_P_IP, unix.ETH_P_IPV6, unix.ETH_P_8021Q, unix.ETH_P_8021AD)
	return assemble(when(etherType, isIP, i.fromIPHeader()))
}

// fromIPHeader begins with a store, since the kernel takes no filter that might read its memory first.
func (i PodInterest) fromIPHeader() code {
	return sequence(keepProtocol, transportAt(0), pastIPHeader(), i.acceptProbes(), intoTunnel(), pastIPHeader(), i.acceptProbes())
}

// OnRawSocket returns the filter for a raw TCP socket, which in IPv6 sees no IP header.
func (i PodInterest) OnRawSocket(family int) Filter {
	return assemble(findTransport(family), i.acceptTCP())
}

func (i PodInterest) acceptProbes() code {
	kind := transport(0, 1)
	icmp := func(echo uint32, errors ...uint32) code {
		return sequence(when(kind, errors, accept), when(kind, is(echo), i.Mark.acceptPayload(icmpHeader)))
	}
	return sequence(
		when(keptProtocol, is(unix.IPPROTO_TCP), i.acceptTCP()),
		when(keptProtocol, is(unix.IPPROTO_UDP), i.Mark.acceptPayload(udpHeader)),
		when(keptProtocol, is(unix.IPPROTO_ICMP), icmp(echo4, unreachable4, timeExceeded4)),
		when(keptProtocol, is(unix.IPPROTO_ICMPV6), icmp(echo6, unreachable6, tooBig6, timeExceeded6)),
	)
}

func (i PodInterest) acceptTCP() (all code) {
	others := Interest{Ports: i.Ports}
	for _, end := range []code{transport(0, 2), transport(2, 2)} {
		all = sequence(all, when(end, is(uint32(i.PodPort)), accept),
			others.onPorts(pb.Protocol_PROTOCOL_TCP, end, when(tcpFlags, is(FlagSYN, FlagSYN|FlagACK, FlagRST|FlagACK), accept)))
	}
	return all
}

// pastIPHeader moves X from an IP header to what follows it. No probe has IP options.
func pastIPHeader() code {
	const plainIPv4 = 0x45
	return either(transport(0, 1), plainIPv4,
		sequence(transport(9, 1), keepProtocol, advance(ipv4Header)),
		either(masked(transport(0, 1), 0xf0), 0x60, sequence(transport(6, 1), keepProtocol, advance(ipv6Header)), reject))
}

// intoTunnel moves X to the IP header within, or rejects.
func intoTunnel() code {
	const fixed = udpHeader + overlayHeader + ethernetHeader
	pastOptions := sequence(masked(transport(udpHeader, 1), geneveOptions),
		code{bpf.ALUOpConstant{Op: bpf.ALUOpMul, Val: 4}, bpf.ALUOpX{Op: bpf.ALUOpAdd}, bpf.TAX{}})
	overlay := either(transport(udpHeader+geneveCarriesAt, 2), unix.ETH_P_TEB, pastOptions,
		either(masked(transport(udpHeader, 1), vxlanHasVNI), vxlanHasVNI, nil, reject))
	return either(keptProtocol, unix.IPPROTO_UDP, sequence(overlay, advance(fixed)),
		either(keptProtocol, unix.IPPROTO_IPIP, nil, either(keptProtocol, unix.IPPROTO_IPV6, nil, reject)))
}

func advance(bytes uint32) code {
	return code{bpf.TXA{}, bpf.ALUOpConstant{Op: bpf.ALUOpAdd, Val: bytes}, bpf.TAX{}}
}

// either runs then if load yields the value, and otherwise the other.
func either(load code, value uint32, then, otherwise code) code {
	return sequence(when(load, is(value), then, code{bpf.Jump{Skip: uint32(len(otherwise))}}), otherwise)
}
