package run

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/run/budget"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// The least time between the exchanges that one service gets from the whole mesh.
const (
	standInStride = time.Millisecond
	serviceStride = 5 * time.Millisecond
)

// errand is the exchange on one path.
type errand struct {
	evidence.Path
	budget budget.Errand
	delay  time.Duration
	sample bool

	micros         uint32 // if it went well
	account        *pb.Exchange
	standInExpired bool
}

type service struct {
	endpoint *evidence.Endpoint
	port     port.Port
}

func (e *errand) service() service { return service{e.Destination, e.Port} }

func (e *errand) entry() *budget.Errand { return &e.budget }

func (e *errand) outcome() budget.Outcome {
	if e.micros > 0 {
		return budget.Answered
	}
	return budget.OutcomeOf(e.account)
}

func newErrand(p evidence.Path) *errand {
	return &errand{Path: p, budget: budget.Errand{
		Service: budget.Service{Address: netip.AddrPortFrom(p.Destination.Addr(), p.Port.Number)},
		Caller:  p.Source.Node.GetName(), StandIn: p.StoodIn(), Reachable: true,
	}}
}

// rationErrands gives each exchange on a counted port its path's second SYN, and waits for room if there is time.
func (r *run) rationErrands(ctx context.Context, errands []*errand) {
	for _, e := range each.Where(errands, func(e *errand) bool { return e.Counted() }) {
		if due := r.syns.Due(e.Path); due.After(time.Now()) && r.canWait(ctx, due) {
			r.hold(ctx, pb.Stage_STAGE_SWEEP, pb.Hold_HOLD_CONNECTION_LIMIT, due)
		}
		e.budget.Restraint = budget.Once(countedReason(e.Port))
		if !r.syns.Again(e.Path, time.Now()) {
			e.budget.Restraint = budget.Never(countedReason(e.Port) + ", and this source has had its share")
		}
	}
}

// exchangeAround has an exchange on each path that asks for one and works. Those with stand-ins
// come before trace, while they still hold, unless only a repeat got through. Those with live
// services come after it: their budgets may take longer than a stand-in lasts.
func (r *run) exchangeAround(ctx context.Context, ev *evidence.Evidence, planned plan.Plan, trace func(context.Context, *evidence.Evidence)) {
	if !ev.HasExchanges() {
		trace(ctx, ev)
		return
	}
	errands := r.exchange(ctx, ev, planned, func(p evidence.Path) bool { return p.StoodIn() && ev.Swept(p) })
	trace(ctx, ev)
	errands = append(errands, r.exchange(ctx, ev, planned, func(p evidence.Path) bool { return p.StoodIn() && !ev.Swept(p) && ev.Works(p) })...)
	errands = append(errands, r.exchange(ctx, ev, planned, func(p evidence.Path) bool { return !p.StoodIn() && ev.Works(p) })...)
	slices.SortStableFunc(errands, func(a, b *errand) int { return cmp.Compare(a.Source.Position, b.Source.Position) })
	r.report.Services = each.Map(each.GroupBy(errands, (*errand).service), recordOf)
}

func (r *run) exchange(ctx context.Context, ev *evidence.Evidence, planned plan.Plan, ready func(evidence.Path) bool) (errands []*errand) {
	for p := range ev.Paths() {
		if ev.Speech(p) != pb.Speech_SPEECH_UNSPECIFIED && p.Attended() && ready(p) {
			errands = append(errands, newErrand(p))
		}
	}
	if errands == nil {
		return nil
	}
	r.rationErrands(ctx, errands)
	r.queueErrands(errands)

	bySource := each.Index(errands, func(e *errand) *evidence.Node { return e.Source.Node })
	r.onNodes(ev, pb.Stage_STAGE_SWEEP, func(node *evidence.Node, a *agent) {
		begun := time.Now()
		dispatch(r.dispatcher, node.GetName(), bySource[node], func(taken []*errand) []budget.Outcome {
			return r.runErrands(ctx, ev, planned, a, taken, time.Since(begun))
		})
	})
	for _, e := range errands {
		e.account = e.budget.Annotate(e.account)
	}
	byDestination := each.Index(errands, func(e *errand) *evidence.Node { return e.Destination.Node })
	r.onNodes(ev, pb.Stage_STAGE_SWEEP, func(node *evidence.Node, a *agent) {
		expired := a.exchange(ctx, new(pb.ExchangeOrder)).GetStandInsExpired()
		for _, e := range byDestination[node] {
			e.standInExpired = expired && e.StoodIn()
		}
	})
	return errands
}

