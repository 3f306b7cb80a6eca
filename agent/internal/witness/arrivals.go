package witness

import (
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Arrivals counts a flow's probes that came to this host, or else the answers to them.
func (r *Round) Arrivals(flow wire.Flow, answers bool) *pb.HopArrivals {
	events, wanted := r.received[flow], event.IsProbe
	if answers {
		events, wanted = r.sent[ownFlow(flow)], func(e event) bool { return e.Answer == pb.AnswerKind_ANSWER_KIND_ACCEPT }
	}
	// A packet may cross several devices, and the topmost sees every one.
	arrivals, byDevice := new(pb.HopArrivals), map[string]uint32{}
	for _, e := range events {
		if wanted(e) && e.device != "" {
			byDevice[e.device]++
			arrivals.Packets, arrivals.Routers = max(arrivals.GetPackets(), byDevice[e.device]), uint32(e.routers)
		}
	}
	return arrivals
}
