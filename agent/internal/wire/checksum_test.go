package wire

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"

	"github.com/probemesh/probemesh/internal/model/port"
)

func TestChecksums(t *testing.T) {
	for _, ends := range [][2]string{{"192.0.2.1", "192.0.2.2"}, {"2001:db8::1", "2001:db8::2"}} {
		for _, p := range []port.Port{port.TCP(6443), port.UDP(8472), port.VXLAN(8472), port.ICMP} {
			flow := Flow{netip.AddrPortFrom(netip.MustParseAddr(ends[0]), 40000), netip.MustParseAddr(ends[1]), p}
			sound := Mark(7).Probe(flow, 1, 201)
			spoilt := slices.Clone(sound)
			spoilt[len(spoilt)-1]++
			got := []Checksum{ChecksumOf(sound), ChecksumOf(append(slices.Clone(sound), 1, 2, 3)), ChecksumOf(sound[:200]), ChecksumOf(spoilt)}
			if want := []Checksum{ChecksumRight, ChecksumRight, ChecksumUnknown, ChecksumWrong}; !slices.Equal(got, want) {
				t.Errorf("%v sound, in a padded frame, cut short and spoilt: got %v, want %v", flow, got, want)
			}
		}
	}
}

func TestChecksumOfADatagram(t *testing.T) {
	flow := Flow{netip.MustParseAddrPort("192.0.2.1:40000"), netip.MustParseAddr("192.0.2.2"), port.UDP(8472)}
	const headerSumAt, sumAt = 10, ipv4Header + 6
	for _, c := range []struct {
		at    int
		value uint16
		want  Checksum
	}{{sumAt, 0, ChecksumUnknown}, {sumAt, 0x841d, ChecksumUnfinished}, {sumAt, 0x1234, ChecksumWrong}, {headerSumAt, 0x1234, ChecksumWrong}} {
		packet := EmptyDatagram(flow)
		binary.BigEndian.PutUint16(packet[c.at:], c.value)
		if got := ChecksumOf(packet); got != c.want {
			t.Errorf("%#x at %d: got %v, want %v", c.value, c.at, got, c.want)
		}
	}
}
