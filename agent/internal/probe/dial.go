package probe

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/rawsyscall"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

const (
	// mostFresh bounds the probes that are younger than the gap and unanswered.
	mostFresh = 64
	// mostUnattended bounds the probes that are sent before answers are looked for. To an agent that
	// has waited for a processor every probe is due, and its first would time out before its last was sent.
	mostUnattended = 16
	// mostOpen bounds all sockets, which includes those that are waiting out their patience.
	mostOpen = 1024
	// longestPoll bounds how long a cancellation, or a lost flow, goes unnoticed.
	longestPoll = 50 * time.Millisecond
	// beforeRepeat is just short of when the kernel sends a SYN again.
	beforeRepeat = 900 * time.Millisecond
)

// Dial sends each probe through an ordinary socket, and returns when all have an outcome or ctx ends.
//
// It drives non-blocking sockets from one goroutine, and asks the kernel about a socket once more
// before it gives up on it. So a host that is too busy to run the agent in time makes the run
// slow, and fails no path.
func (s Sender) Dial(ctx context.Context, probes []*Probe) {
	d := dialer{Sender: s, queue: interleave(probes), begun: time.Now(), idle: map[netip.Addr][]socket{}}
	d.padder.Sender = s
	if i := slices.IndexFunc(probes, func(p *Probe) bool { return p.Flow.Port.IsTCP() }); i >= 0 {
		var err error
		if d.halfOpener, err = newHalfOpener(wire.Interest{Mark: s.Mark, Ports: s.Ports}); IsShortage(err) {
			probes[i].Outcome = probes[i].setupOutcome(err)
			return
		}
	}
	defer d.close()
	for d.busy() && ctx.Err() == nil {
		d.await(d.launch(ctx))
	}
	wait(ctx, nil, d.quiet)
}

// interleave takes one probe from each lane in turn, so that a slow lane holds up no other.
func interleave(probes []*Probe) []*Probe {
	counts, turns := make(map[lane]int, len(probes)), map[*Probe]int{}
	for _, p := range probes {
		if turn := counts[p.lane()]; turn > 0 {
			turns[p] = turn
		}
		counts[p.lane()]++
	}
	return slices.SortedStableFunc(slices.Values(probes), func(a, b *Probe) int {
		return cmp.Or(cmp.Compare(a.Delay, b.Delay), cmp.Compare(turns[a], turns[b]))
	})
}

type dialer struct {
	Sender
	halfOpener *halfOpener // nil without CAP_NET_RAW
	padder     padder
	begun      time.Time
	quiet      time.Time // when the last hang-up will have reached its witness
	queue      []*Probe
	calls      []*call // oldest first
	polls      []unix.PollFd
	// idle is TCP sockets for the next calls from their address. The kernel compiles each new one's
	// filter, which costs several times what a probe does.
	idle map[netip.Addr][]socket
}

func (d *dialer) busy() bool { return len(d.queue)+len(d.calls)+len(d.padder.due) > 0 }

func (d *dialer) close() {
	d.padder.close()
	for _, c := range d.calls {
		d.discard(c.socket)
	}
	d.discardIdle()
	if d.halfOpener != nil {
		d.halfOpener.close()
	}
}

