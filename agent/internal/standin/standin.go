// Package standin holds ports on which nothing listens yet, so that a candidate's paths can be
// tried as its services will use them.
//
// A stand-in is invisible to other clients: a socket filter drops all but the runs' own probes,
// so no load balancer takes it for the service. It never sends data.
package standin

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/probemesh/probemesh/agent/internal/wire"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/port"
)

// LongestHold bounds how long a service that is just starting can find its port taken by one run.
const LongestHold = 5 * time.Second

// Pool is an agent's stand-ins. Runs that want the same port share one, and each stand-in answers
// every run under way: one that did not ask for it would take its silence for a fault.
type Pool struct {
	mu     sync.Mutex
	held   map[port.Port]*listener
	leases []*Lease
}

// Lease is one run's place in the pool.
type Lease struct {
	pool    *Pool
	mark    wire.Mark
	arrived func(wire.Flow)
	expiry  *time.Timer
	ports   []port.Port // guarded by pool.mu
}

// Acquire holds those of ports that are free, until the lease is released or LongestHold has
// passed. arrived is told of each probe that reaches a stand-in.
//
// inspect returns the ports on which a real service listens, given those that stand-ins hold
// already. No stand-in comes or goes while it runs.
func (p *Pool) Acquire(mark wire.Mark, ports []port.Port, arrived func(wire.Flow), inspect func(held []port.Port) (taken []port.Port)) *Lease {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held == nil {
		p.held = map[port.Port]*listener{}
	}
	lease := &Lease{pool: p, mark: mark, arrived: arrived}
	p.leases = append(p.leases, lease)
	p.settle()

	taken := inspect(slices.Collect(maps.Keys(p.held)))
	for _, wanted := range ports {
		if slices.Contains(taken, wanted) {
			continue
		}
		if p.held[wanted] == nil {
			opened, err := listen(wanted, p.marks(), p.tell)
			if err != nil { // A privileged port, say. The witness can judge the path alone.
				continue
			}
			p.held[wanted] = opened
		}
		lease.ports = append(lease.ports, wanted)
	}
	lease.expiry = time.AfterFunc(LongestHold, lease.expire)
	return lease
}

func (p *Pool) marks() []wire.Mark {
	return each.Map(p.leases, func(l *Lease) wire.Mark { return l.mark })
}

// settle closes the stand-ins that no lease holds, and has the others admit the runs of the moment.
func (p *Pool) settle() {
	for held, listener := range p.held {
		wanted := slices.ContainsFunc(p.leases, func(l *Lease) bool { return slices.Contains(l.ports, held) })
		if !wanted || listener.admit(p.marks()) != nil {
			listener.Close()
			delete(p.held, held)
		}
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
	return l.ports
}

func (l *Lease) expire() {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.ports = nil
	l.pool.settle()
}

// Release ends the lease.
func (l *Lease) Release() {
	l.expiry.Stop()
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.pool.leases = slices.DeleteFunc(l.pool.leases, func(other *Lease) bool { return other == l })
	l.pool.settle()
}
