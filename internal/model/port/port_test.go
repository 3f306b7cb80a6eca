package port

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"6443": "6443/tcp", "8472/UDP": "8472/udp", "tcp/6443": "6443/tcp", "udp/1-2": "1-2/udp",
		"2379-2380": "2379-2380/tcp", "80-80/tcp": "80/tcp", "ICMP": "icmp", "65535/udp": "65535/udp",
		"8472/VXLAN": "8472/vxlan", "geneve/6081": "6081/geneve", "IPIP": "ipip", "esp": "esp", "vrrp": "vrrp",
	} {
		if got, err := Parse(text); err != nil || got.String() != want {
			t.Errorf("Parse(%q) = %v, %v; want %s", text, got, err, want)
		}
	}
}

func TestParseSaysWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"": "from 1 to 65535", "0": "from 1 to 65535", "65536": "from 1 to 65535", "-1": "from 1 to 65535", "https": "from 1 to 65535",
		"tcp": "from 1 to 65535", "1-": "from 1 to 65535", "80/sctp": `protocol "sctp"`, "80/": `protocol ""`,
		"8/icmp": "write icmp alone", "20-10/udp": "write 10-20/udp",
		"50/esp": "write esp alone", "vrrp/112": "write vrrp alone", "vxlan": "4789/vxlan", "geneve": "6081/geneve", "0/vxlan": "from 1 to 65535",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) gave the error %v; want one with %q", text, err, want)
		}
	}
}

func TestSampleSpansItsRange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first := rapid.Uint16Min(1).Draw(t, "first")
		r := Range{Protocol: pb.Protocol_PROTOCOL_UDP, First: first, Last: rapid.Uint16Min(first).Draw(t, "last")}
		most := rapid.IntRange(2, 40).Draw(t, "most")
		sample := r.Sample(most)
		if len(slices.Compact(slices.Clone(sample))) != min(most, r.Len()) || !slices.IsSortedFunc(sample, Compare) ||
			sample[0].Number != r.First || sample[len(sample)-1].Number != r.Last {
			t.Fatalf("%v.Sample(%d) = %v", r, most, sample)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"6443", "udp/53", "1-65535/tcp", "icmp", "/", "1-2-3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(r.String()); err != nil || again != r || !r.Sample(2)[0].Valid() {
			t.Errorf("Parse(%q) = %v, which reads back as %v, %v", text, r, again, err)
		}
	})
}
