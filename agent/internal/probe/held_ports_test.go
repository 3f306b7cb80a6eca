package probe

import (
	"net/netip"
	"testing"

	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/wire"
	"github.com/probemesh/probemesh/internal/model/port"
)

func TestProbesThatAskForOnePortShareIt(t *testing.T) {
	ports, sender := &heldPorts{holds: map[heldPort]*hold{}}, Sender{PickPort: host.EphemeralPorts().Pick}
	reserve := func(in *heldPorts, wish uint16) (got uint16, release func()) {
		t.Helper()
		loopback := netip.MustParseAddr("127.0.0.1")
		p := &Probe{Flow: wire.Flow{Source: netip.AddrPortFrom(loopback, wish), Destination: loopback, Port: port.TCP(2379)}}
		release, err := in.reserve(sender, p)
		if err != nil {
			t.Fatal(err)
		}
		return p.Flow.Source.Port(), release
	}

	first, releaseFirst := reserve(ports, 0)
	second, releaseSecond := reserve(ports, first)
	if second != first {
		t.Errorf("the second probe asked for %d and got %d", first, second)
	}
	releaseFirst()
	stranger, releaseStranger := reserve(&heldPorts{holds: map[heldPort]*hold{}}, first)
	defer releaseStranger()
	if stranger == first {
		t.Errorf("port %d was free while a probe still had it", first)
	}
	if releaseSecond(); len(ports.holds) > 0 {
		t.Errorf("%d ports are still held", len(ports.holds))
	}
}
