package run

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
)

// hosts answer after a round trip, and a further delay for each of them that is sweeping.
type hosts struct {
	grpc.ClientConnInterface
	roundTrip, perSweep time.Duration
	sweeping            atomic.Int32
}

func (h *hosts) Invoke(context.Context, string, any, any, ...grpc.CallOption) error {
	time.Sleep(h.roundTrip)
	time.Sleep(time.Duration(h.sweeping.Load()) * h.perSweep)
	return nil
}

func TestRamp(t *testing.T) {
	const nodes, sweep = 1000, 5 * time.Second
	for name, c := range map[string]struct {
		roundTrip, perSweep time.Duration
		atOnce              int32
	}{
		"hosts of their own": {time.Millisecond, 0, nodes},
		"far away":           {300 * time.Millisecond, 0, nodes},
		"shared processors":  {time.Millisecond, 2 * time.Millisecond, firstWave},
	} {
		synctest.Test(t, func(t *testing.T) {
			mesh := &hosts{roundTrip: c.roundTrip, perSweep: c.perSweep}
			ramp := newRamp(t.Context(), slices.Repeat([]grpc.ClientConnInterface{mesh}, nodes))
			var sweeps sync.WaitGroup
			atOnce := make([]int32, nodes)
			for i := range nodes {
				sweeps.Go(func() {
					defer ramp.enter(t.Context(), mesh)()
					atOnce[i] = mesh.sweeping.Add(1)
					time.Sleep(sweep)
					mesh.sweeping.Add(-1)
				})
			}
			sweeps.Wait()
			if got := slices.Max(atOnce); got != c.atOnce {
				t.Errorf("%s: %d swept at once, want %d", name, got, c.atOnce)
			}
		})
	}
}
