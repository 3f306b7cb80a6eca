package drops

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"testing"

	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func TestWatchSeesOnlyItsNamespaceAndPorts(t *testing.T) {
	l := lab.NewPlain(t, 2)
	lab.NeedBPF(t)
	var tracepoint *Tracepoint
	l.Node(1).Do(func() { tracepoint = Load() })
	if err := tracepoint.Err(); errors.Is(err, errNoTypes) || errors.Is(err, errNoReasons) {
		t.Skip(err)
	}
	var mu sync.Mutex
	var seen []string
	watch := func() *Watch {
		w, err := tracepoint.Watch([]port.Port{port.UDP(8472)}, func(d Drop) {
			mu.Lock()
			defer mu.Unlock()
			seen = append(seen, d.Reason+" "+string(d.Packet[28:]))
		})
		if err != nil {
			t.Fatal(err)
		}
		return w
	}
	send := func(from int, to uint16, text string) {
		l.Node(from).Do(func() {
			conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(lab.Data(3-from)), to)))
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			if _, err := conn.Write([]byte(text)); err == nil {
				t.Errorf("%q was not dropped", text)
			}
		})
	}
	for _, node := range l.Nodes() {
		node.Firewall(lab.Output).Drop(lab.Protocol(17))
	}

	send(1, 8472, "too early")
	other, w := watch(), watch()
	other.Close()
	send(2, 8472, "another namespace")
	send(1, 4789, "another port")
	send(1, 8472, "wanted")
	w.Drain()
	w.Close()
	if !slices.Equal(seen, []string{"NETFILTER_DROP wanted"}) || tracepoint.attached != nil {
		t.Errorf("saw %q; still attached: %t", seen, tracepoint.attached != nil)
	}
}

func TestXDPDropsAreCountedOnce(t *testing.T) {
	for driver, statistics := range map[string]map[string]uint64{
		"queues alone":     {"rx_queue_0_xdp_drops": 3, "rx_queue_1_xdp_drops": 4, "rx_queue_0_drops": 50, "tx_queue_0_xdp_drops": 9},
		"total and queues": {"rx_xdp_drop": 7, "rx0_xdp_drop": 3, "rx1_xdp_drop": 4},
	} {
		if got := xdpDropsIn(statistics); got != 7 {
			t.Errorf("%s: got %d, want 7", driver, got)
		}
	}
}
