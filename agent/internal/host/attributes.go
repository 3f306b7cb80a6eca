package host

import (
	"encoding/binary"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// attribute follows a path through nested netlink attributes. It returns nil if one is absent.
func attribute(data []byte, path ...uint16) []byte {
	for _, kind := range path {
		data = attributeIn(data, kind)
	}
	return data
}

// attributeIn does without the library's parser, which allocates, and panics on a last attribute that lacks its padding.
func attributeIn(data []byte, kind uint16) []byte {
	for len(data) >= unix.NLA_HDRLEN {
		size := int(binary.NativeEndian.Uint16(data))
		if size < unix.NLA_HDRLEN || size > len(data) {
			break
		}
		if binary.NativeEndian.Uint16(data[2:])&nl.NLA_TYPE_MASK == kind {
			return data[unix.NLA_HDRLEN:size]
		}
		data = data[min(len(data), (size+unix.NLA_ALIGNTO-1)&^(unix.NLA_ALIGNTO-1)):]
	}
	return nil
}

// numberAt reads from an array of 32-bit numbers. What is missing reads as zero.
func numberAt(array []byte, index int) uint32 {
	if len(array) < 4*(index+1) {
		return 0
	}
	return binary.NativeEndian.Uint32(array[4*index:])
}
