// Package budget decides when each caller may connect to a live service, so that a run is no
// burden to it. Every errand gets at most one connection, a few at a time. Only FollowUps of those
// that fail get more, and none is sent once the service has stalled.
//
// It does no I/O and reads no clock.
package budget

import "fmt"

var (
	reasonStalled = fmt.Sprintf("%d exchanges in a row had waited in vain for the service", MostStalls)
	reasonSpent   = fmt.Sprintf("the service had had its %d repeated exchanges for this run", FollowUps)
)

// Budget holds the budgets of one run's services. It is not safe for concurrent use.
type Budget struct {
	loads   map[Service]*load
	callers map[string]*caller
	wake    func(caller string)
}

type caller struct {
	ready []*Errand
	open  int // errands that have not ended
}

// New returns the budget of a run. It calls wake when Take has something new to say to a caller.
func New(wake func(caller string)) *Budget {
	return &Budget{loads: map[Service]*load{}, callers: map[string]*caller{}, wake: wake}
}

// Add queues an errand behind the earlier ones for its service.
func (b *Budget) Add(e *Errand) {
	if b.callers[e.Caller] == nil {
		b.callers[e.Caller] = new(caller)
	}
	b.callers[e.Caller].open++
	switch {
	case e.Restraint.never:
		e.withheld = e.Restraint.reason
		b.end(e)
	case e.Extra && b.Room(e.Service) == 0:
		e.withheld = reasonSpent
		b.end(e)
	case e.StandIn:
		b.grant(e)
	default:
		if b.loads[e.Service] == nil {
			b.loads[e.Service] = newLoad()
		}
		l := b.loads[e.Service]
		if e.Extra {
			l.spent++
		}
		l.waiting = append(l.waiting, e)
		b.advance(l)
	}
}

// Room returns how many extra errands a service may still be given.
func (b *Budget) Room(service Service) int {
	if l := b.loads[service]; l != nil {
		return Spare - l.spent
	}
	return Spare
}

// Take returns the errands that a caller may run now, each of which must be settled.
// done says that all of its errands have ended.
func (b *Budget) Take(name string) (errands []*Errand, done bool) {
	c := b.callers[name]
	if c == nil {
		return nil, true
	}
	for len(c.ready) > 0 {
		e := c.ready[0]
		c.ready = c.ready[1:]
		// The service may have stalled while the caller was busy.
		if l := b.loads[e.Service]; !e.StandIn && !e.followUp && l.isStoppedFor(name) {
			l.underWay--
			b.spare(e)
			b.advance(l)
		} else {
			errands = append(errands, e)
		}
	}
	return errands, c.open == 0
}

// Settle takes in the outcome of an errand that was taken. The errand ends, or comes back from
// Take to be followed up.
func (b *Budget) Settle(e *Errand, outcome Outcome) {
	l := b.loads[e.Service]
	if outcome == Unfinished && !e.StandIn && l.endless[e.Request] >= endlessProofs {
		outcome, e.endless = Endless, true
	}
	if outcome.needsFollowUp() && !e.followUp && !e.Extra {
		switch {
		case e.Restraint.once:
			e.withheld = e.Restraint.reason
		case e.StandIn: // Its agent follows up unasked.
		case l.isStoppedFor(e.Caller):
			e.withheld = reasonStalled
		case l.spent+perFollowUp > Spare:
			e.withheld = reasonSpent
		default:
			l.spent += perFollowUp
			l.unreached, e.followUp = 0, true
			b.grant(e)
			return
		}
	}
	b.end(e)
	if !e.StandIn {
		l.end(e, outcome)
		b.advance(l)
	}
}

func (b *Budget) advance(l *load) {
	for len(l.waiting) > 0 && (l.isStoppedFor(l.waiting[0].Caller) || l.hasRoom()) {
		e := l.waiting[0]
		l.waiting = l.waiting[1:]
		if l.isStoppedFor(e.Caller) {
			b.spare(e)
		} else {
			l.underWay++
			b.grant(e)
		}
	}
}

func (b *Budget) grant(e *Errand) {
	c := b.callers[e.Caller]
	c.ready = append(c.ready, e)
	b.wake(e.Caller)
}

func (b *Budget) spare(e *Errand) {
	e.spared, e.withheld = true, reasonStalled
	b.end(e)
}

func (b *Budget) end(e *Errand) {
	c := b.callers[e.Caller]
	c.open--
	if c.open == 0 {
		b.wake(e.Caller)
	}
}
