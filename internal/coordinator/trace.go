package coordinator

import (
	"context"
	"sync"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/evidence"
	"github.com/probemesh/probemesh/internal/trace"
)

// longestWaitInVain bounds how long a round waits to repeat probes between neighbours that do not
// answer each other. A sample of those shows as much as all would.
const longestWaitInVain = 4 * time.Second

// trace runs rounds of witnessed probes until the planner has nothing left to ask.
func (r *run) trace(ctx context.Context, ev *evidence.Evidence) {
	planner := trace.NewPlanner(ev, r.syns, r.patience)
	for round, more := planner.Next(time.Now()); more; round, more = planner.Next(time.Now()) {
		r.playInWaves(ctx, ev, round, func(part trace.Round, results map[*evidence.Node]*pb.CollectResult) {
			traces := part.Join(results)
			ev.AddTraces(traces)
			r.report.Traces = append(r.report.Traces, traces...)
		})
	}
}

// playInWaves plays a round in as many parts as the rate of ARP needs, and hands each to take.
func (r *run) playInWaves(ctx context.Context, ev *evidence.Evidence, round trace.Round, take func(trace.Round, map[*evidence.Node]*pb.CollectResult)) {
	var played []trace.Order
	for begun := time.Now(); !round.Empty(); {
		wave := r.neighbors.NewWave(time.Now())
		part, rest := round.Split(wave)
		switch {
		case ctx.Err() != nil: // Nothing can be sent, and playing it says so of each node.
			take(round, r.play(ctx, ev, round))
			return
		case !part.Empty():
			take(part, r.play(ctx, ev, part))
			wave.End(time.Now())
			if !rest.Empty() {
				played = append(played, part.Orders...)
			}
		case !rest.Empty():
			r.holdForARP(ctx, pb.Stage_STAGE_TRACE)
		}
		if round = rest; time.Since(begun) > longestWaitInVain {
			round = round.WithFewUnanswered(r.neighbors, played)
		}
	}
}

// play has three steps, and every node finishes each before the next begins: a witness must not
// stop looking while a packet may still be on its way.
func (r *run) play(ctx context.Context, ev *evidence.Evidence, round trace.Round) map[*evidence.Node]*pb.CollectResult {
	assignments, begun := round.Assign(), time.Now()
	step := func(do func(*evidence.Node, *agent, *trace.Assignment)) {
		r.onNodes(ev, pb.Stage_STAGE_TRACE, func(node *evidence.Node, a *agent) {
			if assignment := assignments[node]; assignment != nil {
				do(node, a, assignment)
			}
		})
	}

	step(func(_ *evidence.Node, a *agent, assignment *trace.Assignment) {
		if assignment.Order != nil {
			a.order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_Trace{Trace: assignment.Order}})
		}
	})
	left := max(r.remaining(round.Patience, begun), round.Gap)
	step(func(_ *evidence.Node, a *agent, assignment *trace.Assignment) {
		a.await(ctx, assignment.Datagrams, left)
	})

	var mu sync.Mutex
	results := map[*evidence.Node]*pb.CollectResult{}
	step(func(node *evidence.Node, a *agent, _ *trace.Assignment) {
		response := a.order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_Collect{Collect: new(pb.CollectOrder)}})
		result := response.GetCollect()
		if result == nil {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		results[node] = result
		r.keep(node, result)
		r.neighbors.Learn(node, response.GetNeighbors())
	})
	return results
}

// keep enters in the report what a node has told beside its probes.
func (r *run) keep(node *evidence.Node, result *pb.CollectResult) {
	node.Claims, node.Beacons, node.Solicitations = result.GetClaims(), result.GetBeacons(), result.GetSolicitations()
	for _, table := range result.GetTables() {
		for _, known := range node.GetHost().GetTables() {
			if known.GetKind() == table.GetKind() {
				known.Entries = max(known.GetEntries(), table.GetEntries())
			}
		}
	}
	for _, packet := range result.GetPackets() {
		packet.Node = node.GetName()
		r.report.Packets = append(r.report.Packets, packet)
	}
}
