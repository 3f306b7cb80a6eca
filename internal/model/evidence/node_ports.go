package evidence

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// ReachedKubeProxy reports whether a probe that the host did not admit got as far as a NodePort's can.
// Only a connection that kube-proxy passes on owes an answer.
func ReachedKubeProxy(trace *pb.Trace) bool {
	to := trace.GetAtDestination()
	switch to.GetFirewall().GetNodePort() {
	case pb.NodePortUse_NODE_PORT_USE_FREE, pb.NodePortUse_NODE_PORT_USE_IDLE:
		return true
	case pb.NodePortUse_NODE_PORT_USE_SERVED:
		refused := to.GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_RESET || to.GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_PORT_UNREACHABLE
		return refused || port.FromProto(trace.GetPort()).IsOneWay()
	default:
		return false
	}
}

// SweptInVain reports whether the sweep's probe vanished on a path that has worked since. The sweep
// counts only what a host admits from the sender's own address, and so misses what reaches kube-proxy
// or has been given another source.
func (ev *Evidence) SweptInVain(doubt Doubt) bool {
	uncounted := func(p *Probe) bool {
		return ReachedKubeProxy(p.Trace) || p.Port.IsOneWay() && p.Trace.GetSeenSource() != ""
	}
	return doubt.Vanished() && ev.Works(doubt.Path) && !slices.ContainsFunc(ev.On(doubt.Path), uncounted)
}
