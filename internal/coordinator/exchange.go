package coordinator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/evidence"
	"github.com/probemesh/probemesh/internal/plan"
	"github.com/probemesh/probemesh/internal/port"
	"github.com/probemesh/probemesh/internal/spans"
)

// The least time between the exchanges that one service gets from the whole mesh.
const (
	standInStride = time.Millisecond
	serviceStride = 5 * time.Millisecond
)

// errand is the exchange on one path.
type errand struct {
	evidence.Path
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

// exchangeAround has an exchange on each path that asks for one: before trace, while stand-ins
// still hold, if the path passed the sweep, and after it if only a repeat got through.
func (r *run) exchangeAround(ctx context.Context, ev *evidence.Evidence, planned plan.Plan, trace func(context.Context, *evidence.Evidence)) {
	if !ev.HasExchanges() {
		trace(ctx, ev)
		return
	}
	errands := r.exchange(ctx, ev, planned, ev.Swept)
	trace(ctx, ev)
	errands = append(errands, r.exchange(ctx, ev, planned, func(p evidence.Path) bool { return !ev.Swept(p) && ev.Works(p) })...)
	slices.SortStableFunc(errands, func(a, b *errand) int { return cmp.Compare(a.Source.Position, b.Source.Position) })
	r.report.Services = each.Map(each.GroupBy(errands, (*errand).service), recordOf)
}

func (r *run) exchange(ctx context.Context, ev *evidence.Evidence, planned plan.Plan, ready func(evidence.Path) bool) (errands []*errand) {
	for p := range ev.Paths() {
		able := p.Source.Node.GetExchanges() && (p.Destination.Node.GetExchanges() || !p.StoodIn())
		if ev.Speech(p) != pb.Speech_SPEECH_UNSPECIFIED && able && p.Attended() && ready(p) {
			errands = append(errands, &errand{Path: p})
		}
	}
	if errands == nil {
		return nil
	}
	// Each service begins with another source, so that sources have their work spread out too.
	for i, group := range each.GroupBy(errands, (*errand).service) {
		stride := serviceStride
		if group.Items[0].StoodIn() {
			stride = standInStride
		}
		for j, e := range group.Items {
			turn := (i + j) % len(group.Items)
			e.delay, e.sample = time.Duration(turn)*stride, turn == 0
		}
	}

	bySource := each.Index(errands, func(e *errand) *evidence.Node { return e.Source.Node })
	r.onNodes(ev, pb.Stage_STAGE_SWEEP, func(node *evidence.Node, a *agent) {
		if len(bySource[node]) > 0 {
			r.runErrands(ctx, ev, planned, a, bySource[node])
		}
	})
	byDestination := each.Index(errands, func(e *errand) *evidence.Node { return e.Destination.Node })
	r.onNodes(ev, pb.Stage_STAGE_SWEEP, func(node *evidence.Node, a *agent) {
		if node.GetExchanges() {
			expired := a.exchange(ctx, new(pb.ExchangeOrder)).GetStandInsExpired()
			for _, e := range byDestination[node] {
				e.standInExpired = expired && e.StoodIn()
			}
		}
	})
	return errands
}

func (a *agent) exchange(ctx context.Context, order *pb.ExchangeOrder) *pb.ExchangeResult {
	return a.order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_Exchange{Exchange: order}}).GetExchange()
}

// runErrands has one agent make its exchanges.
func (r *run) runErrands(ctx context.Context, ev *evidence.Evidence, planned plan.Plan, a *agent, errands []*errand) {
	type kind struct {
		source  *evidence.Endpoint
		port    port.Port
		demand  *pb.Demand
		standIn bool
	}
	groups := each.GroupBy(errands, func(e *errand) kind { return kind{e.Source, e.Port, ev.Demand(e.Path), e.StoodIn()} })
	// An exchange takes more round trips than a probe, and some work of the service.
	order := &pb.ExchangeOrder{Patience: durationpb.New(2 * r.patience)}
	for _, group := range groups {
		k := group.Key
		row := &pb.ExchangeRow{Source: k.source.Addr().String(), Port: k.port.Proto(), Speech: k.demand.GetSpeech(), StandIns: k.standIn}
		if !k.standIn {
			row.CaPem = planned.Authorities(k.demand, k.port)
		}
		for i, e := range group.Items {
			row.Destinations, row.DelayMillis = append(row.Destinations, e.Destination.Addr().AsSlice()), append(row.DelayMillis, uint32(e.delay.Milliseconds()))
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
		x.GetAcknowledged(), x.GetOutOfOrder() > 0, x.GetWorksWithSegmentsOf() > 0, x.GetSilenceTolerated())
}
