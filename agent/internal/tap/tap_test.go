package tap

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/wire"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func TestARawSocketThatOverflowsIsNotComplete(t *testing.T) {
	host, probed := lab.New(t).NewHost("alone"), port.UDP(8472)
	interest, handled := wire.Interest{Mark: 1, Ports: []port.Port{probed}}, 0
	var tap *Tap
	var conn *net.UDPConn
	var tapErr, connErr error
	host.Do(func() {
		tap, tapErr = Open(Config{Every: time.Second, Handle: func(Packet) { handled++ },
			Points: []Point{Admitted(unix.AF_INET, unix.IPPROTO_UDP, interest.OnRawSocket(unix.AF_INET, unix.IPPROTO_UDP))}})
		conn, connErr = net.ListenUDP("udp4", nil)
	})
	if tapErr != nil || connErr != nil {
		t.Fatal(tapErr, connErr)
	}
	defer tap.Close()
	defer conn.Close()

	const few, flood = 3*inboxSize + 1, 120_000
	for _, count := range []int{few, flood, few} {
		tap.mu.Lock() // as if the agent got no processor
		handled = 0
		for range count {
			if _, err := conn.WriteToUDPAddrPort(interest.Mark.Payload(1), netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), probed.Number)); err != nil {
				t.Error(err)
				break
			}
		}
		tap.mu.Unlock()
		if complete := tap.Drain(); complete != (count == few) || complete != (handled == count) {
			t.Errorf("of %d packets %d were handled, and complete is %t", count, handled, complete)
		}
	}
}
