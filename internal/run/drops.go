package run

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/run/round"
)

// watchDrops has the ends of each path that is in doubt, or has lost a probe, ask their kernels from
// now on. A sound run asks none.
func (r *run) watchDrops(ctx context.Context, ev *evidence.Evidence) {
	troubled := map[*evidence.Node]bool{}
	for doubt := range ev.Doubts() {
		if doubt.Tried() {
			troubled[doubt.Source.Node], troubled[doubt.Destination.Node] = true, true
		}
	}
	for _, p := range ev.Probes {
		if p.FailedForCertain() && !p.Framed() { // No firewall expects a frame.
			troubled[p.Source.Node], troubled[p.Destination.Node] = true, true
		}
	}
	due := each.Where(ev.Nodes, func(n *evidence.Node) bool { return troubled[n] && n.GetWitnessing() && n.GetDrops() == nil })
	inParallel(len(due), func(i int) {
		r.agents[due[i].GetName()].order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_WatchDrops{WatchDrops: new(pb.WatchDropsOrder)}})
	})
}

// spareWaits has a node tell which of a round's probes its filters have dropped, and their sources
// stop waiting for those. The wait is most of what a firewall's fault adds to a run.
func (r *run) spareWaits(ctx context.Context, a *agent, part round.Part, inbound []check.Order, begun time.Time) {
	until := begun.Add(part.Patience)
	// With more patience, a socket sends its SYN again, and that one may get through.
	if part.Patience > DefaultProbeTimeout || time.Now().After(until) {
		return
	}
	order := &pb.AwaitDropsOrder{Probes: uint32(len(inbound)), Patience: durationpb.New(time.Until(until)), Gap: durationpb.New(part.Gap)}
	response := a.order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_AwaitDrops{AwaitDrops: order}})
	bySource := each.Index(response.GetAwaitDrops().GetDropped(), (*pb.ReceivedProbe).GetSource)
	sources := each.Distinct(inbound, func(o check.Order) *evidence.Endpoint { return o.Source })

	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	inParallel(len(sources), func(i int) {
		if dropped := bySource[sources[i].Held().String()]; len(dropped) > 0 {
			request := &pb.GiveUpRequest{Run: r.id, Dropped: dropped}
			_, _ = r.agents[sources[i].Node.GetName()].client.GiveUp(ctx, request) // Otherwise it waits.
		}
	})
}
