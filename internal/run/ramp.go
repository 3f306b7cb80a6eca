package run

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/probemesh/probemesh/internal/transport/rpc"
)

const (
	// smallMesh is how many nodes even two processors bear at once. Holding them back would only cost time.
	smallMesh = 32
	// firstWave is how many nodes of a larger one begin at once.
	firstWave = 8
	// promptly is how much longer than usual an agent with a processor to spare may take to answer.
	promptly = 10 * time.Millisecond
)

// ramp lets the nodes of a large mesh begin a sweep only as fast as they bear it. Virtual machines and
// containers share processors, and hundreds that sweep at once would starve each other's control
// connections. Each agent that still answers promptly lets two more begin, so on hosts of their own all
// have begun within a few round trips. One that is slow keeps its place until it has finished.
type ramp struct {
	places chan struct{}
	usual  time.Duration
}

// newRamp returns nil, which holds nobody back, for a small mesh.
func newRamp(ctx context.Context, agents []grpc.ClientConnInterface) *ramp {
	if len(agents) <= smallMesh {
		return nil
	}
	p := &ramp{places: make(chan struct{}, firstWave+len(agents)), usual: usualAnswer(ctx, agents[:5])}
	for range firstWave {
		p.places <- struct{}{}
	}
	return p
}

// usualAnswer is the median time that some idle agents take to answer.
func usualAnswer(ctx context.Context, agents []grpc.ClientConnInterface) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var asked sync.WaitGroup
	times := make([]time.Duration, len(agents))
	for i, agent := range agents {
		asked.Go(func() { times[i] = rpc.TimeAnswer(ctx, agent) })
	}
	asked.Wait()
	slices.Sort(times)
	return times[len(times)/2]
}

// enter waits for an agent's turn.
func (p *ramp) enter(ctx context.Context, agent grpc.ClientConnInterface) (leave func()) {
	if p == nil {
		return func() {}
	}
	select {
	case <-p.places:
	case <-ctx.Done():
		return func() {}
	}
	leave = sync.OnceFunc(func() { p.places <- struct{}{} })
	go func() {
		if rpc.TimeAnswer(ctx, agent) <= p.usual+p.usual/2+promptly {
			leave()
			p.places <- struct{}{}
		}
	}()
	return leave
}

func (r *run) connections() (conns []grpc.ClientConnInterface) {
	for _, a := range r.agents {
		conns = append(conns, a.conn)
	}
	return conns
}
