package wire

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

const hopLimit = 64

// CraftedMSS is what a crafted SYN offers: more than any link carries, so that every router that
// clamps has to show it.
const CraftedMSS = 65495

// Probe returns an IP packet that opens flow, padded to size if that is more than it needs.
// It may not be fragmented.
//
// A listener acknowledges a padded SYN and discards its data, so size can be tested on the port
// of a real service.
func (m Mark) Probe(flow Flow, tag uint32, size int) []byte {
	room := size - ipHeader(flow.Destination)
	switch {
	case flow.Port.IsTCP():
		syn := tcp(flow, tag)
		syn.SYN, syn.Window = true, m.Window()
		syn.Options = []layers.TCPOption{{OptionType: layers.TCPOptionKindMSS, OptionData: binary.BigEndian.AppendUint16(nil, CraftedMSS)}}
		return packet(flow, layers.IPProtocolTCP, hopLimit, syn, pad(nil, room-tcpHeader-4))
	case flow.Port.IsTunnel():
		return m.tunnelProbe(flow, tag, room)
	case flow.Port.IsUDP():
		return packet(flow, layers.IPProtocolUDP, hopLimit, udp(flow), pad(m.Payload(tag), room-udpHeader))
	case flow.Destination.Is4():
		echo := &layers.ICMPv4{TypeCode: layers.CreateICMPv4TypeCode(layers.ICMPv4TypeEchoRequest, 0), Id: flow.Source.Port()}
		return packet(flow, layers.IPProtocolICMPv4, hopLimit, echo, pad(m.Payload(tag), room-icmpHeader))
	default:
		return packet(flow, layers.IPProtocolICMPv6, hopLimit,
			&layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(layers.ICMPv6TypeEchoRequest, 0)},
			&layers.ICMPv6Echo{Identifier: flow.Source.Port()},
			pad(m.Payload(tag), room-icmpHeader))
	}
}

// Echo returns an echo request without its IP header, for an ICMP socket to send.
func (m Mark) Echo(flow Flow, tag uint32) []byte {
	return m.Probe(flow, tag, 0)[ipHeader(flow.Destination):]
}

// EmptyDatagram returns a UDP packet with no data, the probe for a port that a service holds.
func EmptyDatagram(flow Flow) []byte {
	return packet(flow, layers.IPProtocolUDP, hopLimit, udp(flow))
}

// staleBy is how far a follow-up lies behind the stream. At three bytes or fewer, a listener that
// uses SYN cookies would take it for a good one with another segment size.
const staleBy = 16

// FollowUp returns a packet that acknowledges a SYN-ACK and does not complete the handshake.
//
// Its sequence number is a little old, like a keep-alive's. To a firewall it is established traffic,
// while a listener must discard it (RFC 9293 3.10.7.4), and so hands its service no connection.
// Padded to size, it still ends there, like data that is sent again.
func (m Mark) FollowUp(flow Flow, synAck Packet, size int) []byte {
	padding := pad(nil, size-ipHeader(flow.Destination)-tcpHeader)
	ack := tcp(flow, synAck.Tag+1-staleBy-uint32(len(padding)))
	ack.ACK, ack.Ack, ack.Window = true, synAck.Sequence+1, m.Window()
	return packet(flow, layers.IPProtocolTCP, hopLimit, ack, padding)
}

// Acknowledgement returns the packet that completes a handshake.
func (m Mark) Acknowledgement(flow Flow, synAck Packet) []byte {
	ack := tcp(flow, synAck.Tag+1)
	ack.ACK, ack.Ack, ack.Window = true, synAck.Sequence+1, m.Window()
	return packet(flow, layers.IPProtocolTCP, hopLimit, ack)
}

// Follows reports whether a follow-up continues the SYN with a tag. Its number is taken from the
// SYN-ACK, so it does not if something on the way has spoiled that.
func (p Packet) Follows(tag uint32) bool { return p.Sequence == tag+1 || p.Sequence == tag+1-staleBy }

// Reset returns the packet that closes what the SYN with this tag has opened.
func Reset(flow Flow, tag uint32) []byte {
	reset := tcp(flow, tag+1)
	reset.RST = true
	return packet(flow, layers.IPProtocolTCP, hopLimit, reset)
}

func tcp(flow Flow, sequence uint32) *layers.TCP {
	return &layers.TCP{SrcPort: layers.TCPPort(flow.Source.Port()), DstPort: layers.TCPPort(flow.Port.Number), Seq: sequence}
}

func udp(flow Flow) *layers.UDP {
	return &layers.UDP{SrcPort: layers.UDPPort(flow.Source.Port()), DstPort: layers.UDPPort(flow.Port.Number)}
}

func pad(payload []byte, size int) gopacket.Payload {
	return append(payload, make([]byte, max(size-len(payload), 0))...)
}

type networkLayer interface {
	gopacket.NetworkLayer
	gopacket.SerializableLayer
}

func packet(flow Flow, protocol layers.IPProtocol, hops uint8, content ...gopacket.SerializableLayer) []byte {
	source, destination := flow.Source.Addr().AsSlice(), flow.Destination.AsSlice()
	var ip networkLayer = &layers.IPv6{Version: 6, NextHeader: protocol, HopLimit: hops, SrcIP: source, DstIP: destination}
	if flow.Destination.Is4() {
		ip = &layers.IPv4{Version: 4, Protocol: protocol, TTL: hops, Flags: layers.IPv4DontFragment, SrcIP: source, DstIP: destination}
	}
	if summed, ok := content[0].(interface {
		SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
	}); ok {
		must(summed.SetNetworkLayerForChecksum(ip))
	}
	return serialize(append([]gopacket.SerializableLayer{ip}, content...)...)
}

func serialize(content ...gopacket.SerializableLayer) []byte {
	buffer := gopacket.NewSerializeBuffer()
	must(gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, content...))
	return buffer.Bytes()
}

// must is for errors that only mixed address families can cause, which orders are checked for.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// MAC is an Ethernet address.
type MAC [6]byte

// ParseMAC reads an Ethernet address.
func ParseMAC(text string) (MAC, bool) {
	mac, err := net.ParseMAC(text)
	if err != nil || len(mac) != len(MAC{}) {
		return MAC{}, false
	}
	return MAC(mac), true
}

func (m MAC) String() string { return net.HardwareAddr(m[:]).String() }

// Envelope is the link-layer part of a frame.
type Envelope struct {
	Source, Destination MAC
	VLANs               []*pb.Vlan // outermost first
}

// Wrap returns the frame that carries an IP packet.
func (e Envelope) Wrap(packet []byte) []byte {
	if packet[0]>>4 == 4 {
		return e.wrap(layers.EthernetTypeIPv4, packet)
	}
	return e.wrap(layers.EthernetTypeIPv6, packet)
}

func (e Envelope) wrap(kind layers.EthernetType, content []byte) []byte {
	frame := slices.Concat(e.Destination[:], e.Source[:])
	for _, vlan := range e.VLANs {
		tag := layers.EthernetTypeDot1Q
		if vlan.GetServiceTag() {
			tag = layers.EthernetTypeQinQ
		}
		frame = binary.BigEndian.AppendUint32(frame, uint32(tag)<<16|vlan.GetId())
	}
	return append(binary.BigEndian.AppendUint16(frame, uint16(kind)), content...)
}

func between(source, destination netip.Addr) Flow {
	return Flow{Source: netip.AddrPortFrom(source, 0), Destination: destination}
}
