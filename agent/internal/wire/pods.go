package wire

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Stream is the packets of one flow in one direction. An echo has its identifier for both ports.
type Stream struct {
	Source, Destination netip.AddrPort
	Protocol            pb.Protocol
	// Data says that they are TCP's after the handshake.
	Data bool
}

// Reverse returns the stream of the answers.
func (s Stream) Reverse() Stream {
	s.Source, s.Destination = s.Destination, s.Source
	return s
}

// Stream returns the stream of a flow's first packet.
func (f Flow) Stream() Stream {
	number := f.Port.Number
	if f.Port.IsICMP() {
		number = f.Source.Port()
	}
	return Stream{Source: f.Source, Destination: netip.AddrPortFrom(f.Destination, number), Protocol: f.Port.Protocol}
}

// Glimpse is a packet that may belong to a probe of the pod network.
type Glimpse struct {
	Stream
	// Tag is a SYN's sequence number, or the serial number in a payload. It survives NAT.
	Tag uint32
	// Outer is the tunnel's packet that it is inside, or nil.
	Outer *pb.Encapsulation
}

// The layout of tunnels' headers, from the UDP header's end.
const (
	overlayHeader  = 8
	ethernetHeader = 14
	vniAt          = 4
	// vxlanHasVNI is a flag in the first byte. Geneve has the length of its options there, in words.
	vxlanHasVNI, geneveOptions = 0x08, 0x3f
	geneveCarriesAt            = 2
)

// Glimpse recognises an IP packet, bare or in one tunnel.
func (m Mark) Glimpse(packet []byte) (Glimpse, bool) {
	outer, ok := parseIP(packet)
	if !ok {
		return Glimpse{}, false
	}
	if g, ok := m.GlimpseSegment(outer); ok {
		return g, true
	}
	content, encapsulation := unwrap(outer)
	inner, ok := parseIP(content)
	if !ok {
		return Glimpse{}, false
	}
	g, ok := m.GlimpseSegment(inner)
	g.Outer = encapsulation
	return g, ok
}

// unwrap goes by the tunnel's header, since a plug-in may use any port.
func unwrap(s Segment) (content []byte, outer *pb.Encapsulation) {
	outer = &pb.Encapsulation{Source: s.Source.String(), Destination: s.Destination.String()}
	if s.Protocol == unix.IPPROTO_IPIP || s.Protocol == unix.IPPROTO_IPV6 {
		outer.Port = port.IPIP.Proto()
		return s.Data, outer
	}
	if s.Protocol != unix.IPPROTO_UDP || len(s.Data) < udpHeader+overlayHeader {
		return nil, nil
	}
	number, header, length := binary.BigEndian.Uint16(s.Data[2:]), s.Data[udpHeader:], overlayHeader+ethernetHeader
	switch {
	case binary.BigEndian.Uint16(header[geneveCarriesAt:]) == unix.ETH_P_TEB:
		outer.Port, length = port.Geneve(number).Proto(), length+4*int(header[0]&geneveOptions)
	case header[0]&vxlanHasVNI != 0:
		outer.Port = port.VXLAN(number).Proto()
	default:
		return nil, nil
	}
	outer.Vni = binary.BigEndian.Uint32(header[vniAt:]) >> 8
	return header[min(length, len(header)):], outer
}

// GlimpseSegment is Glimpse for a bare packet without its IP header.
func (m Mark) GlimpseSegment(s Segment) (g Glimpse, ok bool) {
	flow, payload, ok := s.recognise()
	if !ok {
		return g, false
	}
	g.Stream = flow.Stream()
	if flow.Port.IsUDP() || flow.Port.IsICMP() {
		g.Tag, ok = m.tagIn(payload)
		return g, ok
	}
	if !flow.Port.IsTCP() || len(s.Data) < tcpHeader {
		return g, false
	}
	const dataOffsetAt = 12
	switch s.Data[FlagsAt] & FlagsMask {
	case FlagSYN:
		g.Tag = binary.BigEndian.Uint32(s.Data[4:])
		return g, true
	case FlagSYN | FlagACK, FlagRST | FlagACK:
		return g, true
	case FlagACK:
		g.Data = true
		return g, len(s.Data) > 4*int(s.Data[dataOffsetAt]>>4)
	default:
		return g, false
	}
}
