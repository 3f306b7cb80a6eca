package run

import (
	"context"
	"maps"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/transport/rpc"
)

// seatPods enters the probe pod of each guest that takes part.
func (r *run) seatPods(ctx context.Context, visits []*visit) {
	hosts := each.Where(visits, func(v *visit) bool { return v.VisitPod != nil && r.seated(v) })
	pods := make([]*agent, len(hosts))
	inParallel(len(hosts), func(i int) { pods[i] = meetPod(ctx, hosts[i].Guest, r.agents[hosts[i].host.GetName()].node) })
	r.pods = map[string]*agent{}
	for _, pod := range each.Where(pods, func(a *agent) bool { return a != nil }) {
		r.pods[pod.node.GetName()] = pod
	}
}

// meetPod returns nil if the pod takes no part.
func meetPod(ctx context.Context, guest Guest, node *pb.Node) *agent {
	conn, pod := guest.VisitPod(ctx)
	if node.ProbePod = pod; conn == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, rpc.ContactTimeout)
	defer cancel()
	met, err := meet(ctx, conn)
	if err == nil {
		err = met.mismatch
	}
	if err != nil {
		conn.Close()
		pod.Failure, pod.Reasons = pb.LoginFailure_LOGIN_FAILURE_NOT_RUN, []string{"The agent started, and did not describe its pod: " + words.Clean(err.Error())}
		return nil
	}
	pod.Host = met.host
	return met.newAgent(&pb.Node{Name: node.GetName(), Presence: pb.Presence_PRESENCE_REACHED, Host: met.host}, conn)
}

// everyAgent returns those of the hosts and those of the probe pods.
func (r *run) everyAgent() []*agent {
	return slices.AppendSeq(slices.Collect(maps.Values(r.agents)), maps.Values(r.pods))
}

// notePodInterruptions tells the report which probe pods dropped out.
func (r *run) notePodInterruptions() {
	for name, pod := range r.pods {
		r.agents[name].node.ProbePod.Interruption = pod.node.GetInterruption()
	}
}
