package verdicts

import (
	"context"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestWaiverHidesNoDeadLink(t *testing.T) {
	brokenAndSound(t, func(t *testing.T, broken bool) {
		l := lab.NewPlain(t, 4)
		port := l.Node(2).Port("eth0")
		offerLACP(t, l, port)
		if broken {
			port.FromHost().Drop(lab.IPv4)
			port.ToHost().Drop(lab.IPv4)
		}

		report := check(l, `{version: 1, networks: [`+lab.DataNetwork+`], rules: [{from: all, to: all, ports: [2379]}],
  waivers: [{code: lacp-no-partner, node: n2, reason: the port forwards without a partner}]}`)
		wantErrorIf(broken, report, lab.Finding{Code: "network-block", Node: "n2"}).WantWarnings(lab.Finding{Code: "lacp-no-partner", Node: "n2"})
	})
}

// The kernel's collector removes failed entries now and then. Here they go at once.
func TestDeadLinkLeavesNoARPEntry(t *testing.T) {
	brokenAndSound(t, func(t *testing.T, broken bool) {
		l := lab.NewPlain(t, 5)
		if broken {
			l.Node(3).Port("eth0").Leave()
		}
		for _, n := range l.Nodes() {
			index := n.Link("eth0").State().Attrs().Index
			repeat(t, 20*time.Millisecond, func() {
				entries, _ := n.Netlink.NeighList(index, unix.AF_INET) // The table changes as it is read.
				for _, entry := range entries {
					if entry.State == netlink.NUD_FAILED {
						_ = n.Netlink.NeighDel(&entry)
					}
				}
			})
		}

		wantErrorIf(broken, matrix(l, "2379,2380", "--probe-timeout", "2s"), lab.Finding{Code: "link-loss", Node: "n3", Interface: "eth0"})
	})
}

// repeat calls f at an interval until the test ends.
func repeat(t *testing.T, interval time.Duration, f func()) {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	t.Cleanup(stop)
	running.Go(func() {
		for ticks := time.Tick(interval); ctx.Err() == nil; <-ticks {
			f()
		}
	})
}

// offerLACP has a switch port seek a partner, as one does that falls back to forwarding without.
func offerLACP(t *testing.T, l *lab.Lab, port *lab.Port) {
	t.Helper()
	const active, fast, aggregable, defaulted = 0x01, 0x02, 0x04, 0x40
	device := port.State().Attrs()
	frame := make([]byte, 124) // IEEE 802.1AX, figure 6-7
	copy(frame, net.HardwareAddr{0x01, 0x80, 0xc2, 0, 0, 2})
	copy(frame[6:], device.HardwareAddr)
	copy(frame[12:], []byte{0x88, 0x09, 1, 1})
	copy(frame[16:], slices.Concat([]byte{1, 20, 0x80, 0}, device.HardwareAddr, []byte{0, 1, 0x80, 0, 0, 1, active | fast | aggregable | defaulted}))
	copy(frame[36:], []byte{2, 20})
	copy(frame[56:], []byte{3, 16})

	var socket int
	var err error
	l.Fabric.Do(func() { socket, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0) })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Close(socket) })
	repeat(t, 50*time.Millisecond, func() {
		if err := unix.Sendto(socket, frame, 0, &unix.SockaddrLinklayer{Ifindex: device.Index}); err != nil {
			t.Errorf("sending LACP: %v", err)
		}
	})
}
