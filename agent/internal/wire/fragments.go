package wire

import (
	"bytes"
	"encoding/binary"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/model/port"
)

const (
	// firstFragment makes a packet of 1,280 bytes in IPv6. Every link carries that, and some kernels take no less.
	firstFragment = 1232
	// fragmentedSize is that of the whole datagram, which would not fit a packet of 1,500 bytes.
	fragmentedSize = 1632

	fragmentHeader = 8 // of IPv6
	fragmentUnit   = 8
)

// Fragments returns a UDP probe in two packets. Its payload repeats the nonce and the tag, so that
// a later fragment begins with them wherever a router cuts it.
func (m Mark) Fragments(flow Flow, tag uint32) [][]byte {
	payload := bytes.Repeat(m.Payload(tag)[:fragmentUnit], (fragmentedSize-udpHeader)/fragmentUnit)
	copy(payload, m.Payload(tag))
	datagram := packet(flow, unix.IPPROTO_UDP, hopLimit, udp(flow, payload))[ipHeader(flow.Destination):]
	return [][]byte{fragment(flow, tag, datagram[:firstFragment], 0, true), fragment(flow, tag, datagram[firstFragment:], firstFragment, false)}
}

func fragment(flow Flow, id uint32, data []byte, offset uint16, more bool) []byte {
	if flow.Destination.Is6() {
		if more {
			offset |= 1
		}
		header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16([]byte{unix.IPPROTO_UDP, 0}, offset), id)
		return packet(flow, unix.IPPROTO_FRAGMENT, hopLimit, slices.Concat(header, data))
	}
	ip := ipFields{source: flow.Source.Addr(), destination: flow.Destination, protocol: unix.IPPROTO_UDP, hops: hopLimit, id: uint16(id), fragment: offset / fragmentUnit}
	if more {
		ip.fragment |= moreFragments
	}
	return ip.before(data)
}

// parseLaterFragment recognises a fragment of a probe, other than its first. It has no ports.
func (m Mark) parseLaterFragment(packet []byte) (Packet, bool) {
	var data []byte
	switch {
	case len(packet) >= ipv4Header && packet[0]>>4 == 4 && binary.BigEndian.Uint16(packet[6:])&0x1fff != 0:
		data = packet[min(int(packet[0]&0xf)*4, len(packet)):]
	case isFragment6(packet) && !isFirstFragment6(packet):
		data = packet[ipv6Header+fragmentHeader:]
	}
	tag, marked := m.tagIn(data)
	return Packet{Tag: tag, LaterFragment: marked}, marked
}

func isFragment6(packet []byte) bool {
	return len(packet) >= ipv6Header+fragmentHeader && packet[0]>>4 == 6 && packet[6] == unix.IPPROTO_FRAGMENT
}

func isFirstFragment6(packet []byte) bool {
	return isFragment6(packet) && binary.BigEndian.Uint16(packet[ipv6Header+2:])/fragmentUnit == 0
}

// acceptFragments takes the fragments that do not look like a whole probe.
func (i Interest) acceptFragments() code {
	if !slices.ContainsFunc(i.Ports, port.Port.IsUDP) {
		return nil
	}
	version := masked(at(0, 1), 0xf0)
	return sequence(
		when(version, is(0x40), when(at(9, 1), is(unix.IPPROTO_UDP), code{bpf.LoadMemShift{Off: 0}}, i.Mark.acceptPayload(0))),
		when(version, is(0x60), when(at(6, 1), is(unix.IPPROTO_FRAGMENT),
			transportAt(ipv6Header+fragmentHeader), i.Mark.acceptPayload(0), i.Mark.acceptPayload(udpHeader))),
	)
}
