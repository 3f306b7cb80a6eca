package wire

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/gopacket/gopacket/layers"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// The network has to take these headers for the real thing, and no tunnel or router may act on
// them. docs/tunnels.md gives the reasons in full.
var tunnelHeaders = map[pb.Protocol][]byte{
	// The VNI is valid and unlikely. A reserved bit follows it: Linux and Open vSwitch drop such a
	// packet before they learn from it, even on a device that takes every VNI.
	pb.Protocol_PROTOCOL_VXLAN: {0x08, 0, 0, 0, 0xff, 0xff, 0xfd, 0x01},
	// A control packet, whose Ethernet frame an endpoint must not forward (RFC 8926, section 3.4).
	pb.Protocol_PROTOCOL_GENEVE: {0, 0x80, 0x65, 0x58, 0xff, 0xff, 0xfd, 0},
	// IKE never assigns an SPI under 256, and Cilium numbers its keys from 1 to 15.
	pb.Protocol_PROTOCOL_ESP: {0, 0, 0, 0xff},
	// A version 3 advertisement for router 0, which cannot be configured, with no address and no
	// checksum. Its priority is 1, because 0 tells a backup to take over.
	pb.Protocol_PROTOCOL_VRRP: {0x31, 0, 1, 0, 0, 100, 0, 0},
}

// TunnelHeader returns the bytes that open every probe of a tunnel, after any UDP header.
func TunnelHeader(p port.Port) []byte { return tunnelHeaders[p.Protocol] }

// framePayloadAt is where the payload lies in a VXLAN or Geneve probe, from its UDP header on.
const framePayloadAt = udpHeader + 8 + 14 + ipv4Header + udpHeader

// bareLayout is where a probe without ports has its payload, and the identifier that serves as its
// source port. An ICMP error may quote only eight bytes, so a probe that tests size has it in those.
type bareLayout struct {
	port            port.Port
	idAt, payloadAt int
}

var bareLayouts = map[uint8]bareLayout{
	unix.IPPROTO_IPIP:            {port.IPIP, 4, ipv4Header + udpHeader},
	unix.IPPROTO_IPV6:            {port.IPIP, ipv6Header, ipv6Header + udpHeader},
	unix.IPPROTO_ESP:             {port.ESP, 6, 8},
	uint8(layers.IPProtocolVRRP): {port.VRRP, 8, 10},
}

// Tunneled returns a tunnel's probe without the headers that a socket adds.
func (m Mark) Tunneled(flow Flow, tag uint32) []byte { return m.tunneled(flow, tag, 0) }

func (m Mark) tunneled(flow Flow, tag uint32, size int) []byte {
	header, id, payload := TunnelHeader(flow.Port), flow.Source.Port(), m.Payload(tag)
	switch flow.Port {
	case port.IPIP:
		return inertPacket(flow.Destination.Is4(), id, payload, size)
	case port.ESP:
		const shortest = 40 // with an IV, a trailer and an ICV
		return pad(slices.Concat(header, binary.BigEndian.AppendUint32(nil, uint32(id)), payload), max(size, shortest))
	case port.VRRP:
		return pad(slices.Concat(header, binary.BigEndian.AppendUint16(nil, id), payload), size)
	default:
		header = slices.Concat(header, inertEnvelope.wrap(layers.EthernetTypeIPv4, nil))
		return append(header, inertPacket(true, id, payload, size-len(header))...)
	}
}

func (m Mark) tunnelProbe(flow Flow, tag uint32, room int) []byte {
	if flow.Port.IsBare() {
		protocol := layers.IPProtocol(flow.Port.IPProtocol(flow.Destination.Is4()))
		return packet(flow, protocol, hopLimit, pad(m.tunneled(flow, tag, room), 0))
	}
	return packet(flow, layers.IPProtocolUDP, hopLimit, udp(flow), pad(m.tunneled(flow, tag, room-udpHeader), 0))
}

// inertEnvelope is from a group address, which no bridge learns, to one that no bridge forwards.
var inertEnvelope = Envelope{Source: MAC{0x03, 0, 0, 0, 0, 0x01}, Destination: MAC{0x01, 0x80, 0xc2, 0, 0, 0x0f}}

// inertPacket returns a datagram that every IP stack discards unanswered, and Linux before its
// firewall or routes see it: it is from a multicast address, and in IPv4 its checksum is wrong.
func inertPacket(ipv4 bool, id uint16, payload []byte, size int) []byte {
	const discard, checksumAt = 9, 10
	source, destination := netip.MustParseAddr("ff0e::db8:0:1"), netip.MustParseAddr("100::1")
	if ipv4 {
		source, destination = netip.MustParseAddr("233.252.0.1"), netip.MustParseAddr("203.0.113.0")
	}
	flow := Flow{netip.AddrPortFrom(source, id), destination, port.UDP(discard)}
	inner := packet(flow, layers.IPProtocolUDP, 1, udp(flow), pad(payload, size-ipHeader(destination)-udpHeader))
	if ipv4 {
		// The checksum was made for an identification of zero. It stays wrong whatever the identifier is.
		binary.BigEndian.PutUint16(inner[bareLayouts[unix.IPPROTO_IPIP].idAt:], id)
		if id == 0 || id == 0xffff {
			inner[checksumAt] ^= 1
		}
	}
	return inner
}

// parseTunnel reads a segment as a tunnel's probe. Its tag is zero if it
// bears no mark of this run, or is cut short before it.
func (m Mark) parseTunnel(s Segment) (Packet, bool) {
	tagAt := func(offset int) uint32 {
		tag, _ := m.tagIn(s.Data[min(offset, len(s.Data)):])
		return tag
	}
	if layout, bare := bareLayouts[s.Protocol]; bare && len(s.Data) >= layout.idAt+2 {
		source := netip.AddrPortFrom(s.Source, binary.BigEndian.Uint16(s.Data[layout.idAt:]))
		return Packet{Flow: Flow{source, s.Destination, layout.port}, Tag: tagAt(layout.payloadAt)}, true
	}
	if s.Protocol != unix.IPPROTO_UDP || len(s.Data) < udpHeader {
		return Packet{}, false
	}
	flow := s.flow()
	for _, tunnel := range []port.Port{port.VXLAN(flow.Port.Number), port.Geneve(flow.Port.Number)} {
		if bytes.HasPrefix(s.Data[udpHeader:], TunnelHeader(tunnel)) {
			flow.Port = tunnel
			return Packet{Flow: flow, Tag: tagAt(framePayloadAt)}, true
		}
	}
	return Packet{}, false
}

// acceptTunnels is the filter for the tunnels under test. A load beyond a packet's end rejects it,
// so it comes after the tests for shorter probes.
func (i Interest) acceptTunnels(protocol code) code {
	marked := func(offset int) code { return when(transport(uint32(offset), 4), is(i.Mark.Nonce()), accept) }
	tests := when(protocol, is(unix.IPPROTO_UDP),
		i.onPorts(pb.Protocol_PROTOCOL_VXLAN, transport(2, 2), marked(framePayloadAt)),
		i.onPorts(pb.Protocol_PROTOCOL_GENEVE, transport(2, 2), marked(framePayloadAt)))
	for number, layout := range bareLayouts {
		if slices.Contains(i.Ports, layout.port) {
			tests = sequence(tests, when(protocol, is(uint32(number)), marked(layout.payloadAt)))
		}
	}
	return tests
}
