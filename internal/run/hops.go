package run

import (
	"context"
	"maps"
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/check/hops"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// traceHops follows lost flows from router to router. It comes when all else is known of the paths,
// and gives way to the timeout, so that it can change no verdict.
func (r *run) traceHops(ctx context.Context, ev *evidence.Evidence) {
	if !hops.MayBeNeeded(ev) {
		return
	}
	c, err := diagnose.ExamineThrough(ev, hops.LastRank)
	if err != nil { // The conclusion will report it.
		return
	}
	tracer := hops.NewTracer(c, r.patience, time.Now())
	for step, more := tracer.Next(time.Now()); more && r.canWait(ctx, step.End()); step, more = tracer.Next(time.Now()) {
		r.progress(&pb.Progress{Stage: pb.Stage_STAGE_TRACE})
		select {
		case <-time.After(time.Until(step.Start)):
			tracer.Record(step, r.playHops(step), time.Now())
		case <-ctx.Done():
		}
	}
	r.recorder.AddRoutes(tracer.Routes())
}

// playHops has the receivers forget what they have seen, the senders send, and then all of them count.
func (r *run) playHops(step hops.Step) map[*evidence.Node]*pb.CountHopsResult {
	tasks := step.Assign()
	nodes := slices.Collect(maps.Keys(tasks))
	count := func(i int, order *pb.CountHopsOrder) *pb.CountHopsResult {
		return r.agents[nodes[i].GetName()].request(&pb.SessionRequest{Order: &pb.SessionRequest_CountHops{CountHops: order}}).GetCountHops()
	}
	inParallel(len(nodes), func(i int) {
		if len(tasks[nodes[i]].Count.GetFlows()) > 0 {
			count(i, new(pb.CountHopsOrder))
		}
	})
	inParallel(len(nodes), func(i int) {
		if order := tasks[nodes[i]].Send; len(order.GetProbes()) > 0 {
			r.agents[nodes[i].GetName()].request(&pb.SessionRequest{Order: &pb.SessionRequest_Hops{Hops: order}})
		}
	})
	time.Sleep(step.Flight)
	counted := make([]*pb.CountHopsResult, len(nodes))
	inParallel(len(nodes), func(i int) { counted[i] = count(i, tasks[nodes[i]].Count) })

	results := map[*evidence.Node]*pb.CountHopsResult{}
	for i, node := range nodes {
		results[node] = counted[i]
	}
	return results
}

// request is order for what the run can do without. If it fails, the node's paths stand as they were.
func (a *agent) request(order *pb.SessionRequest) *pb.SessionResponse {
	if a.session == nil || a.node.GetInterruption() != "" || a.session.Send(order) != nil {
		return nil
	}
	response, _ := a.session.Recv() // It is nil after an error.
	return response
}
