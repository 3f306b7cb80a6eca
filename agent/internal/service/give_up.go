package service

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/probemesh/probemesh/agent/internal/probe"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
)

// awaitDrops returns nothing at once if the kernel does not tell what it drops.
func (t *tracer) awaitDrops(ctx context.Context, order *pb.AwaitDropsOrder) *pb.AwaitDropsResult {
	const lookEvery = 20 * time.Millisecond
	if t.drops == nil || t.drops.kernel == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, bounded(order.GetPatience()))
	defer cancel()
	look := func(after time.Duration) (flows []wire.Flow, known bool) {
		select {
		case <-time.After(after):
		case <-ctx.Done():
			return nil, false
		}
		t.drops.kernel.Drain()
		return t.witness.Filtered(int(order.GetProbes()), func(addr netip.Addr) bool { return t.host.LinkOf(addr) != nil })
	}
	for ctx.Err() == nil {
		if flows, known := look(lookEvery); known {
			if len(flows) > 0 { // A rule that rejects drops too, and its answer may still be queued.
				flows, _ = look(bounded(order.GetGap()))
			}
			return &pb.AwaitDropsResult{Dropped: each.Map(flows, receivedIn)}
		}
	}
	return nil
}

func receivedIn(flow wire.Flow) *pb.ReceivedProbe {
	return &pb.ReceivedProbe{
		Source: flow.Source.Addr().String(), SourcePort: uint32(flow.Source.Port()), Destination: flow.Destination.String(), Port: flow.Port.Proto(),
	}
}

// GiveUp implements pb.AgentServiceServer.
func (a *Agent) GiveUp(ctx context.Context, request *pb.GiveUpRequest) (*pb.GiveUpResponse, error) {
	lost, tracing := a.lost.Load(wire.Mark(request.GetRun()))
	if !tracing || ctx.Err() != nil { // Its round is over, and another may have begun.
		return new(pb.GiveUpResponse), nil
	}
	a.Log.Info("give up", "run", fmt.Sprintf("%016x", request.GetRun()), "flows", len(request.GetDropped()))
	for _, dropped := range request.GetDropped() {
		addrs, err := parseAddrs([]string{dropped.GetSource(), dropped.GetDestination()})
		if err != nil {
			return nil, err
		}
		source := netip.AddrPortFrom(addrs[0], uint16(dropped.GetSourcePort()))
		lost.(*probe.Lost).Add(wire.Flow{Source: source, Destination: addrs[1], Port: port.FromProto(dropped.GetPort())})
	}
	return new(pb.GiveUpResponse), nil
}
