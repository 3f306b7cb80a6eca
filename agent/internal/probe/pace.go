package probe

import (
	"context"
	"sync"
	"time"
)

// catchUp is how far a pace may fall behind and make up for it: timers are too coarse to space
// thousands of probes a second one by one.
const catchUp = 10 * time.Millisecond

// Pace bounds the probes a second of all the senders that share it. A nil Pace bounds nothing.
type Pace struct {
	interval time.Duration
	outer    *Pace

	mu   sync.Mutex
	next time.Time
}

// NewPace returns a pace whose probes count against outer as well. A rate of zero adds no bound.
func NewPace(rate uint32, outer *Pace) *Pace {
	if rate == 0 {
		return outer
	}
	return &Pace{interval: time.Second / time.Duration(rate), outer: outer}
}

// admit counts a probe if one may go now, and otherwise returns when to ask again. It books
// nothing ahead, so a slow run cannot use up the future of a pace that it shares.
func (p *Pace) admit(now time.Time) (retry time.Time, admitted bool) {
	if p == nil {
		return now, true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Before(p.next) {
		return p.next, false
	}
	if retry, admitted = p.outer.admit(now); admitted {
		if earliest := now.Add(-catchUp); p.next.Before(earliest) {
			p.next = earliest
		}
		p.next = p.next.Add(p.interval)
	}
	return retry, admitted
}

// Await returns true when a probe may go, or false if ctx ends first.
func (p *Pace) Await(ctx context.Context) bool {
	for ctx.Err() == nil {
		retry, admitted := p.admit(time.Now())
		if admitted {
			return true
		}
		wait(ctx, nil, retry)
	}
	return false
}
