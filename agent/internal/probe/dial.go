package probe

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

const (
	// mostFresh bounds the probes that are younger than the gap and unanswered.
	mostFresh = 64
	// mostOpen bounds all sockets, which includes those that are waiting out their patience.
	mostOpen = 1024
	// longestPoll bounds how long a cancellation goes unnoticed.
	longestPoll = 50 * time.Millisecond
)

// Dial sends each probe through an ordinary socket, and returns when all have an outcome or ctx ends.
//
// It drives non-blocking sockets from one goroutine, and asks the kernel about a socket once more
// before it gives up on it. So a host that is too busy to run the agent in time makes the run
// slow, and fails no path.
func (s Sender) Dial(ctx context.Context, probes []*Probe) {
	d := dialer{Sender: s, queue: interleave(probes), begun: time.Now()}
	defer func() {
		for _, call := range d.calls {
			unix.Close(call.fd)
		}
		s.Sockets.Release(int64(len(d.calls)))
	}()
	for len(d.queue)+len(d.calls) > 0 && ctx.Err() == nil {
		d.await(d.launch(ctx))
	}
	wait(ctx, nil, d.quiet)
}

// interleave takes one probe from each lane in turn, so that a slow lane holds up no other.
func interleave(probes []*Probe) []*Probe {
	counts, turns := map[lane]int{}, make(map[*Probe]int, len(probes))
	for _, p := range probes {
		turns[p] = counts[p.lane()]
		counts[p.lane()]++
	}
	return slices.SortedStableFunc(slices.Values(probes), func(a, b *Probe) int {
		return cmp.Or(cmp.Compare(a.Delay, b.Delay), cmp.Compare(turns[a], turns[b]))
	})
}

type dialer struct {
	Sender
	begun time.Time
	quiet time.Time // when the last hang-up will have reached its witness
	queue []*Probe
	calls []call // oldest first
	polls []unix.PollFd
}

// call is a probe that waits for its answer.
type call struct {
	*Probe
	fd   int
	sent time.Time
}

// launch sends what may be sent now, and returns when more may be.
func (d *dialer) launch(ctx context.Context) (next time.Time) {
	for ; len(d.queue) > 0 && len(d.calls) < mostOpen && ctx.Err() == nil; d.queue = d.queue[1:] {
		p := d.queue[0]
		if due := d.due(p); time.Now().Before(due) {
			return due
		}
		if !d.takeSocket(ctx) {
			break
		}
		if retry, admitted := d.Pace.admit(time.Now()); !admitted {
			d.Sockets.Release(1)
			return retry
		}
		if fd := d.send(p); fd >= 0 {
			d.calls = append(d.calls, call{p, fd, time.Now()})
			continue
		}
		d.Sockets.Release(1)
		d.learn(p)
		if p.Shortage != nil && len(d.calls) > 0 {
			p.Outcome, p.Shortage = pb.Outcome_OUTCOME_UNSPECIFIED, nil
			break // A descriptor will soon be free.
		}
	}
	return time.Now().Add(longestPoll)
}

// takeSocket waits for other senders only while there is no call of its own to attend to.
func (d *dialer) takeSocket(ctx context.Context) bool {
	if len(d.calls) > 0 {
		return d.Sockets.TryAcquire(1)
	}
	return d.Sockets.Acquire(ctx, 1) == nil
}

// due returns the earliest time for p, unless an answer comes sooner.
func (d *dialer) due(p *Probe) time.Time {
	due := d.begun.Add(p.Delay)
	for age, earlier := range slices.Backward(d.calls) {
		if earlier.lane() == p.lane() || len(d.calls)-age == mostFresh {
			if free := earlier.sent.Add(d.Gap); free.After(due) {
				return free
			}
			break
		}
	}
	return due
}

// await settles the calls that have been answered or have run out of patience by the given time.
func (d *dialer) await(until time.Time) {
	if len(d.queue)+len(d.calls) == 0 {
		return
	}
	d.polls = d.polls[:0]
	for _, call := range d.calls {
		d.polls = append(d.polls, unix.PollFd{Fd: int32(call.fd), Events: call.awaitedEvent()})
	}
	asked := time.Now()
	wait := min(until.Sub(asked), longestPoll)
	if len(d.calls) > 0 {
		wait = min(wait, d.calls[0].sent.Add(d.Patience).Sub(asked))
	}
	timeout := unix.NsecToTimespec(max(wait, 0).Nanoseconds())
	if _, err := unix.Ppoll(d.polls, &timeout, nil); err != nil {
		return // interrupted by a signal
	}

	waiting := d.calls[:0]
	for i, call := range d.calls {
		switch {
		case d.polls[i].Revents != 0 && d.settle(call):
			d.learn(call.Probe)
		case asked.Sub(call.sent) >= d.Patience:
			call.Outcome = pb.Outcome_OUTCOME_TIMEOUT
		default:
			waiting = append(waiting, call)
			continue
		}
		call.hangUp()
		d.Sockets.Release(1)
	}
	d.calls = waiting
}

// learn adapts to a probe's round trip, if it has one.
func (d *dialer) learn(p *Probe) {
	d.Gap = max(d.Gap, min(2*p.RoundTrip, d.Patience))
	if arrival := time.Now().Add(min(p.RoundTrip, d.Patience)); arrival.After(d.quiet) {
		d.quiet = arrival
	}
}
