package linkpartner

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/tap"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

const (
	byMAC      = "\x02\x00\x5e\x00\x00\x01"
	portName   = "\x05Ethernet14"
	portMAC    = "\x03" + byMAC
	lacpPrefix = "\x01\x01\x01\x14\x80\x00"
)

func field(kind byte, value string) []byte {
	return append([]byte{kind << 1, byte(len(value))}, value...)
}

func description(text string) []byte { return field(4, text) }
func systemName(text string) []byte  { return field(5, text) }

// lldp returns a frame that is true for two minutes.
func lldp(port string, optional ...[]byte) []byte {
	return slices.Concat(field(1, "\x04"+byMAC), field(2, port), field(3, "\x00\x78"), slices.Concat(optional...), field(0, ""))
}

func TestLLDPGivesNamesWhereItHasThem(t *testing.T) {
	for want, frame := range map[string][]byte{
		"leaf2 Ethernet14":             lldp(portName, description("to w1"), systemName("leaf2")),
		"leaf2 swp3":                   lldp(portMAC, description("swp3"), systemName("leaf2")),
		"leaf2 02:00:5e:00:00:01":      lldp(portMAC, systemName("leaf2")),
		"02:00:5e:00:00:01 Ethernet14": lldp(portName),
		`\x1b[2J Ethernet14`:           lldp(portName, systemName("\x1b[2J")),
	} {
		port, _, _ := parseLLDP(frame)
		if got := port.GetSystem() + " " + port.GetPort(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWhatWasHeardExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l Listener
		l.hear(tap.Packet{Device: 1, EtherType: unix.ETH_P_LLDP, Data: lldp(portName)})
		l.hear(tap.Packet{Device: 1, EtherType: unix.ETH_P_SLOW, Data: []byte(lacpPrefix + byMAC)})
		l.hear(tap.Packet{Device: 2, EtherType: unix.ETH_P_SLOW, Data: []byte(lacpPrefix + byMAC), Outgoing: true})
		want := func(link *pb.Link, port, partner string) {
			t.Helper()
			l.Annotate([]*pb.Link{link})
			if link.GetSwitchPort().GetPort() != port || link.GetLacpHeardFrom() != partner {
				t.Errorf("got %v, want port %q and partner %q", link, port, partner)
			}
		}
		want(&pb.Link{Index: 1, Carrier: true}, "Ethernet14", "02:00:5e:00:00:01")
		want(&pb.Link{Index: 2, Carrier: true}, "", "")

		time.Sleep(2 * time.Minute) // of the test's own clock
		want(&pb.Link{Index: 1, Carrier: true}, "", "")
		want(&pb.Link{Index: 1}, "Ethernet14", "")
	})
}

func FuzzParse(f *testing.F) {
	f.Add(lldp(portMAC, description("swp3"), systemName("leaf2")))
	f.Add(lldp(portName)[:12])
	f.Add([]byte(lacpPrefix + byMAC))
	f.Fuzz(func(t *testing.T, data []byte) {
		port, _, _ := parseLLDP(data)
		if text := port.GetSystem() + port.GetPort(); text != words.Clean(text) {
			t.Errorf("%q could steer a terminal", text)
		}
		if system, ok := parseLACP(data); ok && string(system[:]) != string(data[len(lacpPrefix):][:6]) {
			t.Errorf("%x has no system %s", data, system)
		}
	})
}
