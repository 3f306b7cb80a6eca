package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// unexplainedLoss gives the raw observations for paths that fail and that no rule has explained.
func unexplainedLoss(d *diagnosis) {
	var lost []*probe
	for _, group := range each.GroupBy(d.probes, pathOf) {
		open := each.Where(group.Items, func(p *probe) bool { return d.open(p) && p.Ordinary() && failedForCertain(p) })
		explained := slices.ContainsFunc(group.Items, func(p *probe) bool { return d.blame[p] != nil })
		unplaced := each.Count(open, func(p *probe) bool { return p.Place == evidence.Unwitnessed })
		if !explained && !interrupted(group.Key) && (!d.Works(group.Key) || unplaced >= fewestLosses) {
			lost = append(lost, open...)
		}
	}
	if len(lost) == 0 {
		return
	}

	const mostLines = 6
	lines := each.Map(each.GroupBy(lost, pathOf), func(g each.Group[path, *probe]) string {
		return fmt.Sprintf("%s: %s.", g.Key, g.Items[len(g.Items)-1].Story())
	})
	finding := &pb.Finding{
		Message: fmt.Sprintf("%s %s, and the evidence does not say why",
			words.Count(len(lines), "path"), pick(len(lines) == 1, "fails", "fail")),
		Evidence: lines[:min(len(lines), mostLines)],
		Remedy:   "Run `probemeshctl probe SRC DST --pcap FILE` on one of them.",
	}
	var blind []*node
	for _, p := range lost {
		blind = append(blind, each.Where([]*node{p.Source.Node, p.Destination.Node}, func(n *node) bool { return !n.GetWitnessing() })...)
	}
	if len(blind) > 0 {
		finding.Remedy = "Give the agents on " + nodeList(blind) + " CAP_NET_RAW, so that they can see where the packets are lost."
	}
	d.explain(d.fail(Unexplained, finding), lost)
}

// failedForCertain rules out what only a witness could have told from success: a datagram, which
// has no answer, and the reset of a port on which nothing listens.
func failedForCertain(p *probe) bool {
	if p.Place != evidence.Unwitnessed {
		return true
	}
	outcome := p.Trace.GetOutcome()
	return outcome != pb.Outcome_OUTCOME_SENT && (outcome != pb.Outcome_OUTCOME_REFUSED || p.Destination.Served(p.Port))
}
