package run

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// hold waits on purpose, and says why.
func (r *run) hold(ctx context.Context, stage pb.Stage, why pb.Hold, until time.Time) {
	r.progress(&pb.Progress{Stage: stage, Hold: why})
	select {
	case <-time.After(time.Until(until)):
	case <-ctx.Done():
	}
}

// canWait reports whether a wait would leave a quarter of the timeout for the rest of the run.
func (r *run) canWait(ctx context.Context, until time.Time) bool {
	deadline, _ := ctx.Deadline()
	return ctx.Err() == nil && until.Before(deadline.Add(-r.timeout/4))
}

// holdForARP waits until some switch port has room again.
func (r *run) holdForARP(ctx context.Context, stage pb.Stage) {
	began := time.Now()
	r.hold(ctx, stage, pb.Hold_HOLD_ARP_RATE, r.neighbors.NextRoom(began))
	r.addARPWait(time.Since(began))
}

func (r *run) addARPWait(waited time.Duration) {
	r.report.ArpWait = durationpb.New(r.report.GetArpWait().AsDuration() + waited)
}

// checkARPWait refuses a run that would spend more than three quarters of the time that it has left on
// meeting one host's neighbours. A nil node is the coordinator's own host.
func (r *run) checkARPWait(node *evidence.Node, wait, spent time.Duration) error {
	needed := spent + wait + wait/3
	if wait <= 0 || needed <= r.timeout {
		return nil
	}
	who := "the machine that runs the check"
	if node != nil {
		who = node.GetName()
	}
	return RequestError{fmt.Errorf("%s needs %s to find its neighbours without tripping a switch's ARP inspection, and --timeout is %s; "+
		"give --timeout %s, or raise --arp-rate if the switches allow it",
		who, wait.Round(time.Second), r.timeout, needed.Truncate(time.Minute)+2*time.Minute)}
}
