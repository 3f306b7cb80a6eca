package firewall

import (
	"encoding/binary"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

func (p Packet) plain() Packet {
	p.Source, p.Destination = plain(p.Source), plain(p.Destination)
	return p
}

func plain(a netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(a.Addr().Unmap().WithZone(""), a.Port())
}

func (p Packet) isTraceable() bool {
	source, destination := p.Source.Addr(), p.Destination.Addr()
	return (p.Direction == Inbound || p.Direction == Outbound) &&
		source.IsValid() && source.BitLen() == destination.BitLen() && p.ipProtocol() != 0 &&
		(!p.isAnswer() || p.Answer == pb.AnswerKind_ANSWER_KIND_ACCEPT ||
			p.Answer == pb.AnswerKind_ANSWER_KIND_RESET && p.port().IsTCP())
}

func (p Packet) port() port.Port {
	return port.Port{Protocol: p.Protocol, Number: p.Destination.Port()}
}

func (p Packet) isAnswer() bool { return p.Answer != pb.AnswerKind_ANSWER_KIND_UNSPECIFIED }

func (p Packet) isEstablished() bool { return p.isAnswer() || p.FollowUp }

// request returns the probe that p answers or follows, supposing that it crossed the same devices.
func (p Packet) request() Packet {
	if p.FollowUp {
		p.FollowUp, p.Length = false, 0
		return p
	}
	request := Packet{Direction: Inbound, Protocol: p.Protocol, Source: p.Destination, Destination: p.Source, Devices: p.Devices}
	switch {
	case p.forwarded && len(p.Devices) > 0:
		request.Devices = []Device{p.out}
		request = request.Onward(p.Devices[len(p.Devices)-1])
	case p.Direction == Inbound:
		request.Direction = Outbound
	}
	if p.port().IsICMP() {
		request.Length = p.Length
	}
	return request
}

func (p Packet) version() rules.Family {
	if p.Source.Addr().Is4() {
		return rules.IPv4
	}
	return rules.IPv6
}

func (p Packet) etherType() uint16 {
	if p.isARP() {
		return unix.ETH_P_ARP
	}
	if p.version() == rules.IPv4 {
		return unix.ETH_P_IP
	}
	return unix.ETH_P_IPV6
}

func (p Packet) ipProtocol() uint8 { return p.port().IPProtocol(p.version() == rules.IPv4) }

// The sizes of headers without options.
const (
	ipv4Header = 20
	ipv6Header = 40
	tcpHeader  = 20
	udpHeader  = 8
)

func (p Packet) headers() (network, transport bits) {
	if p.isARP() {
		return p.arpHeader(), unknown(0)
	}
	network, transport = p.networkHeader(), p.transportHeader()
	if p.resolution != 0 {
		p.asDiscovery(network, transport)
	}
	if p.open.ports {
		transport.put(0, unknown(4))
	}
	return network, transport
}

func (p Packet) sourceAddress() bits { return vaguely(p.Source.Addr(), p.open.source) }

func (p Packet) destinationAddress() bits { return vaguely(p.Destination.Addr(), p.open.destination) }

// vaguely returns an address of which the last bits are unknown.
func vaguely(addr netip.Addr, open int) bits {
	known := bits{addr.AsSlice(), addr.AsSlice()}
	for i, mask := range net.CIDRMask(addr.BitLen()-open, addr.BitLen()) {
		known.low[i] &= mask
		known.high[i] |= ^mask
	}
	return known
}

// networkHeader returns what is known of the IP header. A probe has no options and is no fragment.
// Its TTL and DSCP are whatever the network made of them.
func (p Packet) networkHeader() bits {
	header := unknown(ipv6Header)
	if p.version() == rules.IPv4 {
		header.put(0, exactly(0x45))
		header.put(2, p.lengthLess(0))
		header.put(6, bits{[]byte{0, 0}, []byte{0x40, 0}}) // "Don't fragment" may be set.
		header.put(9, exactly(p.ipProtocol()))
	} else {
		header.put(0, bits{[]byte{0x60}, []byte{0x6f}})
		header.put(4, p.lengthLess(ipv6Header))
		header.put(6, exactly(p.ipProtocol()))
	}
	source, destination := rules.Addresses(p.version())
	header.put(source.Offset, p.sourceAddress())
	header.put(destination.Offset, p.destinationAddress())
	return header
}

func (p Packet) transportHeader() bits {
	header := unknown(tcpHeader)
	if p.port().IsICMP() {
		header.put(0, exactly(p.echoType(), 0))
		return header
	}
	if !p.port().HasNumber() {
		header.put(0, exactly(wire.TunnelHeader(p.port())...))
		return header
	}
	header.put(udpHeader, exactly(wire.TunnelHeader(p.port())...))
	header.put(0, networkOrder(p.Source.Port()))
	header.put(2, networkOrder(p.Destination.Port()))
	switch {
	case p.port().IsTCP():
		header.put(13, p.tcpFlags())
	case p.version() == rules.IPv4:
		header.put(4, p.lengthLess(ipv4Header))
	default:
		header.put(4, p.lengthLess(ipv6Header))
	}
	return header
}

func (p Packet) echoType() uint8 {
	request, reply := uint8(8), uint8(0)
	if p.version() == rules.IPv6 {
		request, reply = 128, 129
	}
	if p.isAnswer() {
		return reply
	}
	return request
}

// tcpFlags leaves open the flags with which a handshake may negotiate ECN (RFC 3168, section 6.1.1).
func (p Packet) tcpFlags() bits {
	const syn, rst, ack, ece, cwr = 0x02, 0x04, 0x10, 0x40, 0x80
	switch {
	case p.FollowUp:
		return exactly(ack)
	case p.Answer == pb.AnswerKind_ANSWER_KIND_RESET:
		return exactly(rst | ack)
	case p.Answer == pb.AnswerKind_ANSWER_KIND_ACCEPT:
		return bits{[]byte{syn | ack}, []byte{syn | ack | ece | cwr}}
	default:
		return bits{[]byte{syn}, []byte{syn | ece | cwr}}
	}
}

// lengthLess returns a length field that does not count the packet's first bytes.
func (p Packet) lengthLess(uncounted int) bits {
	if p.Length <= uncounted {
		return unknown(2)
	}
	return networkOrder(uint16(p.Length - uncounted))
}

func networkOrder(n uint16) bits { return exactly(binary.BigEndian.AppendUint16(nil, n)...) }
