package wire

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// CraftedMSS is what a crafted SYN offers: more than any link carries, so that every router that
// clamps has to show it.
const CraftedMSS = 65495

// LeastPadded tells a sweep's padded packets from its probes, which are all smaller.
const LeastPadded = 576

// Probe returns an IP packet that opens flow, padded to size if that is more than it needs.
// It may not be fragmented.
func (m Mark) Probe(flow Flow, tag uint32, size int) []byte {
	d := draft{formatOf(flow.Port, flow.Destination.Is4()), m, flow, tag, size - socketHeaders(flow)}
	data := d.craft(d)
	if flow.Port.Carrier().IsUDP() {
		data = udp(flow, data)
	}
	return packet(flow, flow.IPProtocol(), hopLimit, data)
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
func (d draft) syn() []byte {
	mss := binary.BigEndian.AppendUint32(nil, mssOption<<16|CraftedMSS)
	return tcpFields{sequence: d.tag, flags: FlagSYN, window: d.mark.Window(), options: mss}.segment(d.flow, d.room)
}

func (d draft) datagram() []byte { return pad(d.payload(), d.room) }

func (d draft) echo() []byte {
	kind := uint8(echo6)
	if d.flow.Destination.Is4() {
		kind = echo4
	}
	return icmp(kind, d.flow.Source.Port(), pad(d.payload(), d.room-icmpHeader))
}

func (d draft) payload() []byte { return d.mark.Payload(d.tag) }

// EmptyDatagram returns a UDP packet with no data, the probe for a port that a service holds.
func EmptyDatagram(flow Flow) []byte { return packet(flow, unix.IPPROTO_UDP, hopLimit, udp(flow, nil)) }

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
		return e.wrap(unix.ETH_P_IP, packet)
	}
	return e.wrap(unix.ETH_P_IPV6, packet)
}

func (e Envelope) wrap(kind uint16, content []byte) []byte {
	frame := slices.Concat(e.Destination[:], e.Source[:])
	for _, vlan := range e.VLANs {
		tag := uint32(unix.ETH_P_8021Q)
		if vlan.GetServiceTag() {
			tag = unix.ETH_P_8021AD
		}
		frame = binary.BigEndian.AppendUint32(frame, tag<<16|vlan.GetId())
	}
	return append(binary.BigEndian.AppendUint16(frame, kind), content...)
}

func between(source, destination netip.Addr) Flow {
	return Flow{Source: netip.AddrPortFrom(source, 0), Destination: destination}
}
