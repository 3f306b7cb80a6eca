package run

import (
	"cmp"
	"context"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/run/pace"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// widen sweeps more pairs around a sample's doubts, and returns the plan that has them. What the
// first sweep found stands.
func (r *run) widen(ctx context.Context, ev *evidence.Evidence, planned plan.Plan) plan.Plan {
	if !plan.Partial(planned.Coverage) {
		return planned
	}
	var troubles []plan.Trouble
	for doubt := range ev.Doubts() {
		if doubt.Tried() && doubt.Destination.Node.GetInterruption() == "" {
			troubles = append(troubles, plan.Trouble{Source: doubt.Source.Position, Destination: doubt.Destination.Position})
		}
	}
	widening := planned.Widen(troubles)
	if widening == nil {
		return planned
	}
	wider, rows, err := widening.Finish(r.lookUpRoutes(ctx, widening.Questions()))
	if err != nil { // A node is at its limit of paths already.
		return planned
	}
	pacing := pace.For(ev, rows)
	if !r.leavesTimeToTrace(ctx, ev, rows, pacing) {
		return planned
	}
	r.recorder.AddRows(rows)
	r.report.Coverage = wider.Coverage
	r.neighbors.Add(rows)
	r.prepare(ctx, ev, wider) // A session takes no sweep after its tally.
	r.sweepBothWays(ctx, ev, wider, rows, nil, pacing)
	return wider
}

// leavesTimeToTrace reports whether a sweep would take at most half of the time that is left. A run
// that is out of time names no cause at all.
func (r *run) leavesTimeToTrace(ctx context.Context, ev *evidence.Evidence, rows []*pb.Row, pacing *pb.Pacing) bool {
	length := pacing.GetSweep().AsDuration()
	for node, paths := range pathsFrom(ev, rows) {
		length = max(length, timeToSend(paths, cmp.Or(r.agents[node.GetName()].rate, DefaultRate)))
	}
	deadline, _ := ctx.Deadline()
	return length <= time.Until(deadline)/2
}
