package coordinator

import (
	"context"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/evidence"
	"github.com/probemesh/probemesh/internal/plan"
)

// widen sweeps more pairs around a sample's doubts, and returns the plan that has them. What the
// first sweep found stands.
func (r *run) widen(ctx context.Context, ev *evidence.Evidence, planned plan.Plan) plan.Plan {
	if !plan.Partial(planned.Coverage) {
		return planned
	}
	var troubles []plan.Trouble
	for _, doubt := range ev.Doubts {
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
	ev.AddRows(rows)
	r.report.Coverage = wider.Coverage

	// A session takes no sweep after its tally, and its stand-ins do not last.
	expired := each.Where(ev.Nodes, (*evidence.Node).GetStandInsExpired)
	r.onNodes(ev, pb.Stage_STAGE_DESCRIBE, func(_ *evidence.Node, a *agent) { a.endSession() })
	r.prepare(ctx, ev, wider)
	r.sweep(ctx, ev, rows, wider.Ports)
	for _, node := range expired {
		node.StandInsExpired = true
	}
	return wider
}

// endSession waits until the agent has let go of its ports. The next order opens another session.
func (a *agent) endSession() {
	if a.session != nil && a.node.GetInterruption() == "" && a.session.CloseSend() == nil {
		_, _ = a.session.Recv() // If the agent is gone, the next order tells.
		a.session = nil
	}
}
