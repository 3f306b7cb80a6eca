package run

import (
	"sync"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/run/budget"
)

func countedReason(p port.Port) string { return "connections to " + p.String() + " may be counted" }

// dispatcher shares a run's budget among the nodes' goroutines.
type dispatcher struct {
	mu      sync.Mutex
	budget  *budget.Budget
	changed map[string]*sync.Cond // by caller
}

func newDispatcher() *dispatcher {
	d := &dispatcher{changed: map[string]*sync.Cond{}}
	d.budget = budget.New(func(caller string) { d.signalOf(caller).Signal() })
	return d
}

// signalOf needs the lock.
func (d *dispatcher) signalOf(caller string) *sync.Cond {
	if d.changed[caller] == nil {
		d.changed[caller] = sync.NewCond(&d.mu)
	}
	return d.changed[caller]
}

func (d *dispatcher) add(e *budget.Errand) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.budget.Add(e)
}

func (d *dispatcher) room(service budget.Service) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.budget.Room(service)
}

// take waits until the caller has errands to run, and returns none once all have ended. It needs
// no context: it waits only for other callers' orders, which end with the run.
func (d *dispatcher) take(caller string) []*budget.Errand {
	d.mu.Lock()
	defer d.mu.Unlock()
	for {
		if errands, done := d.budget.Take(caller); done || len(errands) > 0 {
			return errands
		}
		d.signalOf(caller).Wait()
	}
}

func (d *dispatcher) settle(errands []*budget.Errand, outcomes []budget.Outcome) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i, e := range errands {
		d.budget.Settle(e, outcomes[i])
	}
}

// budgeted is an exchange on a path, or with an endpoint.
type budgeted interface{ entry() *budget.Errand }

// dispatch hands send one caller's errands as their services have room, until all have ended.
// It must run for every caller whose errands were added, since each holds places that others wait for.
func dispatch[E budgeted](d *dispatcher, caller string, own []E, send func([]E) []budget.Outcome) {
	byEntry := make(map[*budget.Errand]E, len(own))
	for _, e := range own {
		byEntry[e.entry()] = e
	}
	for taken := d.take(caller); len(taken) > 0; taken = d.take(caller) {
		d.settle(taken, send(each.Map(taken, func(e *budget.Errand) E { return byEntry[e] })))
	}
}
