// Package standin holds ports on which nothing listens yet, so that a candidate's paths can be
// tried as its services will use them.
//
// A stand-in is invisible to other clients: a socket filter drops all but the runs' own probes,
// so no load balancer takes it for the service. It never sends data.
package standin

import (
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/probemesh/probemesh/agent/internal/wire"
	"github.com/probemesh/probemesh/internal/port"
)

// LongestHold bounds how long a service that is just starting can find its port taken by one run.
const LongestHold = 5 * time.Second

// Pool is an agent's stand-ins. Runs that want the same port share one.
type Pool struct {
	mu   sync.Mutex
	held map[port.Port]*standIn
}

type standIn struct {
	socket socket
	leases map[*Lease]struct{}
}

type socket interface {
	io.Closer
	admit([]wire.Mark) error
}

// Lease is one run's hold on stand-ins.
type Lease struct {
	pool    *Pool
	mark    wire.Mark
	arrived func(wire.Flow)
	expiry  *time.Timer
	ports   []port.Port // guarded by pool.mu
}

// Acquire holds those of ports that are free, until the lease is released or LongestHold has
// passed. arrived is told of each probe that reaches one.
//
// inspect returns the ports on which a real service listens, given those that stand-ins hold
// already. No stand-in comes or goes while it runs.
func (p *Pool) Acquire(mark wire.Mark, ports []port.Port, arrived func(wire.Flow), inspect func(held []port.Port) (taken []port.Port)) *Lease {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held == nil {
		p.held = map[port.Port]*standIn{}
	}
	lease := &Lease{pool: p, mark: mark, arrived: arrived}
	taken := inspect(slices.Collect(maps.Keys(p.held)))
	for _, wanted := range ports {
		if !slices.Contains(taken, wanted) && !slices.Contains(lease.ports, wanted) && p.hold(wanted, lease) {
			lease.ports = append(lease.ports, wanted)
		}
	}
	lease.expiry = time.AfterFunc(LongestHold, lease.release)
	return lease
}

// hold fails quietly, as on a privileged port: the witness can judge the path without a stand-in.
func (p *Pool) hold(wanted port.Port, lease *Lease) bool {
	if s := p.held[wanted]; s != nil {
		s.leases[lease] = struct{}{}
		if s.refilter() != nil {
			delete(s.leases, lease)
			return false
		}
		return true
	}
	socket, err := listen(wanted, lease.mark, p.tell)
	if err == nil {
		p.held[wanted] = &standIn{socket, map[*Lease]struct{}{lease: {}}}
	}
	return err == nil
}

func (s *standIn) refilter() error {
	var marks []wire.Mark
	for lease := range s.leases {
		marks = append(marks, lease.mark)
	}
	return s.socket.admit(marks)
}

// tell cannot know which run's probe an accepted connection was. It need not: the same addresses
// and port make the same path.
func (p *Pool) tell(flow wire.Flow) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.held[flow.Port]; s != nil {
		for lease := range s.leases {
			lease.arrived(flow)
		}
	}
}

// Ports returns the ports that the lease still holds.
func (l *Lease) Ports() []port.Port {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	return l.ports
}

// Release gives the ports up. It may be called again.
func (l *Lease) Release() {
	l.expiry.Stop()
	l.release()
}

func (l *Lease) release() {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	for _, held := range l.ports {
		s := l.pool.held[held]
		delete(s.leases, l)
		if len(s.leases) > 0 {
			_ = s.refilter() // Failing, it only goes on admitting a run that has ended.
			continue
		}
		s.socket.Close()
		delete(l.pool.held, held)
	}
	l.ports = nil
}
