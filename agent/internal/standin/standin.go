// Package standin answers on ports on which nothing listens yet, so that a candidate's paths can be
// tried as its services will use them. The run's flows are steered to it where the kernel allows.
// Elsewhere it can bind the port itself.
//
// A stand-in is invisible to other clients: a socket filter drops all but the runs' own probes,
// so no load balancer takes it for the service. It sends data only where a run asks for TLS or
// HTTP, and only in answer to a request on an established connection.
package standin

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/probemesh/probemesh/agent/internal/wire"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
)

// LongestHold bounds the life of a bound stand-in, however many runs share it, and so how long a service
// that is just starting can find its port taken.
const LongestHold = 5 * time.Second

// Pool is an agent's bound stand-ins. Runs that want the same port share one, and each stand-in answers
// every run under way: one that did not ask for it would take its silence for a fault.
type Pool struct {
	room  int
	talks chan struct{} // holds one for each connection that is being spoken on

	mu     sync.Mutex
	held   map[port.Port]*listener
	leases []*Lease
}

// NewPool returns a pool that holds up to room ports at a time.
func NewPool(room int) *Pool {
	return &Pool{room: room, talks: make(chan struct{}, room), held: map[port.Port]*listener{}}
}

// Lease is one run's place in the pool.
type Lease struct {
	pool    *Pool
	mark    wire.Mark
	arrived func(wire.Flow)
	spoken  []port.Port
	ports   []port.Port // guarded by pool.mu
}

// Acquire holds those of ports that are free, until the lease is released or their stand-ins
// expire. Those on spoken answer TLS and HTTP. arrived is told of each probe that reaches a stand-in.
//
// inspect returns the ports on which a real service listens, given those that stand-ins hold
// already. No stand-in comes or goes while it runs.
func (p *Pool) Acquire(mark wire.Mark, ports, spoken []port.Port, arrived func(wire.Flow), inspect func(held []port.Port) (taken []port.Port)) *Lease {
	p.mu.Lock()
	defer p.mu.Unlock()
	lease := &Lease{pool: p, mark: mark, arrived: arrived, spoken: spoken}
	p.leases = append(p.leases, lease)
	p.settle()

	taken := inspect(slices.Collect(maps.Keys(p.held)))
	for _, wanted := range ports {
		if slices.Contains(taken, wanted) || p.held[wanted] == nil && len(p.held) >= p.room {
			continue
		}
		if p.held[wanted] == nil {
			opened, err := listen(wanted, p.audience(wanted), p.talks, p.tell, signed)
			if err != nil { // A privileged port, say. The witness can judge the path alone.
				continue
			}
			opened.expiry = time.AfterFunc(LongestHold, func() { p.expire(opened) })
			p.held[wanted] = opened
		}
		lease.ports = append(lease.ports, wanted)
	}
	return lease
}

// Inspect calls look with the ports that stand-ins hold. No stand-in comes or goes while it runs.
func (p *Pool) Inspect(look func(held []port.Port)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	look(slices.Collect(maps.Keys(p.held)))
}

// audience is the runs that a stand-in admits, and those of them that it speaks to.
type audience struct {
	marks, speaking []wire.Mark
	// steeredFrom, if set, admits instead whatever is steered to it from these ports.
	steeredFrom []port.Port
}

func (p *Pool) audience(held port.Port) audience {
	markOf := func(l *Lease) wire.Mark { return l.mark }
	speaking := each.Where(p.leases, func(l *Lease) bool { return held.IsTCP() && slices.Contains(l.spoken, held) })
	return audience{marks: each.Map(p.leases, markOf), speaking: each.Map(speaking, markOf)}
}

// settle closes the stand-ins that no lease holds, and has the others admit the runs of the moment.
func (p *Pool) settle() {
	for held, listener := range p.held {
		wanted := slices.ContainsFunc(p.leases, func(l *Lease) bool { return slices.Contains(l.ports, held) })
		if !wanted || listener.admit(p.audience(held)) != nil {
			p.drop(listener)
		}
	}
}

func (p *Pool) expire(l *listener) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held[l.port] == l {
		p.drop(l)
	}
}

func (p *Pool) drop(l *listener) {
	l.expiry.Stop()
	l.close()
	delete(p.held, l.port)
	for _, lease := range p.leases {
		lease.ports = slices.DeleteFunc(lease.ports, func(held port.Port) bool { return held == l.port })
	}
}

// tell cannot know which run's probe an accepted connection was. It need not: the same addresses
// and port make the same path.
func (p *Pool) tell(flow wire.Flow) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, lease := range p.leases {
		lease.arrived(flow)
	}
}

// Ports returns the ports that the lease still holds.
func (l *Lease) Ports() []port.Port {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	return slices.Clone(l.ports)
}

// Release ends the lease.
func (l *Lease) Release() {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.pool.leases = slices.DeleteFunc(l.pool.leases, func(other *Lease) bool { return other == l })
	l.pool.settle()
}
