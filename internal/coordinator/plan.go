package coordinator

import (
	"context"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/evidence"
	"github.com/probemesh/probemesh/internal/plan"
	"github.com/probemesh/probemesh/internal/port"
	"github.com/probemesh/probemesh/internal/topology"
)

// plan enters the paths in the report, and returns their ports.
func (r *run) plan(ctx context.Context) ([]port.Port, error) {
	var hosts []*topology.Host
	for _, node := range r.report.GetNodes() {
		if node.GetHost() != nil {
			hosts = append(hosts, topology.NewHost(node.GetHost()))
		}
	}
	draft, err := plan.Select(hosts, r.scope)
	if err != nil {
		return nil, RequestError{err}
	}
	ports := r.scope.Ports()
	if len(ports) == 0 {
		ports = each.Distinct(hosts, func(h *topology.Host) port.Port { return port.TCP(uint16(h.GetControlPort())) })
	}
	finished := draft.Finish(r.lookUpRoutes(ctx, draft.Questions()), ports)
	r.report.Endpoints, r.report.Exclusions, r.report.Rows = finished.Endpoints, finished.Exclusions, finished.Rows
	return ports, nil
}

func (r *run) lookUpRoutes(ctx context.Context, questions []plan.Question) plan.Routes {
	byNode := each.GroupBy(questions, func(q plan.Question) string { return q.Node })
	answers := map[string]map[[2]netip.Addr]*pb.Hop{}
	for _, node := range byNode {
		answers[node.Key] = map[[2]netip.Addr]*pb.Hop{}
	}
	inParallel(len(byNode), func(i int) {
		a, hops := r.agents[byNode[i].Key], answers[byNode[i].Key]
		for _, question := range byNode[i].Items {
			response, err := a.client.LookUpRoutes(ctx, &pb.LookUpRoutesRequest{
				Source: question.Source.String(), Destinations: each.Map(question.Destinations, netip.Addr.String),
			})
			if err != nil {
				a.interrupt(ctx, err)
				return
			}
			for j, hop := range response.GetHops()[:min(len(response.GetHops()), len(question.Destinations))] {
				hops[[2]netip.Addr{question.Source, question.Destinations[j]}] = hop
			}
		}
	})
	return func(node string, source, destination netip.Addr) *pb.Hop {
		return answers[node][[2]netip.Addr{source, destination}]
	}
}

// prepare opens the sessions, with their stand-ins and admission witnesses.
func (r *run) prepare(ctx context.Context, ev *evidence.Evidence, ports []port.Port) {
	standIns := slices.DeleteFunc(slices.Clone(ports), func(p port.Port) bool { return p == port.ICMP || !r.scope.Named(p) })
	r.onNodes(ev, pb.Stage_STAGE_DESCRIBE, func(node *evidence.Node, a *agent) {
		order := &pb.PrepareOrder{Run: r.id, Instance: node.Host.GetInstance(),
			Ports: port.Protos(ports), Capture: r.report.GetRequest().GetCapture()}
		if node.Host.GetState() == pb.NodeState_NODE_STATE_CANDIDATE && !r.report.GetRequest().GetNoStandIn() {
			order.StandIns = port.Protos(standIns)
		}
		result := a.order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_Prepare{Prepare: order}}).GetPrepare()
		node.Ports, node.Witnessing = result.GetPorts(), result.GetWitnessing()
	})
}
