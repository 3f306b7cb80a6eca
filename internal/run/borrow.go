package run

import (
	"cmp"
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

// sweepAndBorrow sweeps the plan. Some pairs try the borrowable ports too, and keep those that work.
// Counted ports cannot be sent the many probes that show rare loss, size and slaves. A UDP service
// cannot be sent a full-size packet. A way that carries only answers has no path to send one on.
func (r *run) sweepAndBorrow(ctx context.Context, ev *evidence.Evidence, planned plan.Plan) {
	wanted := wantedLoans(ev)
	if len(wanted) > 0 {
		r.borrowed = borrowable
		r.prepare(ctx, ev, planned)
	}
	failed := map[evidence.Path]bool{}
	loans := newSweepRows(ev, rowsOf(wanted), everyPath, func(source *evidence.Endpoint, doubts *pb.Doubt, _ []uint16) {
		for destination := range spans.Set(doubts.GetDestinations()).All() {
			failed[evidence.Path{Source: source, Destination: ev.Endpoints[destination], Port: port.FromProto(doubts.GetPort())}] = true
		}
	})
	r.sweepBothWays(ctx, ev, planned, planned.Rows, loans, r.report.GetPacing())
	r.recorder.Borrow(rowsOf(each.Where(wanted, func(path evidence.Path) bool { return !failed[path] && !path.Counted() })))
}

func wantedLoans(ev *evidence.Evidence) (paths []evidence.Path) {
	wanting := slices.Collect(ev.AnswerWays())
	for pair, ports := range ev.Pairs() {
		if onlyCounted(pair, ports) || takesNoPadding(pair, ports) {
			wanting = append(wanting, pair)
		}
	}
	slices.SortStableFunc(wanting, func(a, b evidence.Pair) int { return cmp.Compare(a.To.Position, b.To.Position) })
	for _, pair := range wanting {
		for _, p := range borrowable {
			if path := pair.On(p); path.Witnessed() && ev.Demand(path) == nil {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// onlyCounted reports whether all of a pair's flows are counted.
func onlyCounted(pair evidence.Pair, ports []port.Port) bool {
	counted := func(p port.Port) bool { return pair.On(p).Counted() }
	takesFlows := func(p port.Port) bool { return pair.On(p).HasFlows() && !counted(p) }
	return slices.ContainsFunc(ports, counted) && !slices.ContainsFunc(ports, takesFlows)
}

// takesNoPadding reports whether a pair will carry large packets, and none of its paths may be sent one.
func takesNoPadding(pair evidence.Pair, ports []port.Port) bool {
	takesPadding := func(p port.Port) bool { return p.IsTCP() || p.MayBePadded() && !pair.On(p).MustBeEmpty() }
	return !slices.ContainsFunc(ports, takesPadding) && (slices.ContainsFunc(ports, port.Port.MayBePadded) || pair.CarriesAnswers())
}

// rowsOf packs paths that are in the order of their destinations.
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
