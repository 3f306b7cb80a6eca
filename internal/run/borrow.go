package run

import (
	"context"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
	"github.com/probemesh/probemesh/internal/transport/rpc"
)

// borrowable is what a run may probe unasked: the agents' own port, which answers even where it is
// closed, and an echo, which a host that closes every port often still admits.
var borrowable = []port.Port{port.TCP(rpc.AgentPort), port.ICMP}

// sweepAndBorrow sweeps the plan. A pair that has only counted ports cannot be sent the many probes
// that show rare loss, size and slaves, so it tries the borrowable ones too, and keeps those that work.
func (r *run) sweepAndBorrow(ctx context.Context, ev *evidence.Evidence, planned plan.Plan) {
	wanted := wantedLoans(ev)
	if len(wanted) > 0 {
		r.borrowed = borrowable
		r.prepare(ctx, ev, planned)
	}
	failed := map[evidence.Path]bool{}
	loans := newSweepRows(ev, rowsOf(wanted), everyPath, func(doubt evidence.Doubt) { failed[doubt.Path] = true })
	r.sweepBothWays(ctx, ev, planned, planned.Rows, loans, r.report.GetPacing())
	r.recorder.Borrow(rowsOf(each.Where(wanted, func(path evidence.Path) bool { return !failed[path] && !path.Counted() })))
}

func wantedLoans(ev *evidence.Evidence) (paths []evidence.Path) {
	for pair := range ev.Pairs() {
		if len(pair.To.Node.GetCountedPorts()) == 0 {
			continue
		}
		own := ev.Between(pair)
		takesFlows := func(path evidence.Path) bool { return path.Port.Number != 0 && !path.Counted() }
		if !own[0].Witnessed() || !slices.ContainsFunc(own, evidence.Path.Counted) || slices.ContainsFunc(own, takesFlows) {
			continue
		}
		for _, p := range borrowable {
			if path := (evidence.Path{Source: pair.From, Destination: pair.To, Port: p}); ev.Demand(path) == nil {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// rowsOf packs paths that are in the order of their pairs.
func rowsOf(paths []evidence.Path) (rows []*pb.Row) {
	type origin struct {
		source *evidence.Endpoint
		port   port.Port
	}
	for _, group := range each.GroupBy(paths, func(path evidence.Path) origin { return origin{path.Source, path.Port} }) {
		var destinations spans.Set
		for _, path := range group.Items {
			destinations.Add(path.Destination.Position)
		}
		rows = append(rows, &pb.Row{Source: group.Key.source.Position, Destinations: destinations, Ports: []*pb.Port{group.Key.port.Proto()}})
	}
	return rows
}
