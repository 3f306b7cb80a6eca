package coordinator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/evidence"
	"github.com/probemesh/probemesh/internal/spans"
	"github.com/probemesh/probemesh/internal/topology"
)

// callerStride spreads the nodes' connections to an endpoint, whose backlog may be short.
const callerStride = time.Millisecond

// checkEndpoints must follow the release of the stand-ins: one that held an endpoint's port would
// swallow its connections.
func (r *run) checkEndpoints(ctx context.Context, names *lookups) {
	if len(names.policy.Targets) == 0 {
		return
	}
	checks := make([][]*pb.EndpointCheck, len(names.policy.Members))
	inParallel(len(checks), func(i int) {
		if a := r.agents[names.policy.Members[i].GetName()]; a != nil {
			select {
			case <-time.After(time.Duration(i) * callerStride):
			case <-ctx.Done():
			}
			checks[i] = r.callEndpoints(ctx, a, i, names)
		}
	})

	r.askHolders(ctx, names, slices.Concat(checks...))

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

// callEndpoints has one node try every address that it knows its endpoints by.
func (r *run) callEndpoints(ctx context.Context, a *agent, position int, names *lookups) (checks []*pb.EndpointCheck) {
	request := &pb.CheckEndpointsRequest{Run: r.id, Rate: r.rate()}
	for i, target := range names.policy.Targets {
		if !target.Sources[names.policy.Members[position]] {
			continue
		}
		addresses, patience := names.answers[position][target.Host].GetAddresses(), endpointPatience*r.patience
		if target.Addr.IsValid() {
			addresses = []string{target.Host}
		}
		if target.Excused {
			patience = r.patience / 2
		}
		for _, address := range addresses {
			checks = append(checks, &pb.EndpointCheck{Endpoint: uint32(i), Address: address})
			request.Orders = append(request.Orders, &pb.EndpointOrder{Address: address, Port: uint32(target.Port.Number), Speech: target.Speech,
				ServerName: target.Host, Path: target.Path, CaPem: target.GetCaPem(), Patience: durationpb.New(patience)})
		}
	}
	if len(checks) == 0 {
		return nil
	}
	response, err := a.client.CheckEndpoints(ctx, request)
	for i, check := range checks {
		if i >= len(response.GetAttempts()) {
			check.Attempt = &pb.EndpointAttempt{Skipped: whyUnanswered(ctx, err)}
		} else if check.Attempt = response.GetAttempts()[i]; check.GetAttempt().GetExchange() != nil {
			check.Attempt.Exchange.LocalAddress = ""
		}
	}
	return checks
}

// askHolders has the nodes that hold an endpoint's address say what their firewalls do to the
// connections that failed. It then drops the sources, which would keep callers from sharing an entry.
func (r *run) askHolders(ctx context.Context, names *lookups, checks []*pb.EndpointCheck) {
	failed := each.Where(checks, func(c *pb.EndpointCheck) bool { return c.GetAttempt().GetSource() != "" })
	if len(failed) == 0 {
		return
	}
	holders := map[string][]*agent{}
	for _, n := range r.report.GetNodes() {
		if a := r.agents[n.GetName()]; a != nil {
			for _, address := range topology.NewHost(n.GetHost()).Addresses {
				holders[address.Addr().String()] = append(holders[address.Addr().String()], a)
			}
		}
	}
	held := each.GroupBy(each.Where(failed, func(c *pb.EndpointCheck) bool { return len(holders[c.GetAddress()]) == 1 }),
		func(c *pb.EndpointCheck) *agent { return holders[c.GetAddress()][0] })
	inParallel(len(held), func(i int) {
		arrivals := each.Map(held[i].Items, func(c *pb.EndpointCheck) *pb.EndpointArrival {
			return &pb.EndpointArrival{Source: c.GetAttempt().GetSource(), Address: c.GetAddress(), Port: uint32(names.policy.Targets[c.GetEndpoint()].Port.Number)}
		})
		// With no answer, as from an older agent, the place of the loss stays unknown.
		response, _ := held[i].Key.client.CheckEndpoints(ctx, &pb.CheckEndpointsRequest{Run: r.id, Rate: r.rate(), Arrivals: arrivals})
		for j, check := range held[i].Items {
			if match := at(response.GetArrivals(), j); evidence.Blocks(match) {
				check.Attempt.HolderFirewall = match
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
