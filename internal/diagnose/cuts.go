package diagnose

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
)

// This file groups failures between nodes by what they share: a host, a pair, or two sides.
// Between two nodes a thing fails, works, or is unknown because another fault or the sampling hid it.

// edge is one direction between two nodes.
type edge struct{ from, to *node }

func (e edge) reverse() edge { return edge{e.to, e.from} }

func edgeOf(way pair) edge { return edge{way.From.Node, way.To.Node} }

// failure is where one thing, such as one port's requests on one network, fails and works.
type failure struct {
	nodes  []*node
	subnet func(*node) netip.Prefix
	edges  []edge
	probes map[edge][]*probe
	works  func(edge) bool
}

// newFailure gathers the probes of one network, given for each the way in which it failed, and
// what is known to work between two endpoints.
func (d *diagnosis) newFailure(probes []*probe, way func(*probe) pair, works func(pair) bool) failure {
	members := each.Where(d.Endpoints, func(e *endpoint) bool { return e.Network == probes[0].Source.Network })
	byNode := each.Index(members, func(e *endpoint) *node { return e.Node })
	edgeOfProbe := func(p *probe) edge { return edgeOf(way(p)) }
	f := failure{
		nodes:  each.Distinct(members, func(e *endpoint) *node { return e.Node }),
		subnet: func(n *node) netip.Prefix { return byNode[n][0].Masked() },
		edges:  each.Distinct(probes, edgeOfProbe), probes: each.Index(probes, edgeOfProbe),
	}
	f.works = func(e edge) bool {
		return f.probes[e] == nil && slices.ContainsFunc(byNode[e.from], func(from *endpoint) bool {
			return slices.ContainsFunc(byNode[e.to], func(to *endpoint) bool { return works(pair{From: from, To: to}) })
		})
	}
	return f
}

// worksAny reports whether it works from any of senders to any of receivers.
func (f failure) worksAny(senders, receivers []*node) bool {
	return slices.ContainsFunc(senders, func(from *node) bool {
		return slices.ContainsFunc(receivers, func(to *node) bool { return from != to && f.works(edge{from, to}) })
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
		taken := setOf(part)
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

func hubOf(inward bool) func(edge) *node {
	return func(e edge) *node {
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
			senders, receivers := []*node{star.Key}, f.nodes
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
	seed := slices.MaxFunc(each.Map(each.GroupBy(edges, hubOf(inward)), func(g each.Group[*node, edge]) []edge { return g.Items }), byLength)
	senders, receivers := setOf(each.Map(seed, hubOf(false))), setOf(each.Map(seed, hubOf(true)))
	for grown := true; grown; {
		grown = false
		for _, e := range edges {
			switch {
			case senders[e.from] && !receivers[e.to] && !f.worksAny(slices.Collect(maps.Keys(senders)), []*node{e.to}):
				receivers[e.to], grown = true, true
			case receivers[e.to] && !senders[e.from] && !f.worksAny([]*node{e.from}, slices.Collect(maps.Keys(receivers))):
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
	on := func(subnet netip.Prefix) []*node {
		return each.Where(f.nodes, func(n *node) bool { return f.subnet(n) == subnet })
	}
	if from == to || f.worksAny(on(from), on(to)) {
		return nil
	}
	return each.Where(edges, func(e edge) bool { return f.subnet(e.from) == from && f.subnet(e.to) == to })
}

func byLength(a, b []edge) int { return len(a) - len(b) }

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

// cut is the edges of one cause, across ports and networks.
type cut struct {
	edges    []edge
	probes   []*probe
	failures []failure
}

// cuts splits each failure, then joins the parts that look like one cause: those on the same
// edges, and then those that mirror each other, if alike accepts them.
func cuts(failures []failure, alike func(a, b *cut) bool) []*cut {
	var parts []*cut
	for _, f := range failures {
		for _, edges := range f.split() {
			part := &cut{edges: edges, failures: []failure{f}}
			for _, e := range edges {
				part.probes = append(part.probes, f.probes[e]...)
			}
			parts = append(parts, part)
		}
	}
	parts = join(parts, func(a, b *cut) bool { return a.agrees(b, each.Itself) })
	return join(parts, func(a, b *cut) bool {
		hubA, _, _ := a.hub()
		hubB, _, _ := b.hub()
		sameHub := hubA != nil && hubA == hubB && len(a.edges) > 1 && len(b.edges) > 1
		return alike(a, b) && (sameHub || a.agrees(b, edge.reverse))
	})
}

func anyMirror(_, _ *cut) bool { return true }

func join(parts []*cut, belong func(a, b *cut) bool) []*cut {
	var joined []*cut
	for _, part := range parts {
		i := slices.IndexFunc(joined, func(c *cut) bool { return belong(c, part) })
		if i < 0 {
			joined = append(joined, part)
			continue
		}
		c := joined[i]
		c.edges = each.Distinct(slices.Concat(c.edges, part.edges), each.Itself)
		c.probes, c.failures = append(c.probes, part.probes...), append(c.failures, part.failures...)
	}
	return joined
}

// agrees reports whether two cuts share an edge, and neither works where the other fails.
func (c *cut) agrees(other *cut, turn func(edge) edge) bool {
	own := setOf(c.edges)
	contradicts := func(a, b *cut) bool {
		return slices.ContainsFunc(a.failures, func(f failure) bool {
			return slices.ContainsFunc(b.edges, func(e edge) bool { return f.works(turn(e)) })
		})
	}
	return slices.ContainsFunc(other.edges, func(e edge) bool { return own[turn(e)] }) && !contradicts(c, other) && !contradicts(other, c)
}

// hub returns the node that all the edges have in common, if there is one. Of a single pair, that
// is its sender.
func (c *cut) hub() (hub *node, egress, ingress bool) {
	for _, candidate := range []*node{c.edges[0].from, c.edges[0].to} {
		out := each.Count(c.edges, func(e edge) bool { return e.from == candidate })
		in := each.Count(c.edges, func(e edge) bool { return e.to == candidate })
		if out+in == len(c.edges) {
			return candidate, out > 0, in > 0
		}
	}
	return nil, false, false
}
