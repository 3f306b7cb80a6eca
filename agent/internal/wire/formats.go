package wire

import (
	"cmp"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// format is how the probes of one protocol are crafted, recognised and filtered.
type format struct {
	// craft returns what follows the IP header, and the UDP header if there is one.
	craft func(draft) []byte
	// header opens every probe of a tunnel, after any UDP header. The network has to take it for the
	// real thing, and no tunnel or router may act on it. The package comment gives the reasons in full.
	header []byte
	layout
	layout6 layout // if it differs over IPv6
	// filter is for a protocol of which more is wanted than the packets with the run's payload.
	filter func(i Interest, ipv4 bool) code
}

// layout is where a probe has its source port, or the identifier that serves as one, and its payload,
// from the end of its IP header on. An ICMP error may quote only eight bytes, so a probe that tests
// size has its identifier in those.
type layout struct{ idAt, payloadAt int }

// draft is a probe to be crafted.
type draft struct {
	format
	mark Mark
	flow Flow
	tag  uint32
	room int // the size to pad the content to
}

var formats = map[pb.Protocol]format{
	pb.Protocol_PROTOCOL_TCP:  {craft: draft.syn, filter: Interest.acceptTCP},
	pb.Protocol_PROTOCOL_UDP:  {craft: draft.datagram, layout: layout{payloadAt: udpHeader}, filter: Interest.acceptUDP},
	pb.Protocol_PROTOCOL_ICMP: {craft: draft.echo, layout: layout{idAt: 4, payloadAt: icmpHeader}, filter: Interest.acceptICMP},
	// The VNI is valid and unlikely. A reserved bit follows it: Linux and Open vSwitch drop such a
	// packet before they learn from it, even on a device that takes every VNI.
	pb.Protocol_PROTOCOL_VXLAN: {craft: draft.innerFrame, header: []byte{0x08, 0, 0, 0, 0xff, 0xff, 0xfd, 0x01}, layout: frameLayout},
	// A control packet, whose Ethernet frame an endpoint must not forward (RFC 8926, section 3.4).
	pb.Protocol_PROTOCOL_GENEVE: {craft: draft.innerFrame, header: []byte{0, 0x80, 0x65, 0x58, 0xff, 0xff, 0xfd, 0}, layout: frameLayout},
	pb.Protocol_PROTOCOL_IPIP: {craft: draft.innerPacket,
		layout:  layout{idAt: identificationAt, payloadAt: ipv4Header + udpHeader},
		layout6: layout{idAt: ipv6Header, payloadAt: ipv6Header + udpHeader}},
	// IKE never assigns an SPI under 256, and Cilium numbers its keys from 1 to 15.
	pb.Protocol_PROTOCOL_ESP: {craft: draft.esp, header: []byte{0, 0, 0, 0xff}, layout: layout{idAt: 6, payloadAt: 8}},
	// A version 3 advertisement for router 0, which cannot be configured, with no address and no
	// checksum. Its priority is 1, because 0 tells a backup to take over.
	pb.Protocol_PROTOCOL_VRRP: {craft: draft.bare, header: []byte{0x31, 0, 1, 0, 0, 100, 0, 0}, layout: layout{idAt: 8, payloadAt: 10}},
}

// protocols spares each packet the making of the list.
var protocols = port.Protocols()

func formatOf(p port.Port, ipv4 bool) format {
	f := formats[p.Protocol]
	if !ipv4 {
		f.layout = cmp.Or(f.layout6, f.layout)
	}
	return f
}

// TunnelHeader returns the bytes that open every probe of a tunnel, after any UDP header.
func TunnelHeader(p port.Port) []byte { return formats[p.Protocol].header }
