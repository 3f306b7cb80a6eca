package run

import (
	"context"
	"slices"
	"sync"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/ration"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// prepare opens a session on each node, with its stand-ins and admission witness.
func (r *run) prepare(ctx context.Context, ev *evidence.Evidence, planned plan.Plan) {
	open := r.opener(ctx, planned)
	r.onNodes(ev, pb.Stage_STAGE_DESCRIBE, func(node *evidence.Node, a *agent) { open(node, a, nil) })
}

// preparedPorts is every port that the run probes.
func (r *run) preparedPorts(planned plan.Plan) []port.Port {
	return each.Distinct(slices.Concat(planned.Ports, r.borrowed), each.Itself)
}

// opener returns the function that gives a node a new session, in place of any that it has. A
// stand-in answers the run on the shadowed ports, although a service listens.
func (r *run) opener(ctx context.Context, planned plan.Plan) func(node *evidence.Node, a *agent, shadowed []port.Port) {
	var ledgers sync.Mutex
	prepared, neighborsOf := r.preparedPorts(planned), r.neighbors.Lists()
	ports, spoken := port.Protos(prepared), port.Protos(planned.Spoken)
	return func(node *evidence.Node, a *agent, shadowed []port.Port) {
		a.endSession()
		order := &pb.PrepareOrder{
			Run: r.id, Instance: node.Host.GetInstance(), Ports: ports, Spoken: spoken, Neighbors: neighborsOf(node),
			StandIns: port.Protos(planned.StandIns[node.GetName()]), Binds: port.Protos(planned.Binds[node.GetName()]),
			Shadowed: port.Protos(shadowed), Capture: r.report.GetRequest().GetCapture(), Rate: r.rate(),
		}
		response := a.order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_Prepare{Prepare: order}})
		result := response.GetPrepare()
		if result == nil { // It has dropped out. What an earlier session told stands.
			node.CountedPorts = append(node.CountedPorts, port.Protos(ration.CountedPorts(node.Node, prepared, nil))...)
			return
		}
		node.Ports, node.Witnessing, a.rate = result.GetPorts(), result.GetWitnessing(), result.GetRate()
		node.CountedPorts = port.Protos(ration.CountedPorts(node.Node, prepared, result.GetLimits()))

		ledgers.Lock()
		defer ledgers.Unlock()
		r.syns.Learn(node, result.GetLimits(), time.Now())
		r.neighbors.Learn(node, response.GetNeighbors())
	}
}

// renewStandIns gives a stand-in to the ports on which a handshake was seen to go no further, so
// that a real one can be completed. A bound stand-in may have expired. A service was sent only a
// crafted acknowledgement, which a strict firewall may drop while it lets connections through.
// A closed port has answered with a reset, which shows nothing of what follows a handshake.
func (r *run) renewStandIns(ctx context.Context, ev *evidence.Evidence, planned plan.Plan) {
	needed, shadowed := map[*evidence.Node]bool{}, map[*evidence.Node][]port.Port{}
	for _, doubt := range each.Where(ev.Doubts, evidence.Doubt.HalfOpen) {
		switch node := doubt.Destination.Node; {
		case doubt.StoodIn():
			needed[node] = needed[node] || !node.Host.GetSteers()
		case node.Host.GetSteers() && !slices.Contains(shadowed[node], doubt.Port):
			needed[node], shadowed[node] = true, append(shadowed[node], doubt.Port)
		}
	}
	if len(needed) == 0 {
		return
	}
	open := r.opener(ctx, planned)
	r.onNodes(ev, pb.Stage_STAGE_TRACE, func(node *evidence.Node, a *agent) {
		if needed[node] {
			open(node, a, shadowed[node])
			a.endSweep(ctx) // Traces are taken only after it.
		}
	})
}
