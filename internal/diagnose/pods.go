package diagnose

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// podGroup is paths of the pod network that share a source, a port and a ruling.
type podGroup struct {
	source *evidence.PodEnd
	port   port.Port
	ruling
	destinations spans.Set
}

// ruleOnPods rules on each path of the pod network. One that is optional and open gets no verdict.
func (j *judge) ruleOnPods(all *rulings) {
	failing := map[evidence.PodPath]*cause{}
	for _, cause := range slices.Backward(j.causes) {
		if j.errors[cause.Finding] == nil {
			continue
		}
		for _, part := range cause.parts {
			for _, p := range part.PodClaims {
				failing[p.PodPath] = cause
			}
			for _, path := range part.PodPaths {
				failing[path] = cause
			}
		}
	}
	if j.ofPods == nil {
		return
	}
	for path := range j.Pods.Paths() {
		switch cause, answer := failing[path], j.ofPods(path); {
		case cause != nil && j.Pods.Works(path):
			all.addPodPath(path, ruling{verdict: pb.Verdict_VERDICT_PARTIAL, cause: cause})
		case cause != nil:
			all.addPodPath(path, ruling{verdict: pb.Verdict_VERDICT_FAILED, cause: cause})
		case answer.Answer == check.Proved:
			all.addPodPath(path, passed)
		case answer.Optional:
			all.addPodPath(path, ruling{reason: answer.Why})
		default:
			all.addPodPath(path, unchecked(answer.Why))
		}
	}
}

// addPodPath takes the paths row by row.
func (all *rulings) addPodPath(path evidence.PodPath, r ruling) {
	all.counts[r.verdict]++
	if r.cause != nil {
		r.cause.paths++
		r.cause.peers[path.Source.Node.GetName()], r.cause.peers[path.Destination.Node.GetName()] = true, true
	}
	for _, group := range slices.Backward(all.pods) {
		if group.source != path.Source || group.port != path.Port {
			break
		}
		if group.ruling == r {
			group.destinations.Add(path.Destination.Position)
			return
		}
	}
	group := &podGroup{source: path.Source, port: path.Port, ruling: r}
	group.destinations.Add(path.Destination.Position)
	all.pods = append(all.pods, group)
}

// podProtos needs the causes in the order of the report's findings.
func (all *rulings) podProtos(causes []*cause) (verdicts []*pb.PodVerdict) {
	for _, group := range all.pods {
		verdict := &pb.PodVerdict{
			Source: group.source.Position, Destinations: group.destinations, Port: group.port.Proto(), Verdict: group.verdict, Reason: words.Clean(group.reason),
		}
		if group.cause != nil {
			verdict.Finding = new(uint32(slices.Index(causes, group.cause)))
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts
}
