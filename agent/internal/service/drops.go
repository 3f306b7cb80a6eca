package service

import (
	"slices"

	"github.com/probemesh/probemesh/agent/internal/drops"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// dropWatch is a session's view of what its host drops. The nil one sees nothing.
type dropWatch struct {
	kernel    *drops.Watch // nil if noReasons says why
	noReasons string
	filters   []*pb.DeviceFilter
	before    drops.Counts
}

func (t *tracer) watchDrops() {
	if t.drops != nil || t.witness == nil {
		return
	}
	w := &dropWatch{filters: drops.Filters(carriers(t.host))}
	w.before = drops.Count(w.filters)
	var err error
	if w.kernel, err = t.agent.Drops.Watch(t.interest.Ports, t.witness.Dropped); err != nil {
		w.noReasons = err.Error()
	}
	t.drops = w
}

// carriers returns the devices by which the host's addresses are reached. That leaves out each pod's.
func carriers(h *topology.Host) (links []*pb.Link) {
	for _, link := range h.GetLinks() {
		addressed := slices.ContainsFunc(h.Addresses, func(a topology.Address) bool { return a.Link == link && a.Global() })
		if link.GetUp() && (addressed || h.Reach(link) == topology.Uplink) {
			stack := h.Stack(link)
			links = slices.Concat(links, stack.Links, stack.Slaves)
		}
	}
	return each.Unique(links)
}

// collect hands the witness the last drops, so it comes before the end of the round.
func (w *dropWatch) collect() *pb.DropWatch {
	if w == nil {
		return nil
	}
	if w.kernel != nil {
		w.kernel.Drain()
	}
	return &pb.DropWatch{NoReasons: w.noReasons, Filters: w.filters, Counters: drops.Count(w.filters).Since(w.before)}
}

func (w *dropWatch) close() {
	if w != nil && w.kernel != nil {
		w.kernel.Close()
	}
}
