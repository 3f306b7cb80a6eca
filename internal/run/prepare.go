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
	r.onNodes(ev, pb.Stage_STAGE_DESCRIBE, func(node *evidence.Node, a *agent) { open(node, a, renewal{}) })
}

// preparedPorts is every port that the run probes.
func (r *run) preparedPorts(planned plan.Plan) []port.Port {
	return each.Distinct(slices.Concat(planned.Ports, r.borrowed), each.Itself)
}

// renewal is what a node's second session has beyond its first.
type renewal struct {
	// shadowed is the ports on which a stand-in answers the run, although a service listens or none was wanted.
	shadowed []port.Port
	// completing is the ports on which the node's own handshakes will complete, with a last packet that bears no mark.
	completing []port.Port
}

// opener returns the function that gives a node a new session, in place of any that it has.
func (r *run) opener(ctx context.Context, planned plan.Plan) func(node *evidence.Node, a *agent, extra renewal) {
	var ledgers sync.Mutex
	prepared, neighborsOf := r.preparedPorts(planned), r.neighbors.Lists()
	ports, spoken := port.Protos(prepared), port.Protos(planned.Spoken)
	nodePorts := port.Protos(planned.NodePorts())
	return func(node *evidence.Node, a *agent, extra renewal) {
		a.endSession()
		order := &pb.PrepareOrder{
			Run: r.id, Instance: node.Host.GetInstance(), Ports: ports, Spoken: spoken, Neighbors: neighborsOf(node),
			StandIns: port.Protos(planned.StandIns[node.GetName()]), Binds: port.Protos(planned.Binds[node.GetName()]),
			Shadowed: port.Protos(extra.shadowed), Completing: port.Protos(extra.completing),
			Capture: r.report.GetRequest().GetCapture(), Rate: r.rate(), NodePorts: nodePorts,
		}
		response := a.order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_Prepare{Prepare: order}})
		result := response.GetPrepare()
		if result == nil { // It has dropped out. What an earlier session told stands.
			node.CountedPorts = append(node.CountedPorts, port.Protos(ration.CountedPorts(node.Node, prepared, nil))...)
			return
		}
		node.RuleReading = result.GetRuleReading()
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
	renewals := map[*evidence.Node]renewal{}
	for doubt := range each.Among(ev.Doubts(), evidence.Doubt.HalfOpen) {
		source, destination := doubt.Source.Node, doubt.Destination.Node
		atSource, atDestination := renewals[source], renewals[destination]
		switch steers := destination.Host.GetSteers() && !slices.ContainsFunc(destination.Endpoints, (*evidence.Endpoint).InVRF); {
		case steers && !doubt.StoodIn():
			atDestination.shadowed = each.Unique(append(atDestination.shadowed, doubt.Port))
		case !doubt.StoodIn():
			continue
		}
		atSource.completing = each.Unique(append(atSource.completing, doubt.Port))
		renewals[source], renewals[destination] = atSource, atDestination
	}
	if len(renewals) == 0 {
		return
	}
	open := r.opener(ctx, planned)
	r.onNodes(ev, pb.Stage_STAGE_TRACE, func(node *evidence.Node, a *agent) {
		if extra, needed := renewals[node]; needed {
			open(node, a, extra)
			a.endSweep(ctx) // Traces are taken only after it.
		}
	})
}
