package hops

import (
	"iter"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

const (
	// expiryStride is the time between two probes of the whole mesh that expire, since a router's
	// processor takes about a hundred a second from all senders together.
	expiryStride = 10 * time.Millisecond
	// copyStride is the time between the packets that measure a flow.
	copyStride = 2 * time.Millisecond
	// gap is how long a packet may stay unanswered before the next to its address and port is sent.
	gap = 20 * time.Millisecond
)

// Step is probes that are sent together.
type Step struct {
	// Start is when to send them, at the earliest.
	Start time.Time
	// Flight is how long to wait after the last, before the receivers count.
	Flight time.Duration

	probes   []probe
	patience time.Duration
}

// probe is one packet with a TTL, or with none the copies that measure a flow.
type probe struct {
	*flow
	ttl int
}

func (p probe) quota() quota { return quota{p.Way().From, p.ttl} }

func (p probe) packets() int {
	if p.ttl > 0 {
		return 1
	}
	return p.copies
}

// End returns when the step will be over, even if every packet is lost.
func (s Step) End() time.Time {
	packets, most := map[evidence.Channel]int{}, 0
	for _, p := range s.probes { // Those to one address and port wait for each other.
		packets[p.Channel()] += p.packets()
		most = max(most, packets[p.Channel()])
	}
	return s.Start.Add(time.Duration(len(s.probes))*expiryStride + time.Duration(most+1)*gap + s.patience + s.Flight)
}

// Task is one node's part in a step.
type Task struct {
	Send  *pb.HopOrder
	Count *pb.CountHopsOrder
}

// Assign splits the step by node.
func (s Step) Assign() map[*evidence.Node]Task {
	tasks := map[*evidence.Node]Task{}
	of := func(e *evidence.Endpoint) Task {
		if _, known := tasks[e.Node]; !known {
			tasks[e.Node] = Task{&pb.HopOrder{Patience: durationpb.New(s.patience), Gap: durationpb.New(gap)}, new(pb.CountHopsOrder)}
		}
		return tasks[e.Node]
	}
	for i, p := range s.probes {
		order, start := of(p.Way().From).Send, time.Duration(i)*expiryStride
		if p.ttl == 0 {
			count := of(p.Way().To).Count
			count.Flows, start = append(count.Flows, p.asSeenBy(p.Way().To)), 0
		}
		for n := range p.packets() {
			order.Probes = append(order.Probes, &pb.HopProbe{
				Flow: p.asSeenBy(p.Way().From), Ttl: uint32(p.ttl), Size: p.Trace.GetSize(), Empty: p.MustBeEmpty(),
				FlowLabel: p.Trace.GetFlowLabel(), Delay: durationpb.New(start + time.Duration(n)*copyStride),
			})
		}
	}
	return tasks
}

// asSeenBy returns the flow with the addresses that it has at one of its ends, which NAT may rewrite.
func (f *flow) asSeenBy(end *evidence.Endpoint) *pb.HopFlow {
	client, server := f.Source.Held(), f.Destination.Addr()
	if end == f.Destination {
		client, server = f.SeenSource(), f.Destination.Held()
	}
	return &pb.HopFlow{Client: client.String(), ClientPort: uint32(f.SourcePort), Server: server.String(), Port: f.Port.Proto(), Answer: f.Reply}
}

// outcome is what the two ends saw of a probe.
type outcome struct {
	complete bool // All its packets left, and whoever was to watch did.
	reply    *pb.HopReply
	arrivals *pb.HopArrivals
}

// outcomes pairs the probes with the nodes' results, which are in the order of Assign.
func (s Step) outcomes(results map[*evidence.Node]*pb.CountHopsResult) iter.Seq2[probe, outcome] {
	return func(yield func(probe, outcome) bool) {
		sent, counted := map[*evidence.Node]int{}, map[*evidence.Node]int{}
		for _, p := range s.probes {
			from, to, seen := p.Way().From.Node, p.Way().To.Node, outcome{complete: true}
			for range p.packets() {
				seen.reply = at(results[from].GetReplies(), sent[from])
				seen.complete = seen.complete && seen.reply.GetSent()
				sent[from]++
			}
			if p.ttl == 0 {
				seen.arrivals = at(results[to].GetArrivals(), counted[to])
				seen.complete = seen.complete && seen.arrivals != nil
				counted[to]++
			}
			if !yield(p, seen) {
				return
			}
		}
	}
}

func at[T any](items []*T, i int) *T {
	if i >= len(items) {
		return nil
	}
	return items[i]
}
