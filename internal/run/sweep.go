package run

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/tunnels"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// sweepBothWays sweeps some rows of the plan, and others beside them. Of a protocol without ports,
// one way of each pair waits until the other has been judged.
func (r *run) sweepBothWays(ctx context.Context, ev *evidence.Evidence, planned plan.Plan, rows []*pb.Row, others []*sweepRow, pacing *pb.Pacing) {
	isSecond := func(path evidence.Path) bool { return tunnels.IsSecondWay(ev, path) }
	isFirst := func(path evidence.Path) bool { return !isSecond(path) }
	r.sweep(ctx, ev, planned, append(pad(ev, newSweepRows(ev, rows, isFirst, r.recorder.AddDoubts)), others...), pacing)

	withBare := each.Where(rows, func(row *pb.Row) bool { return slices.ContainsFunc(port.FromProtos(row.GetPorts()), port.Port.IsBare) })
	if len(withBare) == 0 {
		return
	}
	r.playAndRecord(ctx, ev, tunnels.FirstContacts(ev, r.patience))
	r.prepare(ctx, ev, planned) // A session takes no sweep after its tally.
	r.sweep(ctx, ev, planned, newSweepRows(ev, withBare, isSecond, r.recorder.AddDoubts), pacing)
}

// sweep tries each path of some rows once, and tells each row of its doubts.
func (r *run) sweep(ctx context.Context, ev *evidence.Evidence, planned plan.Plan, rows []*sweepRow, pacing *pb.Pacing) {
	// What is slower than this gets the whole of the patience when it is repeated.
	ports, patience := r.preparedPorts(planned), r.patience/2
	s := &sweeper{
		run: r, ev: ev, rows: rows, patience: patience, stride: max(strideFor(ev, ports), pacing.GetStride().AsDuration()),
		awaitStart: stagger(ev, pacing, time.Now()), ramp: newRamp(ctx, r.connections()),
		silent: silences{left: map[*evidence.Endpoint]bool{}},
	}
	s.sendAll(ctx)

	datagrams := map[*evidence.Node]uint32{}
	for _, row := range rows {
		row.countDatagrams(datagrams)
	}
	tallies := newTallies(ev)
	left := r.remaining(patience, s.lastWave)
	r.onNodes(ev, pb.Stage_STAGE_TRACE, func(node *evidence.Node, a *agent) {
		a.await(ctx, datagrams[node], left)
		tallies.take(ctx, node, a)
	})

	prepared := make(map[port.Port]uint32, len(ports))
	for i, p := range ports {
		prepared[p] = uint32(i)
	}
	for _, row := range rows {
		row.judge(tallies, prepared)
		proofs, unsized := row.judgeSizes(ev, tallies)
		r.recorder.AddSizes(proofs)
		r.unsized = append(r.unsized, unsized...)
	}
}

// strideFor returns the time from one destination to the next. Each source starts at another, so
// that is also the time between the handshakes that one address gets from the whole mesh. A real
// service may have a backlog of ten, and gets them as slowly as a quick run allows.
func strideFor(ev *evidence.Evidence, ports []port.Port) time.Duration {
	const shortest, spread = time.Millisecond, 120 * time.Millisecond
	served := slices.ContainsFunc(ev.Nodes, func(n *evidence.Node) bool {
		return slices.ContainsFunc(ports, func(p port.Port) bool { return p.IsTCP() && n.HasService(p) })
	})
	if !served {
		return shortest
	}
	return max(spread/time.Duration(len(ev.Nodes)), shortest)
}

// remaining is how much longer to wait for datagrams. The last may have left only just now,
// and from an agent that is slowed it has.
func (r *run) remaining(patience time.Duration, begun time.Time) time.Duration {
	for _, a := range r.agents {
		if a.slowed() || r.report.GetPacing().GetTable() != nil {
			return patience
		}
	}
	return max(patience-time.Since(begun), patience/4)
}

func (a *agent) await(ctx context.Context, datagrams uint32, patience time.Duration) {
	if datagrams > 0 {
		order := &pb.AwaitOrder{Datagrams: datagrams, Patience: durationpb.New(patience)}
		a.order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_Await{Await: order}})
	}
}
