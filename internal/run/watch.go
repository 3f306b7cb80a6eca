package run

import (
	"context"
	"net/netip"
	"sync"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/vips"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// watch is the nodes' listening for virtual IPs and balancers. It costs nothing until it is opened.
type watch struct {
	*run
	ev     *evidence.Evidence
	policy *plan.Policy
	vips   []netip.Addr
	// listening is the TCP ports of each node's services.
	listening map[*evidence.Node][]uint32

	opened  time.Time
	streams []pb.AgentService_WatchClient // by the node's position; nil where there is none
	cancel  context.CancelFunc
	serials uint32 // the last one given to a request
	// nextQuestion is when the switch ports have room again.
	nextQuestion time.Time
	// surveyed says that what the nodes saw of the segment is final.
	surveyed bool
	// shifted is the virtual IPs that have changed hands since then.
	shifted map[string]bool
	mu      sync.Mutex // for shifted
}

func (w *watch) isOpen() bool { return !w.opened.IsZero() }

func (w *watch) hearsSegment() bool { return len(w.vips)+w.policy.Routers().Len() > 0 }

func (w *watch) open(ctx context.Context) {
	if w.isOpen() {
		return
	}
	ctx, w.cancel = context.WithCancel(ctx)
	order := &pb.WatchOrder{Run: w.id, Vips: each.Map(w.vips, netip.Addr.String), Segment: w.hearsSegment()}
	if len(w.policy.Targets) > 0 {
		order.Ports = vips.WatchedPorts(w.policy)
	}
	w.streams = make([]pb.AgentService_WatchClient, len(w.ev.Nodes))
	inParallel(len(w.ev.Nodes), func(i int) {
		n := w.ev.Nodes[i]
		a := w.agents[n.GetName()]
		if a == nil {
			return
		}
		stream, err := a.client.Watch(ctx)
		if err != nil {
			n.Sightings = &pb.Sightings{Deaf: whyUnanswered(ctx, err)}
			return
		}
		w.streams[i] = stream
		w.tell(ctx, i, &pb.WatchRequest{Order: order})
	})
	w.opened = time.Now()
}

// look brings every node's sightings up to date.
func (w *watch) look(ctx context.Context) {
	inParallel(len(w.streams), func(i int) { w.tell(ctx, i, new(pb.WatchRequest)) })
}

// tell sends one node a request, and keeps its answer. A node that drops out has seen nothing, since
// what it held earlier cannot be put beside what the others hold now.
func (w *watch) tell(ctx context.Context, position int, request *pb.WatchRequest) {
	n, stream := w.ev.Nodes[position], w.streams[position]
	if stream == nil {
		return
	}
	_ = stream.Send(request) // Recv has the error.
	response, err := stream.Recv()
	seen := response.GetSightings()
	if seen == nil {
		seen, w.streams[position] = &pb.Sightings{Deaf: whyUnanswered(ctx, err)}, nil
	}
	seen.Listening = w.listening[n]
	if earlier := n.GetSightings(); w.surveyed && earlier != nil {
		w.noteShifts(earlier, seen)
		seen.Millis, seen.Vips, seen.Advertisers, seen.Members = earlier.GetMillis(), earlier.GetVips(), earlier.GetAdvertisers(), earlier.GetMembers()
	}
	n.Sightings = seen
}

func (w *watch) noteShifts(earlier, now *pb.Sightings) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, view := range now.GetVips() {
		if view.GetHolding() != at(earlier.GetVips(), i).GetHolding() {
			w.shifted[view.GetAddress()] = true
		}
	}
}

// close ends the listening, and keeps of the hosts' own traffic only what bears on the run.
func (w *watch) close() {
	if !w.isOpen() {
		return
	}
	w.cancel()
	vips.Prune(w.ev, w.policy)
}
