package evidence

import (
	"cmp"
	"iter"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
)

// The limits of a run whose spec and profiles set none.
const (
	DefaultLatency   = 100 * time.Millisecond
	DefaultLoss      = 0.01
	DefaultClockSkew = 2 * time.Second
)

// RoundTripError is the most by which a packed round trip is off, as a share of it.
const RoundTripError = 0.04

// Limits is the bounds on what a run measures.
type Limits struct {
	Latency, ClockSkew time.Duration
	Loss               float64
	// Those that a spec or a profile asks for must be checked for the run to pass.
	LatencyAsked, ClockSkewAsked, LossAsked bool
}

// Limits returns the run's limits.
func (ev *Evidence) Limits() Limits {
	asked := ev.Report.GetRequest().GetSpec().GetLimits()
	if asked == nil || ev.era.specInPart {
		asked = new(pb.Limits)
	}
	return Limits{
		Latency: cmp.Or(asked.GetLatency().AsDuration(), DefaultLatency), LatencyAsked: asked.Latency != nil,
		ClockSkew: cmp.Or(asked.GetClockSkew().AsDuration(), DefaultClockSkew), ClockSkewAsked: asked.ClockSkew != nil,
		Loss: *cmp.Or(asked.Loss, new(DefaultLoss)), LossAsked: asked.Loss != nil,
	}
}

// SlowPairs yields the pairs whose round trip was above the limit each time that it was measured.
func (ev *Evidence) SlowPairs() iter.Seq[Pair] {
	return func(yield func(Pair) bool) {
		for _, r := range ev.Report.GetRows() {
			if slow := spans.Set(r.GetSlow()); slow.Valid(len(ev.Endpoints)) {
				for position := range slow.All() {
					if !yield(Pair{ev.Endpoints[r.GetSource()], ev.Endpoints[position]}) {
						return
					}
				}
			}
		}
	}
}
