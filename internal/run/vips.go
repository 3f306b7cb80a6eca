package run

import (
	"context"
	"maps"
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/exchanges"
	"github.com/probemesh/probemesh/internal/check/vips"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/run/budget"
	"github.com/probemesh/probemesh/internal/run/onlink"
	"github.com/probemesh/probemesh/internal/run/pace"
)

const (
	// questionWindows is for how many seconds the nodes take turns to ask, if there are so many.
	questionWindows = 3
	// mostRounds lets a failover end that began in the first.
	mostRounds = 3
)

// survey has the nodes ask who answers for each virtual IP. What looks wrong is asked again once a
// failover would be over, and only the last answers count.
func (w *watch) survey(ctx context.Context) {
	if !w.hearsSegment() {
		return
	}
	defer func() { w.surveyed = true }()
	w.look(ctx)
	w.askRound(ctx, w.opened.Add(vips.LeastListening(w.ev, w.policy)))
	again, listening := vips.Doubts(w.ev, w.policy)
	until := w.opened.Add(listening)
	for round := 1; again && round < mostRounds && ctx.Err() == nil; round++ {
		if vips.ReadSurvey(w.ev, w.policy).HasLostHolder() {
			until = time.Now().Add(vips.Takeover)
		}
		if time.Until(until) > pace.ARPWindow {
			w.hold(ctx, pb.Stage_STAGE_TRACE, pb.Hold_HOLD_UNSPECIFIED, until.Add(-pace.ARPWindow))
			w.look(ctx)
		}
		before := vips.Holders(w.ev, w.policy)
		w.askRound(ctx, until)
		again = !maps.EqualFunc(before, vips.Holders(w.ev, w.policy), slices.Equal)
	}
}

// askRound puts the questions within the rate of ARP, and looks once the answers are in, at until at the earliest.
// One host may answer them all, so they share the rate.
func (w *watch) askRound(ctx context.Context, until time.Time) {
	share := pace.ARPShare(w.report.GetRequest().GetArpRate())
	questions := vips.Questions(w.ev, w.policy, questionWindows*share)
	// The second before the first round belongs to the run's other packets.
	if len(questions) > onlink.QuestionFrames && w.nextQuestion.IsZero() {
		w.nextQuestion = time.Now().Add(pace.ARPWindow)
	}
	for len(questions) > 0 && ctx.Err() == nil {
		count, frames := 0, 0
		for ; count < len(questions) && (count == 0 || frames+questions[count].Frames() <= share); count++ {
			frames += questions[count].Frames()
		}
		w.hold(ctx, pb.Stage_STAGE_TRACE, pb.Hold_HOLD_ARP_RATE, w.nextQuestion)
		askers := each.GroupBy(questions[:count], func(q vips.Question) *evidence.Node { return q.Node })
		inParallel(len(askers), func(i int) {
			w.tell(ctx, slices.Index(w.ev.Nodes, askers[i].Key), &pb.WatchRequest{
				Questions: each.Map(askers[i].Items, func(q vips.Question) *pb.VipQuestion { return q.VipQuestion }),
			})
		})
		// A second is also enough for the answer of a proxy, which Linux delays by up to 0.8 s.
		questions, w.nextQuestion = questions[count:], time.Now().Add(pace.ARPWindow)
	}
	if w.nextQuestion.After(until) {
		until = w.nextQuestion
	}
	w.hold(ctx, pb.Stage_STAGE_TRACE, pb.Hold_HOLD_UNSPECIFIED, until)
	w.look(ctx)
}

// recall makes the calls again that failed while their virtual IP changed hands. They now lead to
// another machine, with a budget of its own.
func (w *watch) recall(ctx context.Context, calls [][]*endpointCall) {
	if len(w.vips) == 0 {
		return
	}
	survey, again := vips.ReadSurvey(w.ev, w.policy), make([][]*endpointCall, len(calls))
	for position, own := range calls {
		for _, c := range own {
			if !vips.Served(c.target, c.first) && survey.Overtaken(w.ev.Nodes[position], c.address(), c.first) {
				c.budget = budget.Errand{Service: c.budget.Service, Caller: c.budget.Caller, Request: c.budget.Request, Restraint: c.budget.Restraint}
				c.budget.Service.Successor, c.order.FollowUp, c.check.Attempt, c.first = true, nil, new(pb.EndpointAttempt), nil
				w.label(c.order)
				again[position] = append(again[position], c)
			}
		}
	}
	if slices.ContainsFunc(again, func(own []*endpointCall) bool { return len(own) > 0 }) {
		w.callAll(ctx, w.policy, again)
	}
}

// tryHolders tells a network that will not carry a virtual IP from one that blocks the port. Where nobody
// could connect to one, a caller tries the same port of the holder's own address.
func (w *watch) tryHolders(ctx context.Context, calls [][]*endpointCall) {
	survey := vips.ReadSurvey(w.ev, w.policy)
	byAddress := each.Index(slices.Concat(calls...), (*endpointCall).address)
	inParallel(len(w.vips), func(i int) {
		holder, own := survey.SoleHolder(w.vips[i])
		remote := each.Where(byAddress[w.vips[i]], func(c *endpointCall) bool {
			return w.ev.Nodes[c.position] != holder && c.budget.Service.Node == ""
		})
		failed := each.Where(remote, func(c *endpointCall) bool {
			unhindered := c.first.GetFirewall() == nil && c.budget.Restraint == budget.Restraint{}
			return unhindered && c.first.GetExchange().GetEnd() == pb.ExchangeEnd_EXCHANGE_END_TIMEOUT
		})
		if !own.IsValid() || len(failed) == 0 || slices.ContainsFunc(remote, func(c *endpointCall) bool { return exchanges.Connected(c.first.GetExchange()) }) {
			return
		}
		caller := w.ev.Nodes[failed[0].position]
		order := &pb.EndpointOrder{Address: own.String(), Port: failed[0].order.GetPort(), Patience: failed[0].order.GetPatience(), Attempts: pb.Attempts_ATTEMPTS_ONCE}
		response, _ := w.agents[caller.GetName()].client.CheckEndpoints(ctx, &pb.CheckEndpointsRequest{Run: w.id, Rate: w.rate(), Orders: []*pb.EndpointOrder{order}})
		if view := at(caller.GetSightings().GetVips(), i); view != nil { // With no answer, nothing is shown.
			view.ToHolder = withoutMeasurements(at(response.GetAttempts(), 0)).GetExchange()
		}
	})
}
