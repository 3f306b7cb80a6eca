package rules

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// xt is a match or a target of iptables. Its info is a C struct from linux/netfilter/xt_*.h, laid
// out according to the revision, with numbers in the host's byte order.
type xt struct {
	name     string
	revision uint32
	version  Family
	info     []byte
	rule     *Rule // The one that it is part of.
	sets     IPSets
}

// xtKind is a name and a revision. A revision that is not listed may have any layout.
type xtKind struct {
	name     string
	revision uint32
}

// xt reads a match or a target, whose attributes are numbered alike.
func (d *decompiler) xt(a attributes) xt {
	return xt{a.text(unix.NFTA_MATCH_NAME), a.number(unix.NFTA_MATCH_REV), d.table.Family, a.get(unix.NFTA_MATCH_INFO), d.rule, d.ipSet}
}

// bytes is not inlined, for its many callers would swell the binary.
//
//go:noinline
func (x xt) bytes(at, size int) []byte { return resized(x.info[min(at, len(x.info)):], size) }

func (x xt) u8(at int) uint8   { return x.bytes(at, 1)[0] }
func (x xt) u16(at int) uint16 { return binary.NativeEndian.Uint16(x.bytes(at, 2)) }
func (x xt) u32(at int) uint32 { return binary.NativeEndian.Uint32(x.bytes(at, 4)) }
func (x xt) u64(at int) uint64 { return binary.NativeEndian.Uint64(x.bytes(at, 8)) }

// port reads a port and returns it as it is in a packet.
func (x xt) port(at int) []byte { return binary.BigEndian.AppendUint16(nil, x.u16(at)) }

// address reads a union nf_inet_addr.
func (x xt) address(at int) []byte {
	field, _ := Addresses(x.version)
	return x.bytes(at, field.Length)
}

func hostOrder(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }

func equals(operand Operand, value []byte, inverted bool) Compare {
	if inverted {
		return Compare{operand, NotEqual, value}
	}
	return Compare{operand, Equal, value}
}

func masked(operand Operand, mask []byte) Masked {
	return Masked{operand, mask, make([]byte, len(mask))}
}

// anyBit matches if the operand has one of the bits set.
func anyBit(operand Operand, bits uint32, inverted bool) Compare {
	return equals(masked(operand, hostOrder(bits)), hostOrder(0), !inverted)
}
