package wire

import (
	"bytes"
	"net/netip"
	"testing"

	"github.com/gopacket/gopacket/layers"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/probemesh/probemesh/internal/model/port"
)

func TestPlainSegmentsAreWhatGopacketWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		length := rapid.SampledFrom([]int{4, 16}).Draw(t, "length")
		addr := rapid.Custom(func(t *rapid.T) netip.Addr {
			addr, _ := netip.AddrFromSlice(append([]byte{32}, rapid.SliceOfN(rapid.Byte(), length-1, length-1).Draw(t, "bytes")...))
			return addr
		})
		flow := Flow{netip.AddrPortFrom(addr.Draw(t, "source"), rapid.Uint16().Draw(t, "from")), addr.Draw(t, "destination"), port.TCP(rapid.Uint16().Draw(t, "to"))}
		plain := plainTCP{rapid.Uint32().Draw(t, "sequence"), rapid.Uint32().Draw(t, "acknowledged"),
			rapid.SampledFrom([]uint8{FlagACK, FlagRST}).Draw(t, "flags"), rapid.Uint16().Draw(t, "window"), rapid.IntRange(0, 9000).Draw(t, "padding")}

		layer := tcp(flow, plain.sequence)
		layer.Ack, layer.Window, layer.ACK, layer.RST = plain.acknowledged, plain.window, plain.flags == FlagACK, plain.flags == FlagRST
		want := packet(flow, layers.IPProtocol(unix.IPPROTO_TCP), hopLimit, layer, pad(nil, plain.padding))
		if got := plain.in(flow); !bytes.Equal(got, want) {
			t.Fatalf("got  %x\nwant %x", got, want)
		}
	})
}
