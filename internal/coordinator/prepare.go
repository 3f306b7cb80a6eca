package coordinator

import (
	"context"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/evidence"
	"github.com/probemesh/probemesh/internal/plan"
	"github.com/probemesh/probemesh/internal/port"
)

// prepare opens a session on each node, with its stand-ins and admission witness.
func (r *run) prepare(ctx context.Context, ev *evidence.Evidence, planned plan.Plan) {
	r.onNodes(ev, pb.Stage_STAGE_DESCRIBE, r.opener(ctx, ev, planned))
}

// opener returns the function that gives a node a new session, in place of any that it has.
func (r *run) opener(ctx context.Context, ev *evidence.Evidence, planned plan.Plan) func(*evidence.Node, *agent) {
	ports, spoken := port.Protos(planned.Ports), port.Protos(planned.Spoken)
	return func(node *evidence.Node, a *agent) {
		a.endSession()
		order := &pb.PrepareOrder{Run: r.id, Instance: node.Host.GetInstance(), Ports: ports, Spoken: spoken,
			StandIns: port.Protos(planned.StandIns[node.GetName()]), Capture: r.report.GetRequest().GetCapture(), Rate: r.rate()}
		result := a.order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_Prepare{Prepare: order}}).GetPrepare()
		if result == nil { // It has dropped out. What an earlier session told stands.
			return
		}
		node.Ports, node.Witnessing, a.rate = result.GetPorts(), result.GetWitnessing(), result.GetRate()
		node.Exchanges = result.GetExchanges() && ev.HasExchanges()
		if a.rate == 0 && r.report.GetRequest().GetRate() != 0 {
			node.Interruption = "its agent is an older release, which cannot keep to --rate; upgrade it, or leave the flag out"
		}
	}
}

// renewStandIns has them bound afresh where a handshake with one was seen to go no further. Only a
// listener can show why, and a long sweep outlasts the first.
func (r *run) renewStandIns(ctx context.Context, ev *evidence.Evidence, planned plan.Plan) {
	needed := map[*evidence.Node]bool{}
	for _, doubt := range ev.Doubts {
		if doubt.HalfOpen() && doubt.StoodIn() {
			needed[doubt.Destination.Node] = true
		}
	}
	if len(needed) == 0 {
		return
	}
	open := r.opener(ctx, ev, planned)
	r.onNodes(ev, pb.Stage_STAGE_TRACE, func(node *evidence.Node, a *agent) {
		if needed[node] {
			open(node, a)
			a.endSweep(ctx) // Traces are taken only after it.
		}
	})
}