// queueErrands begins each service with another source, so that sources have their work spread out too.
func (r *run) queueErrands(errands []*errand) {
	for i, group := range each.GroupBy(errands, (*errand).service) {
		stride := serviceStride
		if group.Items[0].StoodIn() {
			stride = standInStride
		}
		for turn := range group.Items {
			e := group.Items[(i+turn)%len(group.Items)]
			e.delay, e.sample = time.Duration(turn)*stride, turn == 0
			r.dispatcher.add(&e.budget)
		}
	}
}

func (a *agent) exchange(ctx context.Context, order *pb.ExchangeOrder) *pb.ExchangeResult {
	return a.order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_Exchange{Exchange: order}}).GetExchange()
}

// runErrands has one agent make some of its exchanges, in one order. Of their delays, elapsed has passed.
func (r *run) runErrands(ctx context.Context, ev *evidence.Evidence, planned plan.Plan, a *agent, errands []*errand, elapsed time.Duration) []budget.Outcome {
	type kind struct {
		source            *evidence.Endpoint
		port              port.Port
		demand            *pb.Demand
		attempts          pb.Attempts
		standIn, followUp bool
	}
	groups := each.GroupBy(errands, func(e *errand) kind {
		return kind{e.Source, e.Port, ev.Demand(e.Path), e.budget.Attempts(), e.StoodIn(), e.budget.FollowUp()}
	})
	// An exchange takes more round trips than a probe, and some work of the service.
	order := &pb.ExchangeOrder{Patience: durationpb.New(2 * r.patience)}
	for _, group := range groups {
		k := group.Key
		row := &pb.ExchangeRow{Source: k.source.Held().String(), Port: k.port.Proto(), Speech: k.demand.GetSpeech(), StandIns: k.standIn, Attempts: k.attempts}
		if !k.standIn {
			row.CaPem = planned.Authorities(k.demand, k.port)
		}
		for i, e := range group.Items {
			row.Destinations = append(row.Destinations, e.Destination.Addr().AsSlice())
			row.DelayMillis = append(row.DelayMillis, uint32(max(e.delay-elapsed, 0).Milliseconds()))
			if k.followUp {
				row.FollowUp = append(row.FollowUp, e.account)
			}
			if row.GetCaPem() != "" {
				row.Names = append(row.Names, e.Destination.Node.GetName())
			}
			if e.sample {
				row.Samples = append(row.Samples, uint32(i))
			}
		}
		order.Rows = append(order.Rows, row)
	}
	results := a.exchange(ctx, order).GetRows()
	for i, group := range groups {
		for j, e := range group.Items {
			e.micros, e.account = at(at(results, i).GetMicros(), j), at(results, i).GetAccounts()[uint32(j)]
		}
	}
	return each.Map(errands, (*errand).outcome)
}

// recordOf sums up the exchanges with one service, which are in the order of their sources.
func recordOf(group each.Group[service, *errand]) *pb.ServiceRecord {
	record := &pb.ServiceRecord{Endpoint: group.Key.endpoint.Position, Port: group.Key.port.Proto()}
	var times []uint32
	for _, e := range each.Where(group.Items, func(e *errand) bool { return e.micros > 0 }) {
		(*spans.Set)(&record.Answered).Add(e.Source.Position)
		times, record.Sample = append(times, e.micros), cmp.Or(record.GetSample(), e.account)
	}
	if slices.Sort(times); len(times) > 0 {
		record.MedianMicros, record.LongestMicros = times[len(times)/2], times[len(times)-1]
	}
	for _, alike := range each.GroupBy(each.Where(group.Items, func(e *errand) bool { return e.micros == 0 && e.account != nil }), (*errand).symptoms) {
		trouble := &pb.ExchangeTrouble{Exchange: alike.Items[0].account}
		for _, e := range alike.Items {
			(*spans.Set)(&trouble.Sources).Add(e.Source.Position)
			record.StandInExpired = record.GetStandInExpired() || e.standInExpired
		}
		record.Troubles = append(record.Troubles, trouble)
	}
	return record
}

// symptoms is all of an account that its diagnosis depends on.
func (e *errand) symptoms() string {
	x := e.account
	return fmt.Sprint(x.GetSpeech(), x.GetStep(), x.GetEnd(), x.GetHttpStatus(), x.GetSpokenInstead(), x.GetCertificate().GetVerdict(),
		x.GetAcknowledged(), x.GetOutOfOrder() > 0, x.GetWorksWithSegmentsOf() > 0, x.GetSilenceTolerated(), x.GetFollowUpDue(), x.GetWithheld())
}
