package service

import (
	"errors"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/probemesh/probemesh/agent/internal/probe"
	"github.com/probemesh/probemesh/agent/internal/standin"
	"github.com/probemesh/probemesh/internal/base/words"
)

const (
	mostRuns = 16
	// descriptorsPerRun is how much of the process's limit it takes to admit each run.
	descriptorsPerRun = 64
	// The agent keeps descriptors back for its listeners and gossip, and for each run's witnesses and steering.
	agentReserve, runReserve = 20, 32
)

// resources is what an agent's runs share. Its descriptors are divided beforehand, so that a low
// limit makes probes wait for each other, and never costs a run its witness.
type resources struct {
	runs     chan struct{} // holds one for each run under way
	sockets  *semaphore.Weighted
	standIns *standin.Pool
	pace     *probe.Pace
}

func newResources(descriptors int, rate uint32) *resources {
	runs := min(max(descriptors/descriptorsPerRun, 1), mostRuns)
	spare := max(descriptors-agentReserve-runs*runReserve, 4)
	return &resources{
		runs:     make(chan struct{}, runs),
		sockets:  semaphore.NewWeighted(int64(spare / 2)),
		standIns: standin.NewPool(spare / 4), // Each needs a second descriptor to accept with.
		pace:     probe.NewPace(rate, nil),
	}
}

func (a *Agent) shared() *resources {
	a.divide.Do(func() { a.resources = newResources(descriptorLimit(), a.MaxRate) })
	return a.resources
}

// Busy reports whether a run is under way.
func (a *Agent) Busy() bool { return len(a.shared().runs) > 0 }

func descriptorLimit() int {
	const usual, plenty = 1024, 1 << 20
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return usual
	}
	return int(min(limit.Cur, plenty))
}

// admit takes a place among the runs, or refuses at once: two runs that each waited for the other's
// place on another node would wait for ever.
func (r *resources) admit() (leave func(), err error) {
	select {
	case r.runs <- struct{}{}:
		return func() { <-r.runs }, nil
	default:
		return nil, status.Errorf(codes.ResourceExhausted,
			"its agent is at its limit of %s at once; try again when one has ended", words.Count(cap(r.runs), "run"))
	}
}

// rateFor returns the rate that an order gets. Zero is no bound.
func (a *Agent) rateFor(ordered uint32) uint32 {
	if ordered == 0 || a.MaxRate == 0 {
		return max(ordered, a.MaxRate)
	}
	return min(ordered, a.MaxRate)
}

// internal makes a status of an error on this host, if there is one.
func internal(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE):
		return status.Error(codes.ResourceExhausted, "its agent ran out of file descriptors; raise its limit (ulimit -n, or LimitNOFILE)")
	default:
		return status.Error(codes.Internal, err.Error())
	}
}
