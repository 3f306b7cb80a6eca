package cut

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// edge is one direction between two nodes.
type edge struct{ from, to *evidence.Node }

func (e edge) reverse() edge { return edge{e.to, e.from} }

func edgeOf(way evidence.Pair) edge { return edge{way.From.Node, way.To.Node} }

// failure is where one thing, such as one port's requests on one network, fails and works.
type failure struct {
	nodes  []*evidence.Node
	subnet func(*evidence.Node) netip.Prefix
	edges  []edge
	probes map[edge][]*evidence.Probe
	works  func(edge) bool
}

// newFailure gathers the probes of one network, given for each the way in which it failed, and
// what is known to work between two endpoints.
func newFailure(ev *evidence.Evidence, probes []*evidence.Probe, way func(*evidence.Probe) evidence.Pair, works func(evidence.Pair) bool) failure {
	members := each.Where(ev.Endpoints, func(e *evidence.Endpoint) bool { return e.Network == probes[0].Source.Network })
	byNode := each.Index(members, func(e *evidence.Endpoint) *evidence.Node { return e.Node })
	edgeOfProbe := func(p *evidence.Probe) edge { return edgeOf(way(p)) }
	f := failure{
		nodes:  each.Distinct(members, func(e *evidence.Endpoint) *evidence.Node { return e.Node }),
		subnet: func(n *evidence.Node) netip.Prefix { return byNode[n][0].Masked() },
		edges:  each.Distinct(probes, edgeOfProbe), probes: each.Index(probes, edgeOfProbe),
	}
	f.works = func(e edge) bool {
		return f.probes[e] == nil && slices.ContainsFunc(byNode[e.from], func(from *evidence.Endpoint) bool {
			return slices.ContainsFunc(byNode[e.to], func(to *evidence.Endpoint) bool { return works(evidence.Pair{From: from, To: to}) })
		})
	}
	return f
}

// worksAny reports whether it works from any of senders to any of receivers.
func (f failure) worksAny(senders, receivers []*evidence.Node) bool {
	return slices.ContainsFunc(senders, func(from *evidence.Node) bool {
		return slices.ContainsFunc(receivers, func(to *evidence.Node) bool { return from != to && f.works(edge{from, to}) })
	})
}

// split divides the failing edges among as few causes as explain them.
func (f failure) split() [][]edge {
	if !f.worksAny(f.nodes, f.nodes) {
		return [][]edge{f.edges}
	}
	byReceiver, bySender := f.cover(true), f.cover(false)
	if len(bySender) < len(byReceiver) {
		return bySender
	}
	return byReceiver
}

// cover first takes the hosts that fail with everyone, then the largest blocks of what is left.
func (f failure) cover(receiversFirst bool) [][]edge {
	var parts [][]edge
	left := slices.Clone(f.edges)
	take := func(part []edge) {
		taken := each.Set(part)
		parts, left = append(parts, part), slices.DeleteFunc(left, func(e edge) bool { return taken[e] })
	}
	for star := f.largestStar(left, receiversFirst); len(star) > 1; star = f.largestStar(left, receiversFirst) {
		take(star)
	}
	for len(left) > 0 {
		block := slices.MaxFunc([][]edge{f.block(left, receiversFirst), f.block(left, !receiversFirst)}, byLength)
		take(slices.MaxFunc([][]edge{block, f.acrossSubnets(left, block[0])}, byLength))
	}
	return parts
}

func hubOf(inward bool) func(edge) *evidence.Node {
	return func(e edge) *evidence.Node {
		if inward {
			return e.to
		}
		return e.from
	}
}

func (f failure) largestStar(edges []edge, receiversFirst bool) []edge {
	var largest []edge
	for _, inward := range []bool{receiversFirst, !receiversFirst} {
		for _, star := range each.GroupBy(edges, hubOf(inward)) {
			senders, receivers := []*evidence.Node{star.Key}, f.nodes
			if inward {
				senders, receivers = receivers, senders
			}
			if len(star.Items) > len(largest) && !f.worksAny(senders, receivers) {
				largest = star.Items
			}
		}
	}
	return largest
}

// block grows senders and receivers from the busiest host, for as long as nothing works from the
// ones to the others.
func (f failure) block(edges []edge, inward bool) []edge {
	seed := slices.MaxFunc(each.Map(each.GroupBy(edges, hubOf(inward)), func(g each.Group[*evidence.Node, edge]) []edge { return g.Items }), byLength)
	senders, receivers := each.Set(each.Map(seed, hubOf(false))), each.Set(each.Map(seed, hubOf(true)))
	for grown := true; grown; {
		grown = false
		for _, e := range edges {
			switch {
			case senders[e.from] && !receivers[e.to] && !f.worksAny(slices.Collect(maps.Keys(senders)), []*evidence.Node{e.to}):
				receivers[e.to], grown = true, true
			case receivers[e.to] && !senders[e.from] && !f.worksAny([]*evidence.Node{e.from}, slices.Collect(maps.Keys(receivers))):
				senders[e.from], grown = true, true
			}
		}
	}
	return each.Where(edges, func(e edge) bool { return senders[e.from] && receivers[e.to] })
}

// acrossSubnets returns the edges that join the same two subnets as one does, if nothing works from
// the first to the second. In a sample, they need not have a host in common.
func (f failure) acrossSubnets(edges []edge, one edge) []edge {
	from, to := f.subnet(one.from), f.subnet(one.to)
	on := func(subnet netip.Prefix) []*evidence.Node {
		return each.Where(f.nodes, func(n *evidence.Node) bool { return f.subnet(n) == subnet })
	}
	if from == to || f.worksAny(on(from), on(to)) {
		return nil
	}
	return each.Where(edges, func(e edge) bool { return f.subnet(e.from) == from && f.subnet(e.to) == to })
}

func byLength(a, b []edge) int { return len(a) - len(b) }
