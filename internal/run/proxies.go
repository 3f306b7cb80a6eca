package run

import (
	"context"
	"sync"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/run/round"
)

// clearProxies makes it safe for a part's probes to go through SYN proxies, which complete every
// connection that they open. Each source reserves ports, and each destination then keeps exactly
// those flows from its services.
func (r *run) clearProxies(ctx context.Context, ev *evidence.Evidence, part round.Part) round.Part {
	needed := part.PortsToReserve()
	if len(needed) == 0 {
		return part
	}
	var mu sync.Mutex
	reserved, shielded := map[*evidence.Node][]uint32{}, map[*evidence.Node][]port.Port{}
	r.onNodes(ev, pb.Stage_STAGE_TRACE, func(node *evidence.Node, a *agent) {
		if needed[node] == 0 {
			return
		}
		response := a.order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_Reserve{Reserve: &pb.ReserveOrder{Ports: uint32(needed[node])}}})
		mu.Lock()
		defer mu.Unlock()
		reserved[node] = response.GetReserve().GetPorts()
	})
	part, flows := part.WithReserved(reserved)
	r.onNodes(ev, pb.Stage_STAGE_TRACE, func(node *evidence.Node, a *agent) {
		if len(flows[node]) == 0 {
			return
		}
		response := a.order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_Shield{Shield: &pb.ShieldOrder{Flows: flows[node]}}})
		mu.Lock()
		defer mu.Unlock()
		shielded[node] = port.FromProtos(response.GetShield().GetPorts())
	})
	return part.WithShielded(shielded)
}
