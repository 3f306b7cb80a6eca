package lab

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// Match is a condition on a packet. A rule applies where all of its matches hold, and so to
// everything if it has none.
type Match func(*Chain) []expr.Any

// The kinds of packet. LACP is none of them, so dropping these leaves a bond looking sound.
var (
	IPv4  = network(unix.NFPROTO_IPV4, unix.ETH_P_IP)
	IPv6  = network(unix.NFPROTO_IPV6, unix.ETH_P_IPV6)
	ARP   = network(unix.NFPROTO_ARP, unix.ETH_P_ARP)
	ICMP  = Protocol(unix.IPPROTO_ICMP)
	ICMP6 = Protocol(unix.IPPROTO_ICMPV6)
	// SYN opens a handshake.
	SYN = all(Protocol(unix.IPPROTO_TCP), fixed(masked(payload(expr.PayloadBaseTransportHeader, 13, 1), []byte{0x12}, []byte{0x02})))
	// SYNACK is a listener's answer to a handshake.
	SYNACK = all(Protocol(unix.IPPROTO_TCP), fixed(masked(payload(expr.PayloadBaseTransportHeader, 13, 1), []byte{0x12}, []byte{0x12})))
	// Established is a packet of a connection that a host's firewall has admitted, or an error about one.
	Established = fixed([]expr.Any{
		&expr.Ct{Key: expr.CtKeySTATE, Register: 1},
		mask(binary.NativeEndian.AppendUint32(nil, expr.CtStateBitESTABLISHED|expr.CtStateBitRELATED)),
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: make([]byte, 4)},
	})
)

// Protocol matches an IP protocol number.
func Protocol(number byte) Match { return fixed(equal(meta(expr.MetaKeyL4PROTO), []byte{number})) }

// TCP matches segments to a port.
func TCP(port uint16) Match { return all(Protocol(unix.IPPROTO_TCP), portAt(2, port)) }

// UDP matches datagrams to a port.
func UDP(port uint16) Match { return all(Protocol(unix.IPPROTO_UDP), portAt(2, port)) }

// TCPReply matches segments from a port.
func TCPReply(port uint16) Match { return all(Protocol(unix.IPPROTO_TCP), portAt(0, port)) }

// From matches packets from an address or a prefix.
func From(addresses string) Match { return addressAt(12, 8, addresses) }

// To matches packets to an address or a prefix.
func To(addresses string) Match { return addressAt(16, 24, addresses) }

// On matches packets that enter a host's firewall by a device, or in Output leave by it.
func On(device string) Match {
	return func(c *Chain) []expr.Any {
		key := expr.MetaKeyIIFNAME
		if c.name == string(Output) {
			key = expr.MetaKeyOIFNAME
		}
		name := make([]byte, unix.IFNAMSIZ)
		copy(name, device)
		return equal(meta(key), name)
	}
}

// Tagged matches the frames of a VLAN on a switch port.
func Tagged(id uint16) Match {
	return fixed(slices.Concat(
		equal(payload(expr.PayloadBaseLLHeader, 12, 2), bigEndian(unix.ETH_P_8021Q)),
		masked(payload(expr.PayloadBaseLLHeader, 14, 2), bigEndian(0x0fff), bigEndian(id)),
	))
}

// LongerThan matches IP packets of more than size bytes, headers included.
func LongerThan(size uint16) Match {
	return func(c *Chain) []expr.Any {
		length := uint32(size)
		if c.leavesSwitch() {
			length += 14 // By then the kernel counts the Ethernet header.
		}
		return []expr.Any{
			meta(expr.MetaKeyLEN),
			&expr.Byteorder{SourceRegister: 1, DestRegister: 1, Op: expr.ByteorderHton, Len: 4, Size: 4},
			&expr.Cmp{Op: expr.CmpOpGt, Register: 1, Data: binary.BigEndian.AppendUint32(nil, length)},
		}
	}
}

// network is written as nft would write it, since the agent reads these rules back.
func network(family byte, etherType uint16) Match {
	return func(c *Chain) []expr.Any {
		if c.onSwitch() {
			return equal(meta(expr.MetaKeyPROTOCOL), bigEndian(etherType))
		}
		return equal(meta(expr.MetaKeyNFPROTO), []byte{family})
	}
}

func addressAt(offset4, offset6 uint32, addresses string) Match {
	return func(c *Chain) []expr.Any {
		c.host.lab.t.Helper()
		text, _, isPrefix := strings.Cut(addresses, "/")
		addr, err := netip.ParseAddr(text)
		c.host.check(err, "reading a match")
		family, field := IPv4, payload(expr.PayloadBaseNetworkHeader, offset4, net.IPv4len)
		if addr.Is6() {
			family, field = IPv6, payload(expr.PayloadBaseNetworkHeader, offset6, net.IPv6len)
		}
		if !isPrefix {
			return append(family(c), equal(field, addr.AsSlice())...)
		}
		_, prefix, err := net.ParseCIDR(addresses)
		c.host.check(err, "reading a match")
		return append(family(c), masked(field, prefix.Mask, prefix.IP)...)
	}
}

func portAt(offset uint32, port uint16) Match {
	return fixed(equal(payload(expr.PayloadBaseTransportHeader, offset, 2), bigEndian(port)))
}

func all(matches ...Match) Match {
	return func(c *Chain) (steps []expr.Any) {
		for _, match := range matches {
			steps = append(steps, match(c)...)
		}
		return steps
	}
}

func fixed(steps []expr.Any) Match { return func(*Chain) []expr.Any { return steps } }

func meta(key expr.MetaKey) expr.Any { return &expr.Meta{Key: key, Register: 1} }

func payload(base expr.PayloadBase, offset, size uint32) expr.Any {
	return &expr.Payload{DestRegister: 1, Base: base, Offset: offset, Len: size}
}

func mask(bits []byte) expr.Any {
	return &expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: uint32(len(bits)), Mask: bits, Xor: make([]byte, len(bits))}
}

func equal(field expr.Any, value []byte) []expr.Any {
	return []expr.Any{field, &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: value}}
}

func masked(field expr.Any, bits, value []byte) []expr.Any {
	return append([]expr.Any{field}, equal(mask(bits), value)...)
}

func bigEndian(n uint16) []byte { return binary.BigEndian.AppendUint16(nil, n) }
