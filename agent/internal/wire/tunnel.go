package wire

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/model/port"
)

// frameLayout is that of a tunnel on UDP with a header of eight bytes and an Ethernet frame.
var frameLayout = layout{payloadAt: udpHeader + 8 + 14 + ipv4Header + udpHeader}

// Where the fields lie in an IPv4 header.
const identificationAt, checksumAt = 4, 10

// bare is the header, the identifier and the payload.
func (d draft) bare() []byte {
	header := binary.BigEndian.AppendUint16(pad(slices.Clone(d.header), d.idAt), d.flow.Source.Port())
	return pad(append(header, d.payload()...), d.room)
}

func (d draft) esp() []byte {
	const shortest = 40 // with an IV, a trailer and an ICV
	d.room = max(d.room, shortest)
	return d.bare()
}

func (d draft) innerPacket() []byte { return d.inertPacket(d.flow.Destination.Is4(), d.room) }

func (d draft) innerFrame() []byte {
	headers := slices.Concat(d.header, inertEnvelope.wrap(unix.ETH_P_IP, nil))
	return slices.Concat(headers, d.inertPacket(true, d.room-len(headers)))
}

// inertEnvelope is from a group address, which no bridge learns, to one that no bridge forwards.
var inertEnvelope = Envelope{Source: MAC{0x03, 0, 0, 0, 0, 0x01}, Destination: MAC{0x01, 0x80, 0xc2, 0, 0, 0x0f}}

// inertPacket returns a datagram that every IP stack discards unanswered, and Linux before its
// firewall or routes see it: it is from a multicast address, and in IPv4 its checksum is wrong.
func (d draft) inertPacket(ipv4 bool, size int) []byte {
	const discard = 9
	id := d.flow.Source.Port()
	source, destination := netip.MustParseAddr("ff0e::db8:0:1"), netip.MustParseAddr("100::1")
	if ipv4 {
		source, destination = netip.MustParseAddr("233.252.0.1"), netip.MustParseAddr("203.0.113.0")
	}
	flow := Flow{netip.AddrPortFrom(source, id), destination, port.UDP(discard)}
	inner := packet(flow, unix.IPPROTO_UDP, 1, udp(flow, pad(d.payload(), size-ipHeader(destination)-udpHeader)))
	if ipv4 {
		// The checksum was made for an identification of zero. It stays wrong whatever the identifier is.
		binary.BigEndian.PutUint16(inner[identificationAt:], id)
		if id == 0 || id == 0xffff {
			inner[checksumAt] ^= 1
		}
	}
	return inner
}
