package probe

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// datagramGap spaces the probes of a UDP lane, which have no answer to wait for.
const datagramGap = 500 * time.Microsecond

// Crafter sends probes that no socket stands behind. Only witnesses can tell how they fared.
type Crafter struct {
	Sender
	Injector *tap.Injector
	// Expect returns a channel that is closed when an answer to the probe comes in.
	Expect func(flow wire.Flow, tag uint32) <-chan struct{}
}

// Send sends the probes, and returns when all are answered, or out of patience, or ctx ends.
// A TCP probe is half-open, so a service never sees it.
func (c Crafter) Send(ctx context.Context, probes []*Probe) {
	all := each.Map(probes, func(p *Probe) *crafted { return &crafted{Probe: p} })
	// A lane that waits for its time holds a place, so the earliest go first.
	slices.SortStableFunc(all, func(a, b *crafted) int { return cmp.Compare(a.Delay, b.Delay) })
	begun := time.Now()
	ports := &heldPorts{holds: map[heldPort]*hold{}}
	var group errgroup.Group
	group.SetLimit(mostFresh)
	for _, queue := range each.GroupBy(all, (*crafted).lane) {
		group.Go(func() error {
			for _, p := range queue.Items {
				if wait(ctx, nil, begun.Add(p.Delay)); ctx.Err() == nil {
					c.exchange(ctx, p, ports)
				}
			}
			return nil
		})
	}
	_ = group.Wait() // A lane reports through its probes' outcomes.

	for _, p := range all {
		if p.answered != nil {
			c.awaitAnswer(ctx, p)
		}
	}
}

func (c Crafter) awaitAnswer(ctx context.Context, p *crafted) {
	for left := time.Until(p.sent.Add(c.Patience)); left > 0 && !c.Lost.has(p.Flow); left = time.Until(p.sent.Add(c.Patience)) {
		select {
		case <-time.After(min(left, longestPoll)):
		case <-p.answered:
			return
		case <-ctx.Done():
			return
		}
	}
}

type crafted struct {
	*Probe
	sent     time.Time
	answered <-chan struct{} // nil if there is nothing to wait for
}

func (c Crafter) exchange(ctx context.Context, p *crafted, ports *heldPorts) {
	const sockets = 2 // one to reserve the port, and one to send by
	if c.Sockets.Acquire(ctx, sockets) != nil {
		return
	}
	defer c.Sockets.Release(sockets)
	if !c.Pace.Await(ctx) {
		return
	}
	release, err := ports.reserve(c.Sender, p.Probe)
	if err != nil {
		p.Outcome = p.setupOutcome(err)
		return
	}
	defer release()

	packets := c.craft(p.Probe)
	answered := c.Expect(p.Flow, p.Tag)
	for _, packet := range packets {
		if p.Outcome = transmit(p.Probe, p.Steering.Apply(packet), c.Injector); p.Outcome != pb.Outcome_OUTCOME_SENT {
			return
		}
	}
	p.sent = time.Now()
	expires := p.Steering.TTL > 0
	if !expires && (p.Flow.Port.IsOneWay() || p.AsAnswer) {
		wait(ctx, nil, p.sent.Add(datagramGap))
		return
	}
	p.answered = answered
	wait(ctx, answered, p.sent.Add(c.Gap))
	if p.Flow.Port.IsTCP() && !expires {
		// The kernel resets a SYN-ACK that it gets, but this one may be lost or filtered.
		Reset(p.Probe, c.Injector)
	}
}

// craft gives a probe its tag, and returns its packets.
func (c Crafter) craft(p *Probe) [][]byte {
	if p.Empty {
		return [][]byte{wire.EmptyDatagram(p.Flow)}
	}
	if p.Tag = newTag(); p.Fragmented {
		return c.Mark.Fragments(p.Flow, p.Tag)
	}
	if p.AsAnswer {
		return [][]byte{c.Mark.Answer(p.Flow, p.Tag)}
	}
	return [][]byte{c.Mark.Probe(p.Flow, p.Tag, p.Size)}
}

// Reset closes what a TCP probe may have opened at its destination. The probe's tag must be known.
func Reset(p *Probe, injector *tap.Injector) { transmit(p, wire.Reset(p.Flow, p.Tag), injector) }

func transmit(p *Probe, packet []byte, injector *tap.Injector) pb.Outcome {
	if p.Frame != nil {
		if injector.Send(p.Frame.Device, p.Frame.Envelope.Wrap(packet)) != nil {
			return pb.Outcome_OUTCOME_NOT_SENT
		}
		return pb.Outcome_OUTCOME_SENT
	}
	// Each has a socket of its own, whose buffer no packet that waits for another neighbour has filled.
	raw := rawSender{probesMTU: true}
	defer raw.close()
	if _, err := raw.socketFor(p); err != nil {
		return p.setupOutcome(err)
	}
	_, err := raw.send(p, packet)
	if errors.Is(err, unix.ENOBUFS) {
		return pb.Outcome_OUTCOME_SENT // and dropped by a device, which the witness shows
	}
	return sendOutcome(err)
}

// wait returns when done is closed, the time has come, or ctx ends.
func wait(ctx context.Context, done <-chan struct{}, until time.Time) {
	if !time.Now().Before(until) {
		return
	}
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	select {
	case <-done:
	case <-timer.C:
	case <-ctx.Done():
	}
}
