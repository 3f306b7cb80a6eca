package rules

import (
	"bytes"
	"encoding/binary"
	"iter"

	"golang.org/x/sys/unix"
)

// attributes is a run of netlink attributes, or the content of one. What is missing reads as zero.
type attributes []byte

func (a attributes) all() iter.Seq2[uint16, attributes] {
	return func(yield func(uint16, attributes) bool) {
		for rest := a; len(rest) >= unix.NLA_HDRLEN; {
			size := int(binary.NativeEndian.Uint16(rest))
			kind := binary.NativeEndian.Uint16(rest[2:]) &^ (unix.NLA_F_NESTED | unix.NLA_F_NET_BYTEORDER)
			if size < unix.NLA_HDRLEN || size > len(rest) || !yield(kind, rest[unix.NLA_HDRLEN:size:size]) {
				return
			}
			rest = rest[min(len(rest), (size+unix.NLA_ALIGNTO-1)&^(unix.NLA_ALIGNTO-1)):]
		}
	}
}

func (a attributes) get(kind uint16) attributes {
	for k, content := range a.all() {
		if k == kind {
			return content
		}
	}
	return nil
}

func (a attributes) has(kind uint16) bool { return a.get(kind) != nil }

func (a attributes) text(kind uint16) string { return cString(a.get(kind)) }

// wide reads a number of any width. Those of nftables are all in network byte order.
func (a attributes) wide(kind uint16) (n uint64) {
	for _, b := range a.get(kind) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (a attributes) number(kind uint16) uint32 { return uint32(a.wide(kind)) }

// size reads a length of data, which cannot exceed the registers.
func (a attributes) size(kind uint16) int { return int(min(a.wide(kind), registerCount*registerSize)) }

// value returns a copy of the bytes of a struct nft_data.
func (a attributes) value(kind uint16) []byte {
	return bytes.Clone(a.get(kind).get(unix.NFTA_DATA_VALUE))
}

func cString(b []byte) string {
	text, _, _ := bytes.Cut(b, []byte{0})
	return string(text)
}

// resized returns a copy of b that is cut, or padded with zeros, to a size.
func resized(b []byte, size int) []byte {
	sized := make([]byte, size)
	copy(sized, b)
	return sized
}

// The attributes and flags of linux/netfilter/nf_tables.h that x/sys/unix lacks.
const (
	nftaHookDevs           = 4
	nftaDevicePrefix       = 2
	nftaSetElemKeyEnd      = 10
	nftaSetElemExpressions = 11
	nftSetElemCatchAll     = 2
	nftaBitwiseOp          = 6
	nftaDynsetExpressions  = 10
	nftaSetExpr            = 17
	nftaSetExpressions     = 18
	nftaSetCount           = 20
	nftaConnlimitCount     = 1
	nftaConnlimitFlags     = 2
	nftConnlimitInverted   = 1
	nftaTProxyFamily       = 1
	nftaTProxyRegAddr      = 2
	nftaTProxyRegPort      = 3
)