// launch sends what may be sent now, and returns when more may be.
func (d *dialer) launch(ctx context.Context) (next time.Time) {
	for ; len(d.padder.due) > 0; d.padder.sendNext() {
		if retry, admitted := d.Pace.admit(time.Now()); !admitted {
			return retry
		}
	}
	for launched := 0; len(d.queue) > 0 && len(d.calls) < mostOpen && ctx.Err() == nil; d.queue = d.queue[1:] {
		if launched++; launched > mostUnattended {
			return time.Now()
		}
		p := d.queue[0]
		if due := d.due(p); time.Now().Before(due) {
			return due
		}
		c := d.newCall(ctx, p)
		if c == nil {
			break
		}
		if retry, admitted := d.Pace.admit(time.Now()); !admitted {
			d.putBack(c)
			return retry
		}
		if d.send(c) {
			d.calls = append(d.calls, c)
			continue
		}
		d.hangUp(c)
		if p.Shortage != nil && len(d.calls) > 0 {
			p.Outcome, p.Shortage = pb.Outcome_OUTCOME_UNSPECIFIED, nil
			break // A descriptor will soon be free.
		}
	}
	if len(d.queue) == 0 {
		d.discardIdle()
	}
	if len(d.padder.due) > 0 { // They follow datagrams, which have no answer to wait for.
		return time.Now()
	}
	return time.Now().Add(longestPoll)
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
	if !d.busy() {
		return
	}
	asked := time.Now()
	d.polls = d.polls[:0]
	for _, c := range d.calls {
		d.polls = append(d.polls, unix.PollFd{Fd: int32(c.fd), Events: c.awaitedEvent()})
		if next := d.nextLook(c, asked); next.Before(until) {
			until = next
		}
	}
	if d.halfOpener != nil {
		d.polls = append(d.polls, d.halfOpener.answers.Polls()...)
	}
	if poll(d.polls, min(until.Sub(asked), longestPoll)) != nil {
		return // interrupted by a signal
	}
	if d.halfOpener != nil {
		d.halfOpener.answers.Drain() // An answer that it has missed is noticed at the call's deadline.
	}

	waiting := d.calls[:0]
	for i, c := range d.calls {
		if d.settle(c, d.polls[i].Revents != 0, asked) {
			d.hangUp(c)
		} else {
			waiting = append(waiting, c)
		}
	}
	d.calls = waiting
}

// poll tells Go's scheduler only if it has to wait.
func poll(polls []unix.PollFd, patience time.Duration) error {
	if ready, err := rawsyscall.Poll(polls); ready || patience <= 0 {
		return err
	}
	timeout := unix.NsecToTimespec(patience.Nanoseconds())
	_, err := unix.Ppoll(polls, &timeout, nil)
	return err
}

func (d *dialer) deadline(c *call) time.Time {
	if c.Once {
		return c.sent.Add(min(d.Patience, beforeRepeat))
	}
	return c.sent.Add(d.Patience)
}

// mustLook reports whether the call's socket may be about to drop an answer, which wakes nobody.
// It takes both signs. The raw socket's copy is made before TCP has checked the packet, and the
// socket also counts as dropped what IPsec policy refuses.
func (d *dialer) mustLook(c *call) bool {
	return c.filtered && (d.halfOpener == nil || c.synAck != nil)
}

func (d *dialer) nextLook(c *call, now time.Time) time.Time {
	if soon := now.Add(max(now.Sub(c.sent)/4, time.Millisecond)); d.mustLook(c) && soon.Before(d.deadline(c)) {
		return soon
	}
	return d.deadline(c)
}

// settle sets a call's outcome, if it has one by now. asked is when the kernel was last asked.
func (d *dialer) settle(c *call, ready bool, asked time.Time) bool {
	late := !asked.Before(d.deadline(c))
	switch {
	case ready && c.Flow.Port.IsTCP() && c.settleHandshake():
	case ready && !c.Flow.Port.IsTCP() && d.readEcho(c):
	case c.mayOpenProxy() && c.refusedAnswer():
		d.halfOpener.openProxy(c)
		return false
	case d.mustLook(c) && c.refusedAnswer() && (c.acknowledged.IsZero() || d.halfOpener.proxyOpened(c)):
		c.Outcome, c.HalfOpened = pb.Outcome_OUTCOME_ANSWERED, true
		if d.halfOpener == nil {
			c.RoundTrip = time.Since(c.sent)
		}
	case d.Lost.has(c.Flow):
		c.Outcome = pb.Outcome_OUTCOME_TIMEOUT
	case late:
		c.Outcome = pb.Outcome_OUTCOME_TIMEOUT
		if c.Once { // The witnesses can still see an answer that is slow.
			d.keepQuietUntil(c.sent.Add(d.Patience))
		}
	default:
		return false
	}
	return true
}

// learn adapts to a probe's round trip, if it has one.
func (d *dialer) learn(p *Probe) {
	d.Gap = max(d.Gap, min(2*p.RoundTrip, d.Patience))
	d.keepQuietUntil(time.Now().Add(min(p.RoundTrip, d.Patience)))
}

func (d *dialer) keepQuietUntil(t time.Time) {
	if t.After(d.quiet) {
		d.quiet = t
	}
}
