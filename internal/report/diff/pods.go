package diff

import (
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// podWay is what two runs' paths of the pod network have in common. Pods and their addresses come and go.
type podWay struct {
	from, to            string
	source, destination pb.PodEndKind
	ipv4                bool
	port                port.Port
}

func podWayOf(path evidence.PodPath) podWay {
	return podWay{path.Source.GetNode(), path.Destination.GetNode(), path.Source.GetKind(), path.Destination.GetKind(), path.Destination.Addr.Is4(), path.Port}
}

// countPodPaths is countPaths for the pod network, where a way has the worst verdict of its paths.
func (r *recheck) countPodPaths(finding uint32, tally map[pb.Verdict]int) {
	var failed []podWay
	for path, verdict := range r.from.PodVerdicts() {
		if verdict.Finding != nil && verdict.GetFinding() == finding {
			failed = append(failed, podWayOf(path))
		}
	}
	if len(failed) == 0 {
		return
	}
	worst := map[podWay]pb.Verdict{}
	for path, verdict := range r.to.PodVerdicts() {
		worst[podWayOf(path)] = max(worst[podWayOf(path)], verdict.GetVerdict())
	}
	for _, way := range failed {
		if worst[way] == pb.Verdict_VERDICT_UNSPECIFIED {
			worst[way] = pb.Verdict_VERDICT_UNCHECKED
		}
		tally[worst[way]]++
	}
}
