package run

import (
	"context"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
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
