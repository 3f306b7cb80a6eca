package host

import (
	"encoding/binary"
	"testing"

	"golang.org/x/sys/unix"
)

func FuzzListener(f *testing.F) {
	for _, family := range []byte{unix.AF_INET, unix.AF_INET6} {
		message := append([]byte{family, 10, 0, 0, 0x19, 0x2b}, make([]byte, 66)...)
		f.Add(message[:40])
		for _, attribute := range []string{"", "\x05\x00\x0b\x00\x01\x00\x00\x00", "\x05\x00\x0b\x00\x01", "\xff\x00\x0b\x00", "\x00\x00\x0b\x00"} {
			f.Add(append(message[:72:72], attribute...))
		}
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		for _, listener := range parseListener(message) {
			if !listener.Addr.IsValid() || listener.Addr.Port() != binary.BigEndian.Uint16(message[4:]) {
				t.Errorf("%x has no listener %v", message, listener)
			}
		}
	})
}
