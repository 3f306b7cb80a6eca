package firewall

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// truth is a value of three-valued logic, ordered so that "and" is min and "or" is max.
type truth int

const (
	no truth = iota
	maybe
	yes
)

func (t truth) not() truth { return yes - t }

func (t truth) invertedIf(inverted bool) truth {
	if inverted {
		return t.not()
	}
	return t
}

// bits is a string of bytes that is known in part. An unknown bit is clear in low and set in high,
// which makes those two the least and the greatest value that it can have. The helpers that have many callers
// are not inlined, which keeps the binary small.
type bits struct{ low, high []byte }

func exactly(b ...byte) bits { return bits{b, b} }

//go:noinline
func unknown(size int) bits { return bits{make([]byte, size), bytes.Repeat([]byte{0xff}, size)} }

// hostOrder returns a number, of which the open bits are unknown.
//
//go:noinline
func hostOrder(n, open uint32) bits {
	return bits{binary.NativeEndian.AppendUint32(nil, n&^open), binary.NativeEndian.AppendUint32(nil, n|open)}
}

func (b bits) size() int { return len(b.low) }

// only returns the value if all of it is known, and otherwise nil.
func (b bits) only() []byte {
	if !bytes.Equal(b.low, b.high) {
		return nil
	}
	return b.low
}

//go:noinline
func (b bits) put(at int, part bits) {
	copy(b.low[at:], part.low)
	copy(b.high[at:], part.high)
}

func (b bits) slice(start, end int) bits { return bits{b.low[start:end], b.high[start:end]} }

// resized returns a copy that is cut, or padded with zeros as a register is.
//
//go:noinline
func (b bits) resized(size int) bits {
	sized := bits{make([]byte, size), make([]byte, size)}
	sized.put(0, b)
	return sized
}

// swapped converts a number between the host's byte order and the network's.
func (b bits) swapped() bits {
	b = b.resized(b.size())
	if littleEndian := binary.NativeEndian.Uint16([]byte{1, 0}) == 1; littleEndian {
		slices.Reverse(b.low)
		slices.Reverse(b.high)
	}
	return b
}

func (b bits) and(mask []byte) bits {
	b = b.resized(len(mask))
	for i, m := range mask {
		b.low[i] &= m
		b.high[i] &= m
	}
	return b
}

func (b bits) xor(other bits) bits {
	b = b.resized(other.size())
	for i := range b.low {
		open := (b.low[i] ^ b.high[i]) | (other.low[i] ^ other.high[i])
		b.low[i] = (b.low[i] ^ other.low[i]) &^ open
		b.high[i] = b.low[i] | open
	}
	return b
}

// either returns what is known of a value that is one of two.
func (b bits) either(other bits) bits {
	b = b.resized(other.size())
	for i := range b.low {
		b.low[i] &= other.low[i]
		b.high[i] |= other.high[i]
	}
	return b
}

// within tests for a value between two inclusive bounds of b's size.
func (b bits) within(from, to []byte) truth {
	if bytes.Equal(from, to) {
		for i, want := range from {
			if b.low[i]&^want != 0 || want&^b.high[i] != 0 {
				return no
			}
		}
	}
	switch {
	case bytes.Compare(b.high, from) < 0 || bytes.Compare(b.low, to) > 0:
		return no
	case bytes.Compare(b.low, from) >= 0 && bytes.Compare(b.high, to) <= 0:
		return yes
	default:
		return maybe
	}
}

// mark is 32 bits in a form that == can compare. Its zero value is known to be zero.
type mark struct{ low, high [4]byte }

func (m mark) bits() bits { return bits{m.low[:], m.high[:]} }

func (b bits) mark() mark {
	b = b.resized(4)
	return mark{[4]byte(b.low), [4]byte(b.high)}
}
