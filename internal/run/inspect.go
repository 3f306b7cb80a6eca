package run

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

const (
	mostClockSamples = 5
	// clockPrecision is how many times finer than the limit a sample must be for no other to be taken.
	clockPrecision = 20
	// ownersWait bounds the search for listening processes, which only adds to findings that stand without it.
	ownersWait = 2 * time.Second
)

// inspectHosts reads each node's clock and proxy settings.
func (r *run) inspectHosts(ctx context.Context, ev *evidence.Evidence) {
	epoch, precision := time.Now(), ev.Limits().ClockSkew/clockPrecision
	r.onNodes(ev, pb.Stage_STAGE_DESCRIBE, func(node *evidence.Node, a *agent) {
		if node.GetInterruption() != "" {
			return
		}
		node.Clock = a.readClock(ctx, epoch, precision)
		response, err := a.client.ReadProxies(ctx, new(pb.ReadProxiesRequest))
		if node.Proxies = response.GetProxies(); err != nil {
			node.Proxies = &pb.Proxies{Unread: []string{a.whyNot(ctx, err)}}
		}
	})
}

// readClock keeps the sample with the shortest round trip. The agent read its clock at some moment
// within that, however the delay was shared between the two ways. Times are counted from epoch on
// the monotonic clock, so a step of the coordinator's own changes nothing.
func (a *agent) readClock(ctx context.Context, epoch time.Time, precision time.Duration) *pb.Clock {
	var best *pb.Clock
	for range mostClockSamples {
		asked := time.Since(epoch)
		response, err := a.client.ReadClock(ctx, new(pb.ReadClockRequest))
		if err != nil {
			return cmp.Or(best, &pb.Clock{Unread: a.whyNot(ctx, err)})
		}
		uncertainty := (time.Since(epoch) - asked) / 2
		if best == nil || uncertainty < best.GetUncertainty().AsDuration() {
			offset := time.Unix(0, response.GetUnixNanos()).Sub(epoch.Add(asked + uncertainty))
			best = &pb.Clock{Offset: durationpb.New(offset), Uncertainty: durationpb.New(uncertainty), Sync: response.GetSync()}
		}
		if uncertainty <= precision {
			break
		}
	}
	return best
}

// whyNot says why a question about a host got no answer.
func (a *agent) whyNot(ctx context.Context, err error) string {
	if timedOut(ctx) != "" {
		return "the agent did not answer in time"
	}
	return words.Clean(a.conn.Cause(err).Error())
}

// conclude diagnoses the run. Looking for a port's process is costly, so that is done only once
// the findings show that one is to be named.
func (r *run) conclude(ctx context.Context) error {
	r.recorder, r.neighbors = evidence.Recorder{}, nil // The conclusion indexes the report afresh, as explain does.
	if err := diagnose.Conclude(r.report); err != nil {
		return err
	}
	nodes := each.Where(r.report.GetNodes(), func(n *pb.Node) bool { return len(diagnose.OwnersWanted(r.report, n)) > 0 })
	if len(nodes) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, ownersWait)
	defer cancel()
	inParallel(len(nodes), func(i int) {
		r.agents[nodes[i].GetName()].findOwners(ctx, diagnose.OwnersWanted(r.report, nodes[i]))
	})
	diagnose.NameOwners(r.report)
	return nil
}

func (a *agent) findOwners(ctx context.Context, states []*pb.PortState) {
	response, err := a.client.FindOwners(ctx, &pb.FindOwnersRequest{Ports: each.Map(states, (*pb.PortState).GetPort)})
	for i, state := range states {
		if state.Owners = at(response.GetOwners(), i); err != nil {
			state.Owners = &pb.PortOwners{Unknown: a.whyNot(ctx, err)}
		}
	}
}
