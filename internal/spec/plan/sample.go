package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

const (
	// localPeers is the peers that a node gets in each of its own subnets and in its zone, beside the others.
	localPeers = 2
	// mostGroupsPaired is how many subnets or zones are all paired, however small the sample.
	mostGroupsPaired = 64
	// mostSampled bounds the pairs of a sample, which take more memory each than all pairs do.
	mostSampled = 2_000_000
)

// sample chooses the pairs of nodes that a run checks. A pair is checked both ways, on all that the
// rules ask of it. The choice depends on the nodes and the request alone.
type sample struct {
	peers, seed int
	selections  []selection
	chosen      map[couple]bool
	peersOf     map[*node][]*node
	// groupsSampled says that some pairs of subnets or zones were left to other seeds.
	groupsSampled bool
}

// couple is two nodes, in no direction.
type couple [2]*node

func coupleOf(a, b *node) couple {
	if a.index > b.index {
		return couple{b, a}
	}
	return couple{a, b}
}

// selection is the sources and the destinations of a rule.
type selection struct{ from, to side }

// fewestPairs returns how many pairs it takes at least to give each of its nodes some peers.
func (r selection) fewestPairs(peers int) int {
	sources, destinations := len(r.from.nodes), len(r.to.nodes)
	return max(sources, destinations) * min(peers, sources, destinations) / 2
}

// side is some nodes, as a whole and by group, all in the order of the ring.
type side struct {
	nodes  []*node
	groups []group
	in     map[group][]*node
	of     map[*node][]group
}

// group is what some nodes share, and can fail by. One of subnet, zone and link is set.
type group struct {
	subnet     netip.Prefix
	zone, link string
	is4        bool
}

// kind is equal for groups that are to be paired, and empty for those that are not.
func (g group) kind() string {
	switch {
	case g.zone != "":
		return "zone"
	case g.subnet.Addr().Is4():
		return "IPv4 subnet"
	case g.subnet.IsValid():
		return "IPv6 subnet"
	default:
		return ""
	}
}

// groupsOf has the link's name too, by which the few nodes of a routed side network find each other.
func groupsOf(e *endpoint) []group {
	const pointToPoint = 2 // host bits
	groups := []group{{link: e.Link.GetName(), is4: e.Addr().Is4()}}
	if e.Addr().BitLen()-e.Bits() > pointToPoint {
		groups = append(groups, group{subnet: e.Masked()})
	}
	if e.member.Zone != "" {
		groups = append(groups, group{zone: e.member.Zone})
	}
	return groups
}

func newSide(ring []*node, counts func(*endpoint) bool) side {
	s := side{in: map[group][]*node{}, of: map[*node][]group{}}
	for _, n := range ring {
		groups := each.Distinct(slices.Concat(each.Map(each.Where(n.endpoints, counts), groupsOf)...), each.Itself)
		if len(groups) > 0 {
			s.nodes, s.of[n] = append(s.nodes, n), groups
		}
		for _, g := range groups {
			if s.in[g] == nil {
				s.groups = append(s.groups, g)
			}
			s.in[g] = append(s.in[g], n)
		}
	}
	return s
}

// ringOf orders nodes by a hash, since those with like names tend to share a rack.
func ringOf(nodes []*node) []*node {
	hashes := make(map[*node][sha256.Size]byte, len(nodes))
	for _, n := range nodes {
		hashes[n] = sha256.Sum256([]byte(n.GetName()))
	}
	return slices.SortedFunc(slices.Values(nodes), func(a, b *node) int {
		first, second := hashes[a], hashes[b]
		return slices.Compare(first[:], second[:])
	})
}

