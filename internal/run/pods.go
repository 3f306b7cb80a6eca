package run

import (
	"context"
	"net/netip"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/pods"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// checkPods probes the pod network, once the hosts' own paths are known. Without a pod range or a
// probe pod it asks and sends nothing.
func (r *run) checkPods(ctx context.Context, ev *evidence.Evidence, policy *plan.Policy) error {
	hosts := pods.Hosts(ev, policy)
	if len(hosts) == 0 {
		return nil
	}
	found, absences := r.findPods(ctx, policy, hosts)
	network := pods.Plan(ev, policy, found)
	network.Absences = absences
	if err := r.recorder.PlanPods(network); err != nil || len(network.GetRows()) == 0 {
		return err
	}

	p := r.openPods(ctx, ev)
	p.probe(ctx)
	p.readRules(ctx)
	p.close()
	r.noteGonePods(ctx, ev)
	return r.recorder.PlanPods(network)
}

// findPods leaves out the nodes whose agents can have no part, and says why.
func (r *run) findPods(ctx context.Context, policy *plan.Policy, hosts []*evidence.Node) (found []pods.Found, absences []*pb.PodAbsence) {
	ranges := pods.Ranges(r.report.GetRequest())
	responses, errs := make([]*pb.FindPodsResponse, len(hosts)), make([]error, len(hosts))
	inParallel(len(hosts), func(i int) {
		sought := each.Map(pods.ProbePodAddresses(hosts[i]), alone)
		if len(sought) == 0 && policy.Member(hosts[i].GetName()).Joined() {
			sought = ranges
		}
		responses[i], errs[i] = r.askForPods(ctx, hosts[i], sought)
	})
	for i, node := range hosts {
		absence := &pb.PodAbsence{Node: node.GetName()}
		switch {
		case status.Code(errs[i]) == codes.Unimplemented:
			absence.Reason = "the agent is of an earlier release"
		case errs[i] != nil:
			absence.Reason, absence.Failed = "the pods were not listed: "+r.agents[node.GetName()].whyNot(ctx, errs[i]), true
		case !node.Host.GetRawSockets() && len(pods.ProbePodAddresses(node)) == 0:
			absence.Reason = "the agent lacks CAP_NET_RAW"
		}
		if absence.GetReason() != "" {
			absences = append(absences, absence)
		}
		if absence.GetReason() == "" || len(pods.ProbePodAddresses(node)) > 0 {
			found = append(found, pods.Found{Node: node, Pods: responses[i].GetPods()})
		}
	}
	return found, absences
}

func alone(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

func (r *run) askForPods(ctx context.Context, node *evidence.Node, ranges []netip.Prefix) (*pb.FindPodsResponse, error) {
	return r.agents[node.GetName()].client.FindPods(ctx, &pb.FindPodsRequest{Ranges: each.Map(ranges, netip.Prefix.String)})
}

// noteGonePods looks again for the cluster's pods that were not reached, since they come and go.
func (r *run) noteGonePods(ctx context.Context, ev *evidence.Evidence) {
	missed := each.Distinct(ev.Pods.GetTraces(), func(trace *pb.PodTrace) *evidence.PodEnd { return ev.Pods.Ends[trace.GetDestination()] })
	missed = each.Where(missed, func(end *evidence.PodEnd) bool { return end.Is(pb.PodEndKind_POD_END_KIND_POD) })
	inParallel(len(missed), func(i int) {
		response, err := r.askForPods(ctx, missed[i].Node, []netip.Prefix{alone(missed[i].Addr)})
		missed[i].Gone = err == nil && len(response.GetPods()) == 0
	})
}
