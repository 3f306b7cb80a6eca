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
	for _, protocol := range port.Protocols() {
		carries := func(p port.Port) bool { return p.Carrier().Protocol == protocol.Protocol }
		bringsErrors := protocol.IsICMP() && interest.Answers
		if !bringsErrors && !slices.ContainsFunc(interest.Ports, carries) {
			continue
		}
		for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
			number := int(protocol.IPProtocol(family == unix.AF_INET))
			points = append(points, tap.Admitted(family, number, interest.OnRawSocket(family, number)))
		}
	}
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
