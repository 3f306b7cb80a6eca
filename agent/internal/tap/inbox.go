package tap

import (
	"encoding/binary"
	"net/netip"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/rawsyscall"
	"github.com/probemesh/probemesh/agent/internal/wire"
)

const (
	// snapLength covers an ICMP error with the headers that it quotes, and a switch's LLDP frame.
	snapLength = 1500
	// inboxSize is how many packets one system call reads.
	inboxSize = 16
)

// inbox is where packets are read into.
type inbox struct {
	messages [inboxSize]rawsyscall.Message
	slots    [inboxSize]slot
}

type slot struct {
	vector  unix.Iovec
	from    unix.RawSockaddrAny
	control [96]byte
	data    [snapLength]byte
}

// fill returns how many packets it has read from a socket.
func (in *inbox) fill(fd int) (int, error) {
	for i := range in.slots {
		s := &in.slots[i]
		s.vector.Base = &s.data[0]
		s.vector.SetLen(len(s.data))
		header := unix.Msghdr{Name: (*byte)(unsafe.Pointer(&s.from)), Namelen: unix.SizeofSockaddrAny, Iov: &s.vector, Iovlen: 1, Control: &s.control[0]}
		header.SetControllen(len(s.control))
		in.messages[i].Msghdr = header
	}
	return rawsyscall.Receive(fd, in.messages[:], unix.MSG_TRUNC)
}

// packet returns one that fill has read at a point.
func (in *inbox) packet(i int, at Point) Packet {
	s, length := &in.slots[i], int(in.messages[i].Length)
	packet := Packet{Data: s.data[:min(length, len(s.data))], Length: length}
	var extra []byte
	for rest := s.control[:in.messages[i].Controllen]; len(rest) > 0; {
		var header unix.Cmsghdr
		var data []byte
		header, data, rest, _ = unix.ParseOneSocketControlMessage(rest) // An error leaves no rest.
		if header.Level == unix.SOL_SOCKET && len(data) >= int(unsafe.Sizeof(unix.Timespec{})) {
			packet.Arrived = time.Unix((*unix.Timespec)(unsafe.Pointer(&data[0])).Unix())
		} else {
			extra = data
		}
	}
	switch at.family {
	case unix.AF_INET6:
		from := (*unix.RawSockaddrInet6)(unsafe.Pointer(&s.from))
		packet.Segment = &wire.Segment{Protocol: uint8(at.protocol), Source: netip.AddrFrom16(from.Addr), Data: packet.Data}
		if len(extra) >= unix.SizeofInet6Pktinfo {
			packet.Segment.Destination = netip.AddrFrom16([16]byte(extra))
		}
	case unix.AF_PACKET:
		from := (*unix.RawSockaddrLinklayer)(unsafe.Pointer(&s.from))
		packet.Device, packet.EtherType = int(from.Ifindex), rawsyscall.NetworkOrder(from.Protocol)
		copy(packet.Sender[:], from.Addr[:min(int(from.Halen), len(from.Addr))])
		packet.Outgoing, packet.OtherHost = from.Pkttype == unix.PACKET_OUTGOING, from.Pkttype == unix.PACKET_OTHERHOST
		var aux unix.TpacketAuxdata
		if len(extra) >= int(unsafe.Sizeof(aux)) {
			packet.VLAN = binary.NativeEndian.Uint16(extra[unsafe.Offsetof(aux.Vlan_tci):]) & 0xfff
			status := binary.NativeEndian.Uint32(extra[unsafe.Offsetof(aux.Status):])
			packet.SumTrusted = status&(unix.TP_STATUS_CSUMNOTREADY|unix.TP_STATUS_CSUM_VALID) != 0
		}
	}
	return packet
}
