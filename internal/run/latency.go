package run

import (
	"context"
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/run/round"
)

const (
	// timingRounds is how often a pair that looks slow is timed again. One quick answer clears it.
	timingRounds = 4
	// fewestTimings is how many of those must be answered for it to count as slow.
	fewestTimings = 3
)

// timing is the round trips of one path.
type timing struct {
	evidence.Path
	least   uint32 // in microseconds
	answers int
}

func (t *timing) within(limit time.Duration) bool {
	return t.answers > 0 && time.Duration(t.least)*time.Microsecond <= limit
}

// timeSlowPairs measures again the round trips that may be above the limit, since the sweep's one
// sample may have waited for ARP or for a busy host. It sends nothing on a network that is quick.
func (r *run) timeSlowPairs(ctx context.Context, ev *evidence.Evidence) {
	limit, timings := ev.Limits().Latency, maybeSlow(ev)
	if len(timings) == 0 {
		return
	}
	stride := strideFor(ev, each.Distinct(timings, func(t *timing) port.Port { return t.Port }))
	for range timingRounds {
		if open := each.Where(timings, func(t *timing) bool { return !t.within(limit) }); len(open) > 0 {
			r.timeOnce(ctx, ev, open, stride)
		}
	}

	answered := each.Index(each.Where(timings, func(t *timing) bool { return t.answers > 0 }), (*timing).Pair)
	for _, row := range r.report.GetRows() {
		for i, position := range slices.Collect(spans.Set(row.GetDestinations()).All()) {
			for _, t := range answered[evidence.Pair{From: ev.Endpoints[row.GetSource()], To: ev.Endpoints[position]}] {
				row.RoundTrips[i] = evidence.PackRoundTrip(t.least)
				if !t.within(limit) && t.answers >= fewestTimings {
					(*spans.Set)(&row.Slow).Add(position)
				}
			}
		}
	}
}

// maybeSlow picks a path for each pair that the sweep measured near the limit or above, or gave up waiting for.
func maybeSlow(ev *evidence.Evidence) (timings []*timing) {
	suspects, near := []evidence.Pair(nil), float64(ev.Limits().Latency)*(1-evidence.RoundTripError)
	late := slices.Collect(each.Among(ev.Doubts(), func(d evidence.Doubt) bool { return d.Outcome == pb.Outcome_OUTCOME_TIMEOUT && ev.Works(d.Path) }))
	measured := map[evidence.Pair]bool{}
	for pair, roundTrip := range ev.RoundTrips() {
		if float64(roundTrip) > near {
			suspects = append(suspects, pair)
		}
		if len(late) > 0 {
			measured[pair] = true
		}
	}
	for _, doubt := range each.Where(late, func(d evidence.Doubt) bool { return !measured[d.Pair()] }) {
		suspects = append(suspects, doubt.Pair())
	}
	for _, pair := range each.Distinct(suspects, each.Itself) {
		paths := each.Where(ev.Between(pair), func(p evidence.Path) bool {
			return (p.Port.IsTCP() || p.Port.IsICMP()) && ev.Works(p) && !p.Counted()
		})
		if len(paths) > 0 { // A real service is spared, if another port will do.
			spare := slices.IndexFunc(paths, func(p evidence.Path) bool { return !p.Destination.Node.HasService(p.Port) })
			timings = append(timings, &timing{Path: paths[max(spare, 0)]})
		}
	}
	return timings
}

func (r *run) timeOnce(ctx context.Context, ev *evidence.Evidence, timings []*timing, stride time.Duration) {
	timed, queued := check.Round{Patience: r.patience, Gap: stride}, map[*evidence.Endpoint]time.Duration{}
	for _, t := range timings {
		timed.Orders = append(timed.Orders, check.Order{Flow: evidence.Flow{Path: t.Path}, Method: pb.Method_METHOD_SOCKET, Delay: queued[t.Destination]})
		queued[t.Destination] += stride
	}
	byPath := each.Index(timings, func(t *timing) evidence.Path { return t.Path })
	r.playInWaves(ctx, ev, timed, func(part round.Part, results map[*evidence.Node]*pb.CollectResult) {
		taken := map[*evidence.Node]int{}
		for _, order := range part.Orders {
			t, source := byPath[order.Path][0], order.Source.Node
			micros := at(results[source].GetSent(), taken[source]).GetRoundTripMicros()
			if taken[source]++; micros == 0 {
				continue
			}
			if t.answers++; t.answers == 1 || micros < t.least {
				t.least = micros
			}
		}
	})
}
