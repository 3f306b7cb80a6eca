package wire

import (
	"encoding/hex"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

var master, group = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("224.0.0.18")

func advertisement(text string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	must(err)
	return packet(between(master, group), ProtocolVRRP, 255, data)
}

func TestParseVRRP(t *testing.T) {
	want := VRRP{Source: master, Destination: group, Router: 51, Priority: 200, Interval: 2 * time.Second, Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.100")}}
	for name, text := range map[string]string{
		"version 2 with a password":  "2133c801 01020000 c0000264 7365637265740000",
		"version 3":                  "3133c801 00c80000 c0000264",
		"more addresses than it has": "3133c809 00c80000 c0000264 c000",
	} {
		if got, ok := ParseVRRP(advertisement(text)); !ok || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
	for name, text := range map[string]string{"a probe": "31000100 00640000 0000", "another version": "4133c801 00c80000", "cut short": "3133c8"} {
		if got, ok := ParseVRRP(advertisement(text)); ok {
			t.Errorf("%s is taken for %+v", name, got)
		}
	}
}

// A proxy may put any number of bytes ahead of the label. Other clients' requests stay in the kernel.
func TestLabelIsFoundAtAnyOffset(t *testing.T) {
	const mark = Mark(0x1234abcd_00000000)
	var program []bpf.Instruction
	for _, raw := range assemble(transportAt(ipv4Header), mark.acceptLabel()) {
		program = append(program, bpf.RawInstruction{Op: raw.Code, Jt: raw.Jt, Jf: raw.Jf, K: raw.K}.Disassemble())
	}
	filter, err := bpf.NewVM(program)
	must(err)
	for padding := range 200 {
		for label, want := range map[string]uint32{mark.Label(7): 7, Mark(1 << 40).Label(7): 0} {
			segment := packet(between(master, master), unix.IPPROTO_TCP, 64,
				append(tcpFields{flags: FlagACK}.segment(Flow{}, 0), "GET /"+strings.Repeat("x", padding)+label+"\r\n\r\n"...))
			kept, _ := filter.Run(segment)
			if got, _ := mark.ParseTCP(segment); got.Serial != want || (kept != 0) != (want != 0) {
				t.Fatalf("after %d bytes: got serial %d and verdict %d, want %d", padding, got.Serial, kept, want)
			}
		}
	}
}

func FuzzWatchedPackets(f *testing.F) {
	f.Add(advertisement("3133c801 00c80000 c0000264"))
	f.Add(ARPRequest(Envelope{}, master, master)[14:])
	f.Add(Solicitation(Envelope{}, netip.MustParseAddr("fe80::1"), MAC{}, netip.MustParseAddr("2001:db8::1"))[14:])
	f.Fuzz(func(t *testing.T, data []byte) {
		if v, ok := ParseVRRP(data); ok && v.Router == 0 {
			t.Errorf("router 0 is taken for a master: %+v", v)
		}
		for _, etherType := range []uint16{unix.ETH_P_ARP, unix.ETH_P_IPV6} {
			if r, ok := ParseResolution(etherType, data, MAC{}); ok && !r.Addr.IsValid() {
				t.Errorf("no address in %+v", r)
			}
		}
		if s, ok := Mark(0).ParseTCP(data); ok && !s.Source.IsValid() {
			t.Errorf("no source in %+v", s)
		}
	})
}
