package wire

import (
	"encoding/binary"
	"net/netip"

	"github.com/probemesh/probemesh/internal/model/port"
)

// Mark is a run's ID, and the source of the signs that set its packets apart from real traffic.
// They survive address translation, and need no privilege. They are not secrets.
type Mark uint64

// MSS is the maximum segment size that marks a SYN from an ordinary socket.
//
// It lies just above the 536 bytes under which firewalls drop a SYN as an attack, and so below
// what routers clamp to. It is odd, which no real link's is.
func (m Mark) MSS() uint16 { return 537 + 2*uint16(m%50) }

// mssOption is the kind and length of the option that Linux puts first in every SYN.
const mssOption = 0x0204

// MSSOption is the whole option that carries MSS.
func (m Mark) MSSOption() uint32 { return mssOption<<16 | uint32(m.MSS()) }

// Window is the window that marks a crafted SYN, whose MSS stays free to show clamping.
// It is odd, and a real one is a multiple of an even MSS.
func (m Mark) Window() uint16 { return 60000 + m.MSS() }

// SocketWindow is the window of a SYN from an ordinary socket. It still marks that where a router has
// clamped the MSS or stripped the options. The kernel offers only whole segments, and at first few.
func (m Mark) SocketWindow() uint16 { return 9 * m.MSS() }

// StandInWindow is the window of a stand-in's SYN-ACK, and the only one to which a probe completes
// its handshake. It is below every link's segment size, so the kernel does not round it, and no
// real service offers so little.
const StandInWindow = 1187

// Nonce opens the payload of the run's datagrams, echoes and beacons.
func (m Mark) Nonce() uint32 { return uint32(m >> 32) }

// Payload returns the content of a datagram or an echo. It tells whoever captures one what it is.
func (m Mark) Payload(tag uint32) []byte {
	payload := binary.BigEndian.AppendUint32(nil, m.Nonce())
	payload = binary.BigEndian.AppendUint32(payload, tag)
	return append(payload, "probemesh"...)
}

// tagIn returns the tag in a payload of this run.
func (m Mark) tagIn(payload []byte) (tag uint32, ok bool) {
	if len(payload) < 8 || binary.BigEndian.Uint32(payload) != m.Nonce() {
		return 0, false
	}
	return binary.BigEndian.Uint32(payload[4:]), true
}

// Flow is the addresses and ports of a probe. Without ports, an identifier serves as the source port.
type Flow struct {
	Source      netip.AddrPort
	Destination netip.Addr
	Port        port.Port
}

// IPProtocol returns the number of the IP protocol that carries the flow.
func (f Flow) IPProtocol() uint8 { return f.Port.IPProtocol(f.Destination.Is4()) }

// The sizes of headers without options.
const (
	ipv4Header = 20
	ipv6Header = 40
	tcpHeader  = 20
	udpHeader  = 8
	icmpHeader = 8
)

func ipHeader(addr netip.Addr) int {
	if addr.Is4() {
		return ipv4Header
	}
	return ipv6Header
}

// Where the marks lie in a TCP header, and in a UDP or ICMP packet.
const (
	FlagsAt   = 13
	WindowAt  = 14
	OptionsAt = tcpHeader
	PayloadAt = udpHeader
)

// The TCP flags that tell a handshake's packets apart.
const (
	FlagFIN = 0x01
	FlagSYN = 0x02
	FlagRST = 0x04
	FlagACK = 0x10

	FlagsMask = FlagFIN | FlagSYN | FlagRST | FlagACK
)
