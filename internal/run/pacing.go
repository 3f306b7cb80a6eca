package run

import (
	"context"
	"fmt"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/run/pace"
)

// spareTables enters the pacing in the report. It refuses a pace that leaves less than a quarter of
// the timeout for the rest of the run.
func (r *run) spareTables(ev *evidence.Evidence) error {
	pacing := pace.For(ev, r.report.GetRows())
	sweep := pacing.GetSweep().AsDuration()
	if needed := sweep + sweep/3; pacing.GetTable() != nil && needed > r.timeout {
		names := evidence.KernelTables[pacing.GetTable().GetKind()]
		return RequestError{fmt.Errorf("the probes must be spread over %s, or they would overflow %s's %s of %d entries, and --timeout is %s; "+
			"raise %s on the nodes, give --timeout %s, or check fewer pairs with %s",
			sweep.Round(time.Second), pacing.GetNode(), names.Name, pacing.GetTable().GetLimit(), r.timeout,
			names.Sysctl, needed.Truncate(time.Minute)+2*time.Minute, r.scope.FewerPairs())}
	}
	r.report.Pacing = pacing
	return nil
}

// stagger returns a function that waits until a node may begin its sweep.
func stagger(ev *evidence.Evidence, pacing *pb.Pacing, begun time.Time) func(context.Context, *evidence.Node) {
	starts := make(map[*evidence.Node]time.Time, len(ev.Nodes))
	for position, node := range ev.Nodes {
		starts[node] = begun.Add(pace.Start(pacing, position))
	}
	return func(ctx context.Context, node *evidence.Node) {
		select {
		case <-time.After(time.Until(starts[node])):
		case <-ctx.Done():
		}
	}
}
