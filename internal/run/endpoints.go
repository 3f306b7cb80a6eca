package run

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/run/budget"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// callerStride spreads the nodes' connections to an endpoint, whose backlog may be short.
const callerStride = time.Millisecond

// endpointCall is one node's exchange with one address of an endpoint.
type endpointCall struct {
	budget budget.Errand
	order  *pb.EndpointOrder
	check  *pb.EndpointCheck

	target   *plan.Target
	position int // the caller's
	// first is the attempt before any follow-up, which a balancer may hand to another backend.
	first *pb.EndpointAttempt
}

func (c *endpointCall) address() netip.Addr { return c.budget.Service.Address.Addr() }

func (c *endpointCall) entry() *budget.Errand { return &c.budget }

// checkEndpoints must follow the release of the stand-ins: one that held an endpoint's port would
// swallow its connections.
func (r *run) checkEndpoints(ctx context.Context, names *lookups) {
	if len(names.policy.Targets)+len(names.policy.VIPs())+names.policy.Routers().Len() == 0 {
		return
	}
	holders := r.holders()
	calls := make([][]*endpointCall, len(names.policy.Members))
	for target := range names.policy.Targets {
		for position := range calls {
			calls[position] = append(calls[position], r.planCalls(names, holders, target, position)...)
		}
	}
	watch := r.newWatch(ctx, names.policy, slices.Concat(calls...))
	defer watch.close()
	r.callAll(ctx, names.policy, calls)
	watch.survey(ctx)
	watch.recall(ctx, calls)
	watch.tryHolders(ctx, calls)
	watch.meetBackends(ctx, slices.Concat(calls...))

	checks := each.Map(calls, func(own []*endpointCall) []*pb.EndpointCheck {
		return each.Map(own, func(c *endpointCall) *pb.EndpointCheck { return c.check })
	})
	r.askHolders(ctx, names, holders, slices.Concat(checks...))

	groups := map[string]*pb.EndpointCheck{}
	for position, own := range checks {
		for _, check := range own {
			key := fmt.Sprint(check.GetEndpoint(), " ", check.GetAddress(), " ", fingerprint(withoutMeasurements(check.GetAttempt())))
			group := cmp.Or(groups[key], check)
			if groups[key] == nil {
				groups[key], r.report.EndpointChecks = check, append(r.report.EndpointChecks, check)
			}
			if check.GetAttempt().GetExchange().GetReplyMicros() > group.GetAttempt().GetExchange().GetReplyMicros() {
				group.Attempt = check.GetAttempt()
			}
			(*spans.Set)(&group.Nodes).Add(uint32(position))
		}
	}
	slices.SortStableFunc(r.report.EndpointChecks, func(a, b *pb.EndpointCheck) int { return cmp.Compare(a.GetEndpoint(), b.GetEndpoint()) })
}

// callAll has each node make its calls.
func (r *run) callAll(ctx context.Context, policy *plan.Policy, calls [][]*endpointCall) {
	byEndpoint := func(a, b *endpointCall) int { return cmp.Compare(a.check.GetEndpoint(), b.check.GetEndpoint()) }
	for _, c := range slices.SortedStableFunc(slices.Values(slices.Concat(calls...)), byEndpoint) {
		r.dispatcher.add(&c.budget)
	}
	waits := r.waitsToIntroduce(ctx, policy, calls)
	inParallel(len(calls), func(i int) {
		r.makeCalls(ctx, policy.Members[i].GetName(), calls[i], waits[i]+time.Duration(i)*callerStride)
	})
}

// holders returns the agents whose hosts have each address.
func (r *run) holders() map[string][]*agent {
	holders := map[string][]*agent{}
	for _, n := range r.report.GetNodes() {
		if a := r.agents[n.GetName()]; a != nil {
			for _, address := range topology.NewHost(n.GetHost()).Addresses {
				holders[address.Addr().String()] = append(holders[address.Addr().String()], a)
			}
		}
	}
	return holders
}

// planCalls has a call for every address that one node knows one endpoint by.
func (r *run) planCalls(names *lookups, holders map[string][]*agent, endpoint, position int) (calls []*endpointCall) {
	target, member := &names.policy.Targets[endpoint], names.policy.Members[position]
	a := r.agents[member.GetName()]
	if a == nil || !target.Sources.Has(member) {
		return nil
	}
	addresses, patience := names.answers[position][target.Host].GetAddresses(), endpointPatience*r.patience
	if target.Addr.IsValid() {
		addresses = []string{target.Host}
	}
	if target.Excused {
		patience = r.patience / 2
	}
	for _, address := range addresses {
		addr, _ := netip.ParseAddr(address) // The agent refuses one that does not parse.
		service := budget.Service{Address: netip.AddrPortFrom(addr, target.Port.Number)}
		// A proxy that every node runs for itself says nothing of the others'.
		if addr.IsLoopback() || len(holders[address]) > 1 && slices.Contains(holders[address], a) {
			service.Node = member.GetName()
		}
		calls = append(calls, &endpointCall{
			target: target, position: position,
			budget: budget.Errand{Service: service, Caller: member.GetName(), Request: target.Host + target.Path, Restraint: restraintOn(target.Port, holders[address])},
			check:  &pb.EndpointCheck{Endpoint: uint32(endpoint), Address: address, Attempt: new(pb.EndpointAttempt)},
			order: &pb.EndpointOrder{Address: address, Port: uint32(target.Port.Number), Speech: target.Speech,
				ServerName: target.Host, Path: target.Path, CaPem: target.GetCaPem(), Patience: durationpb.New(patience)},
		})
	}
	return calls
}

