package plan

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// These bound what is added around failures, however many there are.
const (
	// mostWidened is how many nodes get more peers, and how many pairs of subnets or zones more pairs.
	mostWidened = 128
	// fewestAdded is the peers that such a node gains if the sample gives it fewer.
	fewestAdded = 8
	// referees is how many nodes on each side of such a pair of groups are tried against the other side.
	referees = 3
	// mostRefereed is how many of its failed pairs are tried against them.
	mostRefereed = 16
)

// Trouble is a source and a destination between which a path did not pass, by their positions in the plan.
type Trouble struct{ Source, Destination uint32 }

// Widening is more pairs for a sampled plan. Like a Draft, it waits for the answers to its questions.
type Widening struct{ plan Plan }

// Widen chooses the pairs that tell whether trouble lies with a pair, a host or two subnets.
// It returns nil if there are none to add.
func (p Plan) Widen(troubles []Trouble) *Widening {
	d, s := p.draft, p.draft.sample
	if s == nil {
		return nil
	}
	failed := each.Distinct(troubles, func(t Trouble) [2]*node { return [2]*node{p.ordered[t.Source].host, p.ordered[t.Destination].host} })
	known := each.Map(d.nodes, func(n *node) int { return len(s.peersOf[n]) })
	before := len(s.chosen)
	for _, rule := range s.selections {
		own := each.Where(failed, func(way [2]*node) bool { return rule.from.of[way[0]] != nil && rule.to.of[way[1]] != nil })
		s.widenCrossings(rule, own)
		s.widenNodes(rule, own, known)
	}
	if len(s.chosen) == before {
		return nil
	}
	for _, n := range d.nodes {
		n.peers = s.peersOf[n][known[n.index]:]
	}
	return &Widening{p}
}

// worst returns the groups with the most items.
func worst[K comparable, T any](groups []each.Group[K, T]) []each.Group[K, T] {
	slices.SortStableFunc(groups, func(a, b each.Group[K, T]) int { return len(b.Items) - len(a.Items) })
	return groups[:min(len(groups), mostWidened)]
}

// widenNodes gives more peers to the nodes at the ends of failed ways: anywhere, and in their own groups.
func (s *sample) widenNodes(rule selection, failed [][2]*node, known []int) {
	var ends []*node
	for _, way := range failed {
		ends = append(ends, way[:]...)
	}
	for _, end := range worst(each.GroupBy(ends, each.Itself)) {
		n, start := end.Key, s.seed+end.Key.index
		for _, sides := range [][2]side{{rule.from, rule.to}, {rule.to, rule.from}} {
			own, others := sides[0], sides[1]
			if own.of[n] == nil {
				continue
			}
			lacking := func(wanted int, among func(*node) bool) int {
				return wanted - each.Count(s.peersOf[n][known[n.index]:], among)
			}
			for _, g := range own.of[n] {
				s.add(n, others.in[g], start, lacking(localPeers, func(peer *node) bool { return slices.Contains(others.of[peer], g) }))
			}
			s.add(n, others.nodes, start, lacking(max(s.peers, fewestAdded), func(peer *node) bool { return others.of[peer] != nil }))
		}
	}
}

// widenCrossings tries the same few nodes of two groups against each other and against the ends of
// the ways that failed between them. If the fault is the groups', the failures then form one block.
func (s *sample) widenCrossings(rule selection, failed [][2]*node) {
	type failure struct {
		crossing [2]group
		way      [2]*node
	}
	var failures []failure
	for _, way := range failed {
		for _, crossing := range rule.crossings(way[0], way[1]) {
			failures = append(failures, failure{crossing, way})
		}
	}
	for _, between := range worst(each.GroupBy(failures, func(f failure) [2]group { return f.crossing })) {
		from, to := between.Key[0], between.Key[1]
		sources, destinations := rule.from.outside(from, to, s.seed, referees), rule.to.outside(to, from, s.seed, referees)
		s.chooseAll(sources, destinations)
		for _, f := range between.Items[:min(len(between.Items), mostRefereed)] {
			s.chooseAll(f.way[:1], destinations)
			s.chooseAll(sources, f.way[1:])
		}
	}
}

func (s *sample) chooseAll(sources, destinations []*node) {
	for _, source := range sources {
		for _, destination := range destinations {
			s.choose(source, destination)
		}
	}
}

// Questions returns what must be asked to pair the new peers' addresses.
func (w *Widening) Questions() []Question { return w.plan.draft.Questions() }

// Finish returns the wider plan, and the rows that it has gained. Its endpoints are as they were.
func (w *Widening) Finish(routes Routes) (wider Plan, added []*pb.Row, err error) {
	wider, d := w.plan, w.plan.draft
	d.pair(routes)
	for _, source := range wider.ordered {
		source.destinations = slices.DeleteFunc(source.destinations, func(destination *endpoint) bool {
			return destination.network != source.network || d.demands.between(source, destination) == nil
		})
	}
	if err := d.addRows(&wider); err != nil {
		return w.plan, nil, err
	}
	wider.Coverage = d.coverage(wider)
	wider.Coverage.WidenedPairs = wider.Coverage.GetPairs() - w.plan.Coverage.GetPairs()
	return wider, wider.Rows[len(w.plan.Rows):], nil
}
