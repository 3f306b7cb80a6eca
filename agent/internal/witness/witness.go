// Package witness watches a run's packets pass through this host.
//
// A packet socket sees a packet on the devices, before the firewall. A raw IP socket sees it only
// once the input chain has accepted it. Together they tell "never arrived" from "arrived and was
// filtered" from "admitted", without binding the port.
package witness

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	"github.com/probemesh/probemesh/internal/model/port"
)

// admissionPoints opens as few raw sockets as will do: each costs every packet of its protocol a
// pass through the filter.
func admissionPoints(interest wire.Interest) []tap.Point {
	var points []tap.Point
	add := func(needed bool, protocol4, protocol6 int) {
		if needed {
			points = append(points,
				tap.Admitted(unix.AF_INET, protocol4, interest.OnRawSocket(unix.AF_INET, protocol4)),
				tap.Admitted(unix.AF_INET6, protocol6, interest.OnRawSocket(unix.AF_INET6, protocol6)))
		}
	}
	add(slices.ContainsFunc(interest.Ports, port.Port.IsTCP), unix.IPPROTO_TCP, unix.IPPROTO_TCP)
	add(slices.ContainsFunc(interest.Ports, func(p port.Port) bool { return p.Carrier().IsUDP() }), unix.IPPROTO_UDP, unix.IPPROTO_UDP)
	for _, bare := range []port.Port{port.IPIP, port.ESP, port.VRRP} {
		add(slices.Contains(interest.Ports, bare), int(bare.IPProtocol(true)), int(bare.IPProtocol(false)))
	}
	add(slices.Contains(interest.Ports, port.ICMP) || interest.Answers, unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6)
	return points
}

// datagrams counts admitted UDP and tunnel probes. They have no answer for their sender to wait for, so
// their receiver does the waiting.
type datagrams struct {
	mu      sync.Mutex
	count   int
	changed chan struct{} // nil unless someone waits
}

func (d *datagrams) add() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.count++
	if d.changed != nil {
		close(d.changed)
		d.changed = nil
	}
}

func (d *datagrams) reset() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.count = 0
}

// Await returns once this many such probes have been admitted, or after patience.
func (d *datagrams) Await(ctx context.Context, expected int, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ctx.Err() == nil {
		d.mu.Lock()
		count, changed := d.count, make(chan struct{})
		d.changed = changed
		d.mu.Unlock()
		if count >= expected {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
