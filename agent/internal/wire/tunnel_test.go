package wire

import (
	"net/netip"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"pgregory.net/rapid"

	"github.com/probemesh/probemesh/internal/model/port"
)

func drawTunnelFlow(t *rapid.T, tunnels ...port.Port) Flow {
	addr := netip.MustParseAddr(rapid.SampledFrom([]string{"192.0.2.1", "2001:db8::1"}).Draw(t, "source"))
	return Flow{netip.AddrPortFrom(addr, rapid.Uint16().Draw(t, "id")), addr.Next(), rapid.SampledFrom(tunnels).Draw(t, "tunnel")}
}

func TestATunnelCarriesAPacketThatNoHostAccepts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		flow := drawTunnelFlow(t, port.VXLAN(4789), port.Geneve(6081), port.IPIP)
		flow.Source = netip.AddrPortFrom(flow.Source.Addr(), rapid.SampledFrom([]uint16{0, 40000, 65535}).Draw(t, "a port that the decoder has no protocol for"))
		outer := layers.LayerTypeIPv6
		if flow.Destination.Is4() {
			outer = layers.LayerTypeIPv4
		}
		decoded := gopacket.NewPacket(Mark(1).Probe(flow, 1, 0), outer, gopacket.Default).Layers()
		switch inner := decoded[len(decoded)-3].(type) { // before UDP and its payload
		case *layers.IPv4:
			if _, sum := inner.VerifyChecksum(); sum.Valid || !inner.SrcIP.IsMulticast() {
				t.Fatalf("a host may accept %+v", inner)
			}
		case *layers.IPv6:
			if !inner.SrcIP.IsMulticast() {
				t.Fatalf("a host may accept %+v", inner)
			}
		default:
			t.Fatalf("it decodes as %v", decoded)
		}
	})
}
