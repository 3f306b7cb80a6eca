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

// LeastPadded tells a sweep's padded packets from its probes, which are all smaller.
const LeastPadded = 576

// Probe returns an IP packet that opens flow, padded to size if that is more than it needs.
// It may not be fragmented.
func (m Mark) Probe(flow Flow, tag uint32, size int) []byte {
	d := draft{formatOf(flow.Port, flow.Destination.Is4()), m, flow, tag, size - socketHeaders(flow)}
	parts := d.craft(d)
	if flow.Port.Carrier().IsUDP() {
		parts = append(content{udp(flow)}, parts...)
	}
	return packet(flow, layers.IPProtocol(flow.IPProtocol()), hopLimit, parts...)
}

// Message returns a probe without the headers that its socket adds.
func (m Mark) Message(flow Flow, tag uint32) []byte {
	return m.Probe(flow, tag, 0)[socketHeaders(flow):]
}

func socketHeaders(flow Flow) int {
	if flow.Port.Carrier().IsUDP() {
		return ipHeader(flow.Destination) + udpHeader
	}
	return ipHeader(flow.Destination)
}

// syn can test size on the port of a real service: a listener acknowledges a padded SYN and
// discards its data.
func (d draft) syn() content {
	syn := tcp(d.flow, d.tag)
	syn.SYN, syn.Window = true, d.mark.Window()
	syn.Options = []layers.TCPOption{{OptionType: layers.TCPOptionKindMSS, OptionData: binary.BigEndian.AppendUint16(nil, CraftedMSS)}}
	return content{syn, pad(nil, d.room-tcpHeader-4)}
}

func (d draft) datagram() content { return content{pad(d.payload(), d.room)} }

func (d draft) echo() content {
	id, payload := d.flow.Source.Port(), pad(d.payload(), d.room-icmpHeader)
	if d.flow.Destination.Is4() {
		return content{&layers.ICMPv4{TypeCode: layers.CreateICMPv4TypeCode(echo4, 0), Id: id}, payload}
	}
	return content{&layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(echo6, 0)}, &layers.ICMPv6Echo{Identifier: id}, payload}
}

func (d draft) payload() []byte { return d.mark.Payload(d.tag) }

// EmptyDatagram returns a UDP packet with no data, the probe for a port that a service holds.
func EmptyDatagram(flow Flow) []byte {
	return packet(flow, layers.IPProtocolUDP, hopLimit, udp(flow))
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
