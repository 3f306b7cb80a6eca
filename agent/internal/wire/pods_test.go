package wire

import (
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/model/port"
)

func TestPodProbesAreSeenInEachTunnel(t *testing.T) {
	const mark, podPort, tag, vni = Mark(0x1122334455667788), 9047, 77, 42
	filter := assemble(PodInterest{Mark: mark, PodPort: podPort}.fromIPHeader())
	flowOf := func(from, to string, p port.Port) Flow {
		return Flow{netip.AddrPortFrom(netip.MustParseAddr(from), 40000), netip.MustParseAddr(to), p}
	}
	for _, family := range [][4]string{
		{"198.19.1.2", "198.19.2.2", "192.0.2.1", "192.0.2.2"},
		{"2001:db8:1::2", "2001:db8:2::2", "192.0.2.1", "192.0.2.2"},
		{"198.19.1.2", "198.19.2.2", "2001:db8::1", "2001:db8::2"},
	} {
		for tunnel, header := range map[port.Port][]byte{
			port.IPIP:         nil,
			port.VXLAN(8472):  {0x08, 0, 0, 0, 0, 0, vni, 0},
			port.VXLAN(4789):  {0x88, 0, 0, 1, 0, 0, vni, 0}, // with a group policy
			port.Geneve(6081): {0x00, 0, 0x65, 0x58, 0, 0, vni, 0},
			port.Geneve(6082): {0x02, 0, 0x65, 0x58, 0, 0, vni, 0, 1, 2, 3, 1, 5, 6, 7, 8}, // with an option
		} {
			outer := flowOf(family[2], family[3], tunnel)
			wrap := func(inner []byte) []byte {
				switch {
				case header != nil:
					return packet(outer, unix.IPPROTO_UDP, hopLimit, udp(outer, slices.Concat(header, Envelope{}.Wrap(inner))))
				case inner[0]>>4 == 4:
					return packet(outer, unix.IPPROTO_IPIP, hopLimit, inner)
				default:
					return packet(outer, unix.IPPROTO_IPV6, hopLimit, inner)
				}
			}
			for _, p := range []port.Port{port.TCP(podPort), port.UDP(podPort)} {
				flow := flowOf(family[0], family[1], p)
				wrapped := wrap(mark.Probe(flow, tag, 0))
				g, ok := mark.Glimpse(wrapped)
				if !ok || !passes(t, filter, wrapped) || g.Stream != flow.Stream() || g.Tag != tag || port.FromProto(g.Outer.GetPort()) != tunnel ||
					g.Outer.GetDestination() != family[3] || header != nil && g.Outer.GetVni() != vni {
					t.Errorf("%v in %v: got %+v", flow, outer, g)
				}
			}
			for _, p := range []port.Port{port.TCP(443), port.UDP(53)} {
				if passes(t, filter, wrap(Mark(1).Probe(flowOf(family[0], family[1], p), tag, 200))) {
					t.Errorf("a pod's own %s in %v is copied", p, outer)
				}
			}
		}
	}
}
