package service

import (
	"context"
	"math"
	"net/netip"
	"time"

	"github.com/probemesh/probemesh/agent/internal/probe"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// hopProbe is a probe with the flow that it must keep to. Sending moves it to another if its port is in use.
type hopProbe struct {
	*probe.Probe
	wanted wire.Flow
}

func (t *tracer) sendHops(ctx context.Context, order *pb.HopOrder) error {
	if len(t.hopProbes)+len(order.GetProbes()) > mostTracedProbes {
		return invalid("more than %d hop probes in one step", mostTracedProbes)
	}
	var allowed []*probe.Probe
	for _, ordered := range order.GetProbes() {
		flow, err := t.parseHopFlow(ordered.GetFlow())
		if err != nil {
			return err
		}
		p := &probe.Probe{
			Flow: flow, AsAnswer: ordered.GetFlow().GetAnswer(), Empty: ordered.GetEmpty() && flow.Port.IsUDP(),
			Size: int(min(ordered.GetSize(), largestPacket)), Delay: bounded(ordered.GetDelay()),
			Steering: wire.Steering{TTL: uint8(min(ordered.GetTtl(), math.MaxUint8)), FlowLabel: ordered.GetFlowLabel()},
		}
		if p.AsAnswer {
			p.Flow = flow.Reverse()
		}
		t.hopProbes = append(t.hopProbes, hopProbe{p, p.Flow})
		// The guard is asked about the port under test, which an answer comes from.
		if t.witness != nil && t.agent.Policy.Allows(p.Flow.Destination, flow.Port) {
			p.VRF = t.vrfs[p.Flow.Source.Addr()]
			allowed = append(allowed, p)
		}
	}
	t.log.Info("hops", "probes", len(allowed), "refused", len(order.GetProbes())-len(allowed))
	if len(allowed) == 0 {
		return nil
	}
	sender := t.sender(bounded(order.GetPatience()), bounded(order.GetGap()))
	probe.Crafter{Sender: sender, Injector: t.injector, Expect: t.witness.Expect}.Send(ctx, allowed)
	select {
	case <-time.After(sender.Gap):
	case <-ctx.Done():
	}
	return nil
}

func (t *tracer) countHops(order *pb.CountHopsOrder) (*pb.CountHopsResult, error) {
	probes, result := t.hopProbes, new(pb.CountHopsResult)
	t.hopProbes = nil
	if t.witness == nil {
		return result, nil
	}
	round := t.witness.EndRound()
	if !round.Complete {
		return result, nil
	}
	for _, p := range probes {
		seen := round.Sent(p.Flow, p.Tag).Testimony
		left := p.Outcome == pb.Outcome_OUTCOME_SENT && (p.AsAnswer || seen.GetRequest() != nil)
		result.Replies = append(result.Replies, &pb.HopReply{Sent: left && p.Flow == p.wanted, Kind: seen.GetAnswerKind(), Router: seen.GetErrorFrom()})
	}
	for _, counted := range order.GetFlows() {
		flow, err := t.parseHopFlow(counted)
		if err != nil {
			return nil, err
		}
		result.Arrivals = append(result.Arrivals, round.Arrivals(flow, counted.GetAnswer()))
	}
	return result, nil
}

// parseHopFlow returns the flow as its client opens it.
func (t *tracer) parseHopFlow(message *pb.HopFlow) (wire.Flow, error) {
	addrs, err := parseAddrs([]string{message.GetClient(), message.GetServer()})
	if err != nil {
		return wire.Flow{}, err
	}
	flow := wire.Flow{Source: netip.AddrPortFrom(addrs[0], uint16(message.GetClientPort())), Destination: addrs[1], Port: port.FromProto(message.GetPort())}
	if err := sameFamily(addrs[0], addrs[1]); err != nil {
		return flow, err
	}
	if err := t.checkPrepared(flow.Port); err != nil {
		return flow, err
	}
	if message.GetAnswer() && flow.Port.IsOneWay() {
		return flow, invalid("%v has no answers", flow.Port)
	}
	return flow, nil
}
