package render

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// mostTroubled is how many nodes the view of a sample lists.
const mostTroubled = 10

// showing is how one node fared with its sampled peers, as a source and as a destination.
type showing struct {
	node     *evidence.Node
	out, in  peerCount
	severest pb.Verdict
}

type peerCount struct{ passed, tried int }

func (s *showing) troubles() int { return s.out.tried - s.out.passed + s.in.tried - s.in.passed }

// sampledWays returns the worst verdict from one node to another, for the pairs of a network that have paths.
func sampledWays(ev *evidence.Evidence, n network) map[[2]*evidence.Node]pb.Verdict {
	ways := map[[2]*evidence.Node]pb.Verdict{}
	worsen := func(source uint32, destinations spans.Set, verdict pb.Verdict) {
		if from := ev.Endpoints[source]; from.Network == n.name {
			for position := range destinations.All() {
				way := [2]*evidence.Node{from.Node, ev.Endpoints[position].Node}
				ways[way] = max(ways[way], verdict)
			}
		}
	}
	for _, row := range n.rows {
		worsen(row.GetSource(), row.GetDestinations(), pb.Verdict_VERDICT_PASSED)
	}
	for _, verdict := range ev.Report.GetVerdicts() {
		worsen(verdict.GetSource(), verdict.GetDestinations(), verdict.GetVerdict())
	}
	return ways
}

// sample stands for the matrix of a sampled run, whose cells would be nearly all empty.
func (p *page) sample(ev *evidence.Evidence, n network, legend legend) {
	showings := each.Map(ev.Nodes, func(node *evidence.Node) *showing { return &showing{node: node} })
	of := each.Index(showings, func(s *showing) *evidence.Node { return s.node })
	for way, verdict := range sampledWays(ev, n) {
		from, to := of[way[0]][0], of[way[1]][0]
		from.severest, to.severest = max(from.severest, verdict), max(to.severest, verdict)
		for _, count := range []*peerCount{&from.out, &to.in} {
			if count.tried++; verdict == pb.Verdict_VERDICT_PASSED {
				count.passed++
			}
		}
	}
	troubled := each.Where(showings, func(s *showing) bool { return s.troubles() > 0 })
	slices.SortStableFunc(troubled, func(a, b *showing) int { return b.troubles() - a.troubles() })
	if len(troubled) > 0 {
		rows := [][]span{{plain.of(""), faint.of("node"), faint.of("passes to"), faint.of("passes from")}}
		for _, s := range troubled[:min(len(troubled), mostTroubled)] {
			rows = append(rows, []span{legend.mark(s.severest, false), plain.of(s.node.GetName()),
				plain.f("%d of %d", s.out.passed, s.out.tried), plain.f("%d of %d sampled peers", s.in.passed, s.in.tried)})
		}
		p.table(0, rows)
	}
	if hidden := len(troubled) - mostTroubled; hidden > 0 {
		p.wrap(faint.f("%s had as much trouble or less.", words.Count(hidden, "more node")))
	}
	if sound := each.Count(showings, func(s *showing) bool { return s.severest == pb.Verdict_VERDICT_PASSED }); sound > 0 {
		p.wrap(plain.f("%s passed with every sampled peer. Other pairs were not checked.", words.Count(sound, "node")), marks[pb.Verdict_VERDICT_PASSED], spaces(1))
	}
}
