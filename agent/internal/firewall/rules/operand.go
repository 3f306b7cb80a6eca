package rules

import (
	"iter"

	"golang.org/x/sys/unix"
)

// Operand is a string of bytes that a statement takes from the packet or its circumstances.
type Operand interface{ Size() int }

// Header is what a Payload's offset counts from.
type Header uint32

// The headers.
const (
	Link      Header = unix.NFT_PAYLOAD_LL_HEADER
	Network   Header = unix.NFT_PAYLOAD_NETWORK_HEADER
	Transport Header = unix.NFT_PAYLOAD_TRANSPORT_HEADER
)

// Payload is bytes of the packet.
type Payload struct {
	Header         Header
	Offset, Length int
}

// The fields that TCP and UDP share, and that ICMP and ICMPv6 share.
var (
	SourcePort      = Payload{Transport, 0, 2}
	DestinationPort = Payload{Transport, 2, 2}
	ICMPType        = Payload{Transport, 0, 1}
)

// Addresses returns where the addresses lie in the header of IPv4 or IPv6.
func Addresses(version Family) (source, destination Payload) {
	if version == IPv6 {
		return Payload{Network, 8, 16}, Payload{Network, 24, 16}
	}
	return Payload{Network, 12, 4}, Payload{Network, 16, 4}
}

// Meta is something that the kernel knows about the packet: one of NFT_META_*.
type Meta uint32

// Conntrack is something that the kernel knows about the packet's connection.
type Conntrack struct {
	Key   uint32 // One of NFT_CT_*.
	Reply bool   // An address or port is that of the reply direction.
}

// The operands that rules both test and change.
var (
	Mark           = Meta(unix.NFT_META_MARK)
	ConnectionMark = Conntrack{Key: unix.NFT_CT_MARK}
)

// The bits of "ct state".
const (
	StateInvalid     = 1 << 0
	StateEstablished = 1 << 1
	StateNew         = 1 << 3
	StateUntracked   = 1 << 6
)

// The bits of "ct status".
const (
	StatusExpected  = 1 << 0
	StatusSeenReply = 1 << 1
	StatusSNAT      = 1 << 4
	StatusDNAT      = 1 << 5
)

// FIB is the result of a route look-up.
type FIB struct {
	Flags  uint32 // NFTA_FIB_F_*.
	Result uint32 // One of NFT_FIB_RESULT_*.
}

// Has reports whether a flag is set.
func (f FIB) Has(flag uint32) bool { return f.Flags&flag != 0 }

// Extension is bytes of an IPv6 extension header, or with Presence, whether there is one.
type Extension struct {
	Protocol uint8
	Length   int
	Presence bool
}

// Constant is bytes that the rule itself holds.
type Constant []byte

// Masked is Operand & Mask ^ Xor. Mask and Xor have the same size.
type Masked struct {
	Operand   Operand
	Mask, Xor []byte
}

// Xor is the exclusive or of two operands.
type Xor struct{ Left, Right Operand }

// Swapped is a number converted between the host's byte order and the network's.
type Swapped struct{ Operand Operand }

// Concat is several operands as one key, each padded to whole registers.
type Concat []Operand

// Mapped is the value that a map holds for a key.
type Mapped struct {
	Key Operand
	Map *Set
}

// Opaque is a value that cannot be known, such as a random number.
type Opaque struct {
	Text   string
	Length int
	// Modulus, if not zero, says that it is a number below that, in the host's byte order.
	Modulus uint32
}

// Size implements Operand.
func (p Payload) Size() int { return p.Length }

// Size implements Operand.
func (m Meta) Size() int {
	switch m {
	case unix.NFT_META_NFPROTO, unix.NFT_META_L4PROTO, unix.NFT_META_PKTTYPE:
		return 1
	case unix.NFT_META_PROTOCOL, unix.NFT_META_IIFTYPE, unix.NFT_META_OIFTYPE:
		return 2
	case unix.NFT_META_IIFNAME, unix.NFT_META_OIFNAME:
		return unix.IFNAMSIZ
	default:
		return 4
	}
}

// Size implements Operand.
func (c Conntrack) Size() int {
	switch c.Key {
	case unix.NFT_CT_DIRECTION, unix.NFT_CT_L3PROTOCOL, unix.NFT_CT_PROTOCOL:
		return 1
	case unix.NFT_CT_PROTO_SRC, unix.NFT_CT_PROTO_DST, unix.NFT_CT_ZONE:
		return 2
	case unix.NFT_CT_SRC_IP6, unix.NFT_CT_DST_IP6, unix.NFT_CT_HELPER, unix.NFT_CT_LABELS:
		return 16
	default:
		return 4
	}
}

// Size implements Operand.
func (f FIB) Size() int {
	if f.Result == unix.NFT_FIB_RESULT_OIFNAME {
		return unix.IFNAMSIZ
	}
	return 4
}

// Size implements Operand.
func (e Extension) Size() int { return e.Length }

// Size implements Operand.
func (c Constant) Size() int { return len(c) }

// Size implements Operand.
func (m Masked) Size() int { return len(m.Mask) }

// Size implements Operand.
func (x Xor) Size() int { return x.Left.Size() }

// Size implements Operand.
func (s Swapped) Size() int { return s.Operand.Size() }

// Size implements Operand.
func (c Concat) Size() (size int) {
	for _, part := range c {
		size += Padded(part.Size())
	}
	return size
}

// Size implements Operand.
func (m Mapped) Size() int { return m.Map.ValueSize }

// Size implements Operand.
func (o Opaque) Size() int { return o.Length }

// Padded rounds a size up to whole registers.
func Padded(size int) int { return (size + registerSize - 1) / registerSize * registerSize }

// Part is one field of a key, and where it lies there with its padding.
type Part struct {
	Operand    Operand
	Start, End int
}

// Parts returns the fields of a key of that size. There are several only in a concatenation.
func Parts(key Operand, size int) iter.Seq[Part] {
	fields, ok := key.(Concat)
	if !ok {
		fields = Concat{key}
	}
	return func(yield func(Part) bool) {
		start := 0
		for _, field := range fields {
			end := min(size, start+Padded(field.Size()))
			if !yield(Part{field, start, end}) {
				return
			}
			start = end
		}
	}
}
