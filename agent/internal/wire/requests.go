package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"strconv"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

const (
	labelDigits = 8 // for the nonce, and for the serial
	// labelWithin is how far into a connection's first segment a label is sought. That leaves room
	// for a PROXY header, or for a path and the headers that a proxy puts first.
	labelWithin = 256
)

// Label returns the text that a request to a balancer bears, in a TLS hello's random number or in
// the user agent. A balancer passes both on as they are.
func (m Mark) Label(serial uint32) string { return fmt.Sprintf("%08x%08x", m.Nonce(), serial) }

// TCPSegment is a segment as far as it tells of a connection's start.
type TCPSegment struct {
	Source, Destination netip.AddrPort
	Flags               uint8 // under FlagsMask
	// Refusal says that it is the reset with which a closed port answers a SYN.
	Refusal bool
	// Serial is that of the run's label in its data, or zero.
	Serial uint32
}

// ParseTCP reads any IP packet.
func (m Mark) ParseTCP(packet []byte) (TCPSegment, bool) {
	ip, ok := parseIP(packet)
	if !ok || ip.Protocol != unix.IPPROTO_TCP || len(ip.Data) < tcpHeader {
		return TCPSegment{}, false
	}
	s := TCPSegment{
		Source:      netip.AddrPortFrom(ip.Source, binary.BigEndian.Uint16(ip.Data)),
		Destination: netip.AddrPortFrom(ip.Destination, binary.BigEndian.Uint16(ip.Data[2:])),
		Flags:       ip.Data[FlagsAt] & FlagsMask,
	}
	s.Refusal = s.Flags == FlagRST|FlagACK && binary.BigEndian.Uint32(ip.Data[4:]) == 0
	if _, rest, _ := bytes.Cut(ip.Data[tcpHeader:], []byte(m.Label(0)[:labelDigits])); len(rest) >= labelDigits {
		serial, _ := strconv.ParseUint(string(rest[:labelDigits]), 16, 32)
		s.Serial = uint32(serial)
	}
	return s, true
}

// RequestFilter returns the packet socket filter for the handshakes on some ports, and for the
// run's labelled requests on any.
func (m Mark) RequestFilter(ports []port.Port) Filter {
	on := func(at uint32) code {
		return Interest{Ports: ports}.onPorts(pb.Protocol_PROTOCOL_TCP, transport(at, 2), accept)
	}
	isTCP := func(protocol code) code {
		return sequence(protocol, code{bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.IPPROTO_TCP, SkipTrue: 1}}, reject)
	}
	return assemble(when(etherType, is(unix.ETH_P_IP, unix.ETH_P_IPV6),
		when(etherType, is(unix.ETH_P_IP), isTCP(at(9, 1)), code{bpf.LoadMemShift{Off: 0}}),
		when(etherType, is(unix.ETH_P_IPV6), isTCP(at(6, 1)), transportAt(ipv6Header)),
		when(tcpFlags, is(FlagSYN), on(2), reject),
		when(tcpFlags, is(FlagSYN|FlagACK, FlagRST|FlagACK), on(0), reject),
		m.acceptLabel(),
	))
}

// acceptLabel looks only at data that opens a TLS handshake or a GET, or a PROXY header of either version.
func (m Mark) acceptLabel() code {
	const dataOffsetAt = 12
	toData := sequence(masked(transport(dataOffsetAt, 1), 0xf0),
		code{bpf.ALUOpConstant{Op: bpf.ALUOpShiftRight, Val: 2}, bpf.ALUOpX{Op: bpf.ALUOpAdd}, bpf.TAX{}})
	// Wherever the nonce lies, one of its first four words is aligned.
	var words []uint32
	for i := range 4 {
		words = append(words, binary.BigEndian.Uint32([]byte(m.Label(0)[i:])))
	}
	var search code
	for offset := uint32(4); offset < labelWithin; offset += 4 {
		search = sequence(search, when(transport(offset, 4), words, accept))
	}
	return sequence(toData, when(transport(0, 2), is(0x1603, 'G'<<8|'E', 'P'<<8|'R', '\r'<<8|'\n'), search))
}
