package run

import (
	"context"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/pods"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// readRules has the nodes say what they would do to connections between the cluster's own pods,
// since the run sends nothing in a pod's name.
func (p *podRun) readRules(ctx context.Context) {
	byNode := each.GroupBy(pods.Readings(p.Pods), func(reading *pb.PodReading) *evidence.Node { return p.Pods.Reader(reading).Node })
	kept := make([][]*pb.PodReading, len(byNode))
	inParallel(len(byNode), func(i int) {
		accounts := p.hosts[byNode[i].Key].examine(ctx, &pb.ExaminePodProbes{Questions: each.Map(byNode[i].Items, p.supposition)})
		for j, reading := range byNode[i].Items {
			if reading.Passage = at(accounts, j).GetRequest(); pods.IsTelling(p.Pods, reading) {
				kept[i] = append(kept[i], reading)
			}
		}
	})
	p.Pods.Readings = slices.Concat(kept...)
}

func (p *podRun) supposition(reading *pb.PodReading) *pb.PodQuestion {
	const ephemeral = 50000
	from, to := p.Pods.Ends[reading.GetSource()], p.Pods.Ends[reading.GetDestination()]
	question := &pb.PodQuestion{
		Supposed: true, Sent: &pb.SentPodProbe{Source: from.GetAddress(), SourcePort: ephemeral},
		Destination: to.GetAddress(), Port: port.TCP(pods.Port(p.Report.GetRequest())).Proto(),
	}
	if !reading.GetAtDestination() {
		question.SupposedOn = from.GetInterface()
	}
	return question
}