// selections returns what the rules select, each once and the widest first.
func (d *Draft) selections() (selections []selection) {
	ring, places := ringOf(d.nodes), map[*roster.Member]int{}
	for i, n := range ring {
		places[n.member] = i
	}
	type end struct {
		party  int32
		chosen bool // It is kept to Only.
	}
	sides := map[end]side{}
	sideOf := func(at end) side {
		if known, found := sides[at]; found {
			return known
		}
		party := d.parties.all[at.party]
		var taken []int
		for m := range party.members.All() {
			if place, reached := places[m]; reached && (!at.chosen || d.policy.Only.Has(m)) {
				taken = append(taken, place)
			}
		}
		slices.Sort(taken)
		sides[at] = newSide(each.Map(taken, func(place int) *node { return ring[place] }), func(e *endpoint) bool { return party.covers(e.Addr()) })
		return sides[at]
	}
	narrowed, seen := d.policy.Only != nil, map[[2]int32]bool{}
	for i := range d.policy.Rules {
		from, to := d.parties.from[i], d.parties.to[i]
		if seen[[2]int32{from, to}] {
			continue
		}
		seen[[2]int32{from, to}] = true
		selections = append(selections, selection{sideOf(end{from, narrowed}), sideOf(end{to, false})})
		if narrowed {
			selections = append(selections, selection{sideOf(end{from, false}), sideOf(end{to, true})})
		}
	}
	slices.SortStableFunc(selections, func(a, b selection) int {
		return cmp.Compare(len(b.from.nodes)*len(b.to.nodes), len(a.from.nodes)*len(a.to.nodes))
	})
	return selections
}

func (d *Draft) newSample() (*sample, error) {
	s := &sample{
		peers: min(int(d.policy.Sample), len(d.nodes)), seed: int(d.policy.SampleSeed),
		selections: d.selections(), chosen: map[couple]bool{}, peersOf: map[*node][]*node{},
	}
	for _, rule := range s.selections {
		if len(s.chosen) > mostSampled || rule.fewestPairs(s.peers) > mostSampled {
			return nil, fmt.Errorf("the sample would have more than the limit of %d pairs, since a node gets peers for each rule that selects it; "+
				"give a smaller --sample, or %s", mostSampled, shareRules)
		}
		s.cover(rule.from.nodes, rule.to.nodes, s.peers)
		for _, g := range rule.from.groups {
			if len(rule.from.in[g]) < len(rule.from.nodes) || len(rule.to.in[g]) < len(rule.to.nodes) {
				s.cover(rule.from.in[g], rule.to.in[g], localPeers)
			}
		}
		s.pairGroups(rule)
	}
	// These come last, so that they take the place of no pair whose turn it is.
	named := each.Index(d.nodes, (*node).GetName)
	for _, pair := range d.policy.Recheck {
		s.chooseAll(named[pair.GetSource()], named[pair.GetDestination()])
	}
	return s, nil
}

func (s *sample) choose(a, b *node) {
	if a != b && !s.chosen[coupleOf(a, b)] {
		s.chosen[coupleOf(a, b)] = true
		s.peersOf[a], s.peersOf[b] = append(s.peersOf[a], b), append(s.peersOf[b], a)
	}
}

// cover gives each source that many of the destinations, and each destination that many of the sources.
func (s *sample) cover(sources, destinations []*node, peers int) {
	if slices.Equal(sources, destinations) {
		for _, pair := range aroundRing(len(sources), peers, s.seed) {
			s.choose(sources[pair[0]], sources[pair[1]])
		}
		return
	}
	s.topUp(sources, destinations, peers)
	s.topUp(destinations, sources, peers)
}

// aroundRing pairs each of n places with those at a few distances on either side. Each seed takes
// the distances after those of the seed before, so all pairs come in turn. The pairs always connect
// all places, so no split can fall between them.
func aroundRing(n, peers, seed int) (pairs [][2]int) {
	if n < 2 {
		return nil
	}
	distances, pieces := n/2, n
	for turn, met := seed%distances*((peers+1)/2), 0; met < min(peers, n-1); turn++ {
		distance := turn%distances + 1
		for i := range n {
			pairs = append(pairs, [2]int{i, (i + distance) % n})
		}
		if met += 2; 2*distance == n { // The opposite place is the same on either side.
			met--
		}
		for distance != 0 {
			pieces, distance = distance, pieces%distance
		}
	}
	for i := 1; i < pieces; i++ {
		pairs = append(pairs, [2]int{i - 1, i})
	}
	return pairs
}

