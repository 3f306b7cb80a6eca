package run

import (
	"cmp"
	"context"
	"sync"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/loss"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/run/round"
)

// longestWaitInVain bounds how long a round waits to repeat probes between neighbours that do not
// answer each other. A sample of those shows as much as all would.
const longestWaitInVain = 4 * time.Second

// trace runs rounds of witnessed probes until no check has anything left to ask.
func (r *run) trace(ctx context.Context, ev *evidence.Evidence) {
	planner := check.NewPlanner(ev, diagnose.Checks, r.syns, r.patience)
	planner.Unsized = r.unsized
	planner.Diagnose = func() []*finding.Finding {
		c, err := diagnose.ExamineThrough(ev, loss.LastRank)
		if err != nil { // The conclusion will report it.
			return nil
		}
		return c.Entries()
	}
	for next, more := planner.Next(time.Now()); more; next, more = planner.Next(time.Now()) {
		r.watchDrops(ctx, ev)
		r.playAndRecord(ctx, ev, next)
	}
}

func (r *run) playAndRecord(ctx context.Context, ev *evidence.Evidence, whole check.Round) {
	for portion := range round.Portions(whole) {
		r.playInWaves(ctx, ev, portion, func(part round.Part, results map[*evidence.Node]*pb.CollectResult) {
			traces, sizes := part.Join(results)
			r.recorder.AddTraces(traces)
			r.recorder.AddSizes(sizes)
		})
	}
}

// playInWaves plays a round in as many parts as the rate of ARP needs, and hands each to take.
func (r *run) playInWaves(ctx context.Context, ev *evidence.Evidence, left check.Round, take func(round.Part, map[*evidence.Node]*pb.CollectResult)) {
	var played []check.Order
	for begun := time.Now(); !left.Empty(); {
		wave := r.neighbors.NewWave(time.Now())
		part, rest := round.Split(left, wave)
		switch {
		case ctx.Err() != nil: // Nothing can be sent, and playing it says so of each node.
			part.Round = left
			take(part, r.play(ctx, ev, part))
			return
		case !part.Empty():
			part = r.clearProxies(ctx, ev, part)
			take(part, r.play(ctx, ev, part))
			wave.End(time.Now())
			if !rest.Empty() {
				played = append(played, part.Orders...)
			}
		case !rest.Empty():
			r.holdForARP(ctx, pb.Stage_STAGE_TRACE)
		}
		if left = rest; time.Since(begun) > longestWaitInVain {
			left = round.WithFewUnanswered(left, r.neighbors, played)
		}
	}
}

// play has three steps, and every node finishes each before the next begins: a witness must not
// stop looking while a packet may still be on its way.
func (r *run) play(ctx context.Context, ev *evidence.Evidence, part round.Part) map[*evidence.Node]*pb.CollectResult {
	assignments, suspects, begun := part.Assign(), part.ToSuspects(ev), time.Now()
	step := func(do func(*evidence.Node, *agent, *round.Assignment)) {
		r.onNodes(ev, pb.Stage_STAGE_TRACE, func(node *evidence.Node, a *agent) {
			if assignment := assignments[node]; assignment != nil {
				do(node, a, assignment)
			}
		})
	}

	var mu sync.Mutex
	sourcePorts := map[*evidence.Node][]uint32{}
	step(func(node *evidence.Node, a *agent, assignment *round.Assignment) {
		if assignment.Order != nil {
			response := a.order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_Trace{Trace: assignment.Order}})
			assignment.Order = nil // A large round has no room for both its orders and its results.
			mu.Lock()
			sourcePorts[node] = response.GetTrace().GetSourcePorts()
			mu.Unlock()
		}
		if inbound := suspects[node]; len(inbound) > 0 {
			r.spareWaits(ctx, a, part, inbound, begun)
		}
	})
	left := max(r.remaining(part.Patience, begun), part.Gap)
	step(func(_ *evidence.Node, a *agent, assignment *round.Assignment) {
		a.await(ctx, assignment.Datagrams, left)
	})

	results, flows := map[*evidence.Node]*pb.CollectResult{}, part.SentFlows(sourcePorts)
	step(func(node *evidence.Node, a *agent, _ *round.Assignment) {
		response := a.order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_Collect{Collect: &pb.CollectOrder{Flows: flows[node]}}})
		result := response.GetCollect()
		if result == nil {
			return
		}
		round.ShareTestimonies(result)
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
	node.Broadcasts, node.LinkErrors = result.GetBroadcasts(), result.GetLinkErrors()
	if blocks := result.GetNeighborBlocks(); len(blocks) > 0 {
		node.RuleReading = cmp.Or(node.GetRuleReading(), new(pb.RuleReading))
		node.RuleReading.NeighborBlocks = append(node.RuleReading.NeighborBlocks, blocks...)
	}
	if result.GetDrops() != nil {
		node.Drops = result.GetDrops()
	}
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
