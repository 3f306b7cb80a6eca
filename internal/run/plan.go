package run

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// Plan says what Run would probe and bind. It asks the agents about their hosts, and sends no probe.
func (c *Coordinator) Plan(ctx context.Context, request *pb.Request) (*pb.Plan, error) {
	r, err := c.newRun(request, func(*pb.Progress) {})
	if err != nil {
		return nil, err
	}
	defer r.hangUp()
	if _, err := r.muster(ctx); err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	if err := r.checkDescriptors(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	r.watch(ctx)
	planned, err := r.plan(ctx)
	if err != nil {
		return nil, err
	}
	described, err := planned.Describe()
	if err != nil {
		return nil, RequestError{err}
	}
	return described, ctx.Err()
}

func (r *run) plan(ctx context.Context) (plan.Plan, error) {
	policy, err := r.scope.Bind(r.report.GetNodes())
	if err != nil {
		return plan.Plan{}, err
	}
	draft, err := policy.Draft()
	if err := cmp.Or(policy.Mistake(), err); err != nil {
		return plan.Plan{}, RequestError{err}
	}
	planned, err := draft.Finish(r.lookUpRoutes(ctx, draft.Questions()), r.usedPorts(ctx, r.scope.SampleCandidates()))
	if err != nil {
		return plan.Plan{}, RequestError{err}
	}
	return planned, nil
}

// routeAnswers has a hop for each destination of a question, which are in order.
type routeAnswers struct {
	plan.Question
	hops []*pb.Hop
}

func (r *run) lookUpRoutes(ctx context.Context, questions []plan.Question) plan.Routes {
	type origin struct {
		node   string
		source netip.Addr
	}
	answers := map[origin]*routeAnswers{}
	for _, question := range questions {
		slices.SortFunc(question.Destinations, netip.Addr.Compare)
		answers[origin{question.Node, question.Source}] = &routeAnswers{Question: question}
	}
	byNode := each.GroupBy(questions, func(q plan.Question) string { return q.Node })
	const mostAsked = 64 // An answer has a hop for each routed peer.
	asking := make(crowd, mostAsked)
	inParallel(len(byNode), func(i int) {
		defer asking.enter(shortestSilence)()
		a := r.agents[byNode[i].Key]
		for _, question := range byNode[i].Items {
			if err := answers[origin{question.Node, question.Source}].ask(ctx, a); err != nil {
				a.interrupt(ctx, err)
				return
			}
		}
	})
	return func(node string, source, destination netip.Addr) *pb.Hop {
		if known := answers[origin{node, source}]; known != nil {
			if i, asked := slices.BinarySearchFunc(known.Destinations, destination, netip.Addr.Compare); asked {
				return at(known.hops, i)
			}
		}
		return nil
	}
}

func (q *routeAnswers) ask(ctx context.Context, a *agent) error {
	response, err := a.client.LookUpRoutes(ctx, &pb.LookUpRoutesRequest{
		Source: q.Source.String(), Destinations: each.Map(q.Destinations, netip.Addr.String),
	})
	q.hops = response.GetHops()
	for i := 1; i < len(q.hops); i++ {
		if proto.Equal(q.hops[i], q.hops[i-1]) { // Most peers lie behind one gateway.
			q.hops[i] = q.hops[i-1]
		}
	}
	return err
}

// usedPorts returns the ports that are in use on any node, as far as that matters to ports. An agent
// that does not say is no harm: the session finds out what listens before it sends anything.
func (r *run) usedPorts(ctx context.Context, ports []port.Port) map[port.Port]bool {
	if len(ports) == 0 {
		return nil
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	used, request := map[port.Port]bool{}, &pb.InspectPortsRequest{Ports: port.Protos(ports)}
	for _, a := range r.agents {
		asking.Go(func() {
			response, _ := a.client.InspectPorts(ctx, request)
			mu.Lock()
			defer mu.Unlock()
			for _, state := range response.GetPorts() {
				used[port.FromProto(state.GetPort())] = true
			}
			for _, p := range port.FromProtos(response.GetListening()) {
				used[p] = true
			}
		})
	}
	asking.Wait()
	return used
}
