package run

import (
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/services"
	"github.com/probemesh/probemesh/internal/run/budget"
)

const (
	// catchUpPatience is how many probe timeouts a node gets to take up a new Service. Some clusters
	// have kube-proxy write its rules only every ten seconds.
	catchUpPatience = 20
	// mostCallsAtOnce is the agent's limit.
	mostCallsAtOnce = 64
)

// checkServices needs the port of the probe pods to be free.
func (r *run) checkServices(ctx context.Context) {
	if len(r.pods) == 0 {
		return
	}
	ctx, stopAnswering := context.WithCancel(ctx)
	defer stopAnswering()
	r.report.ServiceSurvey = &pb.ServiceSurvey{Nodes: r.startAnswering(ctx)}
	survey := services.NewSurvey(r.report)
	if survey == nil {
		return
	}
	r.progress(&pb.Progress{Stage: pb.Stage_STAGE_SERVICES})
	r.report.ServiceSurvey.Waited = durationpb.New(r.awaitOwnServices(ctx, survey))
	r.callLive(ctx, survey, survey.LiveCalls())
	r.readServiceRules(ctx, survey)
	r.callLive(ctx, survey, survey.FollowUps())
	r.callOwn(ctx, survey, survey.Controls())
	r.readServiceRules(ctx, survey)
	// No call is judged by one round, or by rules that were written after it.
	r.callOwn(ctx, survey, survey.Unsettled())
}

// startAnswering makes each probe pod a backend, until ctx ends.
func (r *run) startAnswering(ctx context.Context) []*pb.NodeSurvey {
	nodes := make([]*pb.NodeSurvey, len(r.report.GetNodes()))
	inParallel(len(nodes), func(position int) {
		name := r.report.GetNodes()[position].GetName()
		pod := r.pods[name]
		if pod == nil {
			return
		}
		nodes[position] = &pb.NodeSurvey{Node: name}
		stream, err := pod.client.AnswerCalls(ctx, &pb.AnswerCallsRequest{Run: r.id, Port: r.report.GetRequest().GetCluster().GetPodPort(), Node: uint32(position)})
		if err == nil {
			_, err = stream.Recv()
		}
		if err != nil {
			nodes[position].NotAnswering = whyUnanswered(ctx, err)
		}
	})
	return each.Where(nodes, func(n *pb.NodeSurvey) bool { return n != nil })
}

// awaitOwnServices calls until all is answered, or waiting cannot help.
func (r *run) awaitOwnServices(ctx context.Context, survey *services.Survey) (waited time.Duration) {
	begun, pause := time.Now(), r.patience/8
	for {
		r.readServiceRules(ctx, survey)
		r.callOwn(ctx, survey, survey.Unsettled())
		waited = time.Since(begun)
		r.callOwn(ctx, survey, survey.Controls())
		if waited >= catchUpPatience*r.patience || !slices.ContainsFunc(survey.Unsettled(), survey.MayYetSettle) {
			return waited
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, 2*r.patience)
		case <-ctx.Done():
			return waited
		}
	}
}

func (r *run) readServiceRules(ctx context.Context, survey *services.Survey) {
	requests := survey.Readings()
	nodes := slices.Collect(maps.Keys(requests))
	inParallel(len(nodes), func(i int) {
		response, err := r.agents[nodes[i]].client.ReadServiceRules(ctx, requests[nodes[i]])
		if err != nil { // An earlier reading would be taken for the last word.
			response = &pb.ReadServiceRulesResponse{Rules: &pb.ServiceRules{Unread: whyUnanswered(ctx, err)}}
		}
		survey.RecordRules(nodes[i], response.GetRules())
	})
}

// callOwn makes calls that only probe pods get.
func (r *run) callOwn(ctx context.Context, survey *services.Survey, calls []services.Call) {
	byNode := each.GroupBy(calls, services.Call.Node)
	inParallel(len(byNode), func(i int) {
		orders := each.Map(byNode[i].Items, func(c services.Call) *pb.CallOrder { return survey.Order(c, r.patience) })
		for j, result := range r.sendCalls(ctx, byNode[i].Key, orders) {
			survey.Record(byNode[i].Items[j], result)
		}
	})
}

// liveCall is a call to the API or to DNS, within its budget.
type liveCall struct {
	services.Call
	budget budget.Errand
	result *pb.CallResult
}

func (c *liveCall) entry() *budget.Errand { return &c.budget }

func (r *run) callLive(ctx context.Context, survey *services.Survey, calls []services.Call) {
	errands := each.Map(calls, func(c services.Call) *liveCall {
		service := budget.Service{Address: c.Socket()}
		if c.StaysOnNode() {
			service.Node = c.Node()
		}
		errand := &liveCall{Call: c, budget: budget.Errand{Service: service, Caller: c.Node()}, result: new(pb.CallResult)}
		r.dispatcher.add(&errand.budget)
		return errand
	})
	byNode := each.GroupBy(errands, (*liveCall).Node)
	inParallel(len(byNode), func(i int) {
		dispatch(r.dispatcher, byNode[i].Key, byNode[i].Items, func(taken []*liveCall) []budget.Outcome { return r.makeLiveCalls(ctx, survey, taken) })
		for _, c := range byNode[i].Items {
			c.result.Exchange = c.budget.Annotate(c.result.GetExchange())
			survey.Record(c.Call, c.result)
		}
	})
}

func (r *run) makeLiveCalls(ctx context.Context, survey *services.Survey, taken []*liveCall) []budget.Outcome {
	orders := each.Map(taken, func(c *liveCall) *pb.CallOrder {
		order := survey.Order(c.Call, r.patience)
		if c.budget.FollowUp() { // Only a handshake can be due one.
			order.GetTls().FollowUp = c.result.GetExchange()
		}
		return order
	})
	outcomes := make([]budget.Outcome, len(taken))
	for i, result := range r.sendCalls(ctx, taken[0].Node(), orders) {
		taken[i].result, outcomes[i] = result, budget.OutcomeOf(result.GetExchange())
		// A name server that hangs is asked again by every pod anyway. To spare it would leave it
		// to chance which calls a run makes.
		if orders[i].GetDns() != nil && outcomes[i] == budget.Stalled {
			outcomes[i] = budget.Unreached
		}
	}
	return outcomes
}

// sendCalls returns a result for each order.
func (r *run) sendCalls(ctx context.Context, node string, orders []*pb.CallOrder) (results []*pb.CallResult) {
	for some := range slices.Chunk(orders, mostCallsAtOnce) {
		response, err := r.pods[node].client.CallServices(ctx, &pb.CallServicesRequest{Run: r.id, Rate: r.rate(), Orders: some})
		for i := range some {
			result := at(response.GetResults(), i)
			if result == nil {
				result = &pb.CallResult{Skipped: whyUnanswered(ctx, err)}
			}
			results = append(results, result)
		}
	}
	return results
}