// makeCalls has one node make its calls, from a delay on.
func (r *run) makeCalls(ctx context.Context, caller string, calls []*endpointCall, delay time.Duration) {
	a, next := r.agents[caller], time.Now().Add(delay)
	dispatch(r.dispatcher, caller, calls, func(taken []*endpointCall) []budget.Outcome {
		select {
		case <-time.After(time.Until(next)):
		case <-ctx.Done():
		}
		// The agent keeps to the run's rate only within a request.
		next = time.Now().Add(time.Duration(len(taken)) * time.Second / time.Duration(r.rate()))
		return r.callEndpoints(ctx, a, taken)
	})
	for _, c := range calls {
		c.check.Attempt.Exchange = c.budget.Annotate(c.check.GetAttempt().GetExchange())
	}
}

// callEndpoints has one agent make some of its calls, in one request.
func (r *run) callEndpoints(ctx context.Context, a *agent, calls []*endpointCall) []budget.Outcome {
	request := &pb.CheckEndpointsRequest{Run: r.id, Rate: r.rate()}
	for _, c := range calls {
		c.order.Attempts = c.budget.Attempts()
		if c.budget.FollowUp() {
			c.order.FollowUp = c.check.GetAttempt().GetExchange()
		}
		request.Orders = append(request.Orders, c.order)
	}
	response, err := a.client.CheckEndpoints(ctx, request)
	outcomes := make([]budget.Outcome, len(calls))
	for i, c := range calls {
		attempt := at(response.GetAttempts(), i)
		if attempt == nil {
			attempt = &pb.EndpointAttempt{Skipped: whyUnanswered(ctx, err)}
		}
		if x := attempt.GetExchange(); x != nil {
			x.LocalAddress = ""
		}
		c.first = cmp.Or(c.first, attempt)
		c.check.Attempt, outcomes[i] = attempt, budget.OutcomeOf(attempt.GetExchange())
	}
	return outcomes
}

// askHolders has the nodes that hold an endpoint's address say what their firewalls do to the
// connections that failed. It then drops the sources, which would keep callers from sharing an entry.
func (r *run) askHolders(ctx context.Context, names *lookups, holders map[string][]*agent, checks []*pb.EndpointCheck) {
	failed := each.Where(checks, func(c *pb.EndpointCheck) bool { return c.GetAttempt().GetSource() != "" })
	if len(failed) == 0 {
		return
	}
	arrivalOf := func(c *pb.EndpointCheck) *pb.EndpointArrival {
		arrival := &pb.EndpointArrival{Source: c.GetAttempt().GetSource(), Address: c.GetAddress(), Port: uint32(names.policy.Targets[c.GetEndpoint()].Port.Number)}
		if redirected, err := netip.ParseAddrPort(c.GetAttempt().GetStraySource().GetDestination()); err == nil {
			arrival.Address, arrival.Port = redirected.Addr().String(), uint32(redirected.Port())
		}
		return arrival
	}
	held := each.GroupBy(each.Where(failed, func(c *pb.EndpointCheck) bool { return len(holders[arrivalOf(c).GetAddress()]) == 1 }),
		func(c *pb.EndpointCheck) *agent { return holders[arrivalOf(c).GetAddress()][0] })
	inParallel(len(held), func(i int) {
		arrivals := each.Map(held[i].Items, arrivalOf)
		// With no answer, the place of the loss stays unknown.
		response, _ := held[i].Key.client.CheckEndpoints(ctx, &pb.CheckEndpointsRequest{Run: r.id, Rate: r.rate(), Arrivals: arrivals})
		for j, check := range held[i].Items {
			if match := at(response.GetArrivals(), j); evidence.Blocks(match) {
				check.Attempt.HolderFirewall = match
			}
			if stray := check.GetAttempt().GetStraySource(); stray != nil {
				stray.WayBack = at(response.GetWaysBack(), j)
			}
		}
	})
	for _, check := range failed {
		check.Attempt.Source = ""
	}
}

// withoutMeasurements leaves what two nodes that fared alike have in common.
func withoutMeasurements(attempt *pb.EndpointAttempt) *pb.EndpointAttempt {
	attempt = proto.CloneOf(attempt)
	if x := attempt.GetExchange(); x != nil {
		x.ConnectMicros, x.FirstByteMicros, x.HandshakeMicros, x.ReplyMicros, x.BytesReceived = 0, 0, 0, 0, 0
	}
	return attempt
}

// restraintOn spares a port that counts connections, at an address that some agents hold.
func restraintOn(p port.Port, holders []*agent) budget.Restraint {
	counts := func(a *agent) bool { return slices.Contains(port.FromProtos(a.node.GetCountedPorts()), p) }
	if p.IsLogin() || slices.ContainsFunc(holders, counts) {
		return budget.Once(countedReason(p))
	}
	return budget.Restraint{}
}