// topUp gives each node that many peers among others. Each starts at another, which spreads the load.
func (s *sample) topUp(nodes, others []*node, peers int) {
	isOther := make(map[*node]bool, len(others))
	for _, other := range others {
		isOther[other] = true
	}
	for i, n := range nodes {
		var had int
		if len(others) < len(s.peersOf[n]) { // Either list may be all nodes.
			had = each.Count(others, func(other *node) bool { return s.chosen[coupleOf(n, other)] })
		} else {
			had = each.Count(s.peersOf[n], func(peer *node) bool { return isOther[peer] })
		}
		s.add(n, others, i*len(others)/len(nodes)+s.seed*peers, peers-had)
	}
}

// add gives a node some new peers, the first that it lacks from start on.
func (s *sample) add(n *node, others []*node, start, count int) {
	for i := 0; i < len(others) && count > 0; i++ {
		if other := others[(start+i)%len(others)]; other != n && !s.chosen[coupleOf(n, other)] {
			s.choose(n, other)
			count--
		}
	}
}

// crossings returns the pairs of groups that a source and a destination lie between. A node that is
// in both subnets does not cross from the one to the other.
func (r selection) crossings(source, destination *node) (crossed [][2]group) {
	for _, from := range r.from.of[source] {
		for _, to := range r.to.of[destination] {
			if from.link == "" && from.kind() == to.kind() && !slices.Contains(r.from.of[source], to) && !slices.Contains(r.to.of[destination], from) {
				crossed = append(crossed, [2]group{from, to})
			}
		}
	}
	return crossed
}

// pairGroups sees that the rule is tried from each subnet to each other, and likewise for zones.
func (s *sample) pairGroups(rule selection) {
	crossed := map[[2]group]bool{}
	note := func(a, b *node) {
		for _, crossing := range slices.Concat(rule.crossings(a, b), rule.crossings(b, a)) {
			crossed[crossing] = true
		}
	}
	for _, n := range slices.MinFunc([][]*node{rule.from.nodes, rule.to.nodes}, func(a, b []*node) int { return len(a) - len(b) }) {
		for _, peer := range s.peersOf[n] {
			note(n, peer)
		}
	}
	turn := s.seed
	cross := func(from, to group) {
		if from == to || crossed[[2]group{from, to}] || rule.from.in[from] == nil || rule.to.in[to] == nil {
			return
		}
		turn++
		sources, destinations := rule.from.outside(from, to, turn, 1), rule.to.outside(to, from, turn, 1)
		if len(sources) > 0 && len(destinations) > 0 {
			s.choose(sources[0], destinations[0])
			note(sources[0], destinations[0])
		}
	}
	all := each.Distinct(slices.Concat(rule.from.groups, rule.to.groups), each.Itself)
	for _, kind := range each.GroupBy(each.Where(all, func(g group) bool { return g.kind() != "" }), group.kind) {
		groups, partners := kind.Items, len(kind.Items)-1
		// Their pairs grow with the square too, and may at most double the sample.
		if affordable := max(len(rule.from.nodes), len(rule.to.nodes)) * s.peers / len(groups); len(groups) > mostGroupsPaired && affordable < partners {
			partners, s.groupsSampled = max(affordable, 1), true
		}
		for _, pair := range aroundRing(len(groups), partners, s.seed) {
			cross(groups[pair[0]], groups[pair[1]])
			cross(groups[pair[1]], groups[pair[0]])
		}
	}
}

// outside returns a few nodes that are in one group and not in another, from start on.
func (s side) outside(in, other group, start, count int) (nodes []*node) {
	members := s.in[in]
	for i := 0; i < len(members) && len(nodes) < count; i++ {
		if n := members[(start+i)%len(members)]; !slices.Contains(s.of[n], other) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}
