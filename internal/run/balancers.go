package run

import (
	"context"
	"net/netip"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/vips"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/run/budget"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// newWatch opens the watch if the run has a virtual IP, VRRP, or an endpoint that may be a balancer.
func (r *run) newWatch(ctx context.Context, policy *plan.Policy, calls []*endpointCall) *watch {
	ev := r.recorder.Evidence
	w := &watch{run: r, ev: ev, policy: policy, shifted: map[string]bool{}}
	w.vips = vips.Addresses(ev, policy, each.Distinct(calls, (*endpointCall).address))
	fronts := w.fronts(calls)
	if len(fronts) > 0 {
		w.findListeners(ctx)
	}
	mayBalance := func(front []*endpointCall) bool {
		c := front[0]
		listeners := each.Count(ev.Nodes, func(n *evidence.Node) bool { return slices.Contains(w.listening[n], c.order.GetPort()) })
		return vips.MayBalance(policy, c.target, c.address(), listeners)
	}
	if w.hearsSegment() || slices.ContainsFunc(fronts, mayBalance) {
		w.open(ctx)
		for _, c := range slices.Concat(fronts...) {
			w.label(c.order)
		}
	}
	return w
}

// fronts returns the calls to each address of an endpoint that could have backends: one that is no node's own.
func (w *watch) fronts(calls []*endpointCall) (fronts [][]*endpointCall) {
	type front struct {
		endpoint uint32
		address  netip.Addr
	}
	shared := each.Where(calls, func(c *endpointCall) bool {
		return !c.target.Excused && c.budget.Service.Node == "" && c.budget.Restraint == budget.Restraint{}
	})
	for _, same := range each.GroupBy(shared, func(c *endpointCall) front { return front{c.check.GetEndpoint(), c.address()} }) {
		owned := slices.ContainsFunc(w.ev.Nodes, func(n *evidence.Node) bool { return n.Host.LinkOf(same.Key.address) != nil })
		if same.Key.address.IsValid() && (!owned || slices.Contains(w.vips, same.Key.address)) {
			fronts = append(fronts, same.Items)
		}
	}
	return fronts
}

func (w *watch) findListeners(ctx context.Context) {
	ports := make([][]uint32, len(w.ev.Nodes))
	inParallel(len(ports), func(i int) {
		if a := w.agents[w.ev.Nodes[i].GetName()]; a != nil {
			response, _ := a.client.InspectPorts(ctx, new(pb.InspectPortsRequest)) // One that does not answer is taken for no backend.
			ports[i] = each.Map(each.Where(port.FromProtos(response.GetListening()), port.Port.IsTCP), func(p port.Port) uint32 { return uint32(p.Number) })
		}
	})
	w.listening = map[*evidence.Node][]uint32{}
	for i, n := range w.ev.Nodes {
		w.listening[n] = slices.Sorted(slices.Values(ports[i]))
	}
}

// label gives a request the number by which backends will know it.
func (w *watch) label(order *pb.EndpointOrder) {
	w.serials++
	order.Serial = w.serials
}

// meetBackends asks each balancer again until its backends have been met, and records what may have several.
// The requests go one at a time, so that a balancer which takes turns is seen to.
func (w *watch) meetBackends(ctx context.Context, calls []*endpointCall) {
	for _, front := range w.fronts(calls) {
		record := &pb.BalancerRecord{Endpoint: front[0].check.GetEndpoint(), Address: front[0].check.GetAddress()}
		for _, c := range front {
			recovered := !vips.Served(c.target, c.first) && vips.Served(c.target, c.check.GetAttempt())
			vips.AddRequest(record, w.ev.Nodes[c.position], &pb.BalancedRequest{Caller: uint32(c.position), Serial: c.order.GetSerial(), Recovered: recovered}, c.first)
		}
		first := len(record.GetRequests())
		w.look(ctx)
		w.repeat(ctx, front, record)
		if !w.isOpen() {
			continue
		}
		if vips.AwaitsHealthCheck(w.ev, w.policy, record) {
			w.hold(ctx, pb.Stage_STAGE_TRACE, pb.Hold_HOLD_UNSPECIFIED, w.opened.Add(vips.HealthCheck))
			w.look(ctx)
		}
		if w.shifted[record.GetAddress()] { // What failed then says nothing of the backends.
			record.Requests = record.GetRequests()[:first]
		}
		w.askBackends(ctx, record)
		w.report.Balancers = append(w.report.Balancers, record)
	}
}

func (w *watch) repeat(ctx context.Context, front []*endpointCall, record *pb.BalancerRecord) {
	byCaller := each.Index(front, func(c *endpointCall) *evidence.Node { return w.ev.Nodes[c.position] })
	for {
		callers := vips.Repeats(w.ev, w.policy, record, w.dispatcher.room(front[0].budget.Service))
		if len(callers) == 0 || ctx.Err() != nil {
			return
		}
		w.open(ctx)
		made := len(record.GetRequests())
		for _, n := range callers {
			c := byCaller[n][0]
			if vips.CameBack(n, c.check.GetAttempt()) {
				continue
			}
			attempt, serial := w.callAgain(ctx, c)
			vips.AddRequest(record, n, &pb.BalancedRequest{Caller: uint32(c.position), Serial: serial, Extra: true}, attempt)
			if vips.CameBack(n, attempt) {
				c.check.Attempt = attempt
			}
			if attempt.GetExchange() == nil || vips.HasWaitedEnough(record) {
				break
			}
		}
		w.look(ctx)
		if len(record.GetRequests()) == made {
			return
		}
	}
}

// callAgain returns no attempt if the budget allows none.
func (w *watch) callAgain(ctx context.Context, c *endpointCall) (attempt *pb.EndpointAttempt, serial uint32) {
	extra := &endpointCall{
		budget: budget.Errand{Service: c.budget.Service, Caller: c.budget.Caller, Request: c.budget.Request, Extra: true},
		order:  proto.CloneOf(c.order), check: &pb.EndpointCheck{Attempt: new(pb.EndpointAttempt)},
	}
	extra.order.FollowUp = nil
	w.label(extra.order)
	w.dispatcher.add(&extra.budget)
	w.makeCalls(ctx, c.budget.Caller, []*endpointCall{extra}, 0)
	return extra.first, extra.order.GetSerial()
}

// askBackends has the nodes that got no request say what their firewalls do to the balancer.
func (w *watch) askBackends(ctx context.Context, record *pb.BalancerRecord) {
	arrivals := vips.Arrivals(w.ev, w.policy, record)
	rules := make([]*pb.FirewallMatch, len(arrivals))
	inParallel(len(arrivals), func(i int) {
		request := &pb.CheckEndpointsRequest{Run: w.id, Rate: w.rate(), Arrivals: []*pb.EndpointArrival{arrivals[i].EndpointArrival}}
		response, _ := w.agents[arrivals[i].Node.GetName()].client.CheckEndpoints(ctx, request) // With no answer, no rule is named.
		rules[i] = at(response.GetArrivals(), 0)
	})
	for i, arrival := range arrivals {
		if evidence.Blocks(rules[i]) {
			record.Blocks = append(record.Blocks, &pb.BackendBlock{Node: uint32(slices.Index(w.ev.Nodes, arrival.Node)), Source: arrival.GetSource(), Rule: rules[i]})
		}
	}
}
