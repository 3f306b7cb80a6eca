// Package cut groups failures between nodes by what they share: a host, a pair, or two sides.
// Between two nodes a thing fails, works, or is unknown because another fault or the sampling hid it.
package cut

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// Failure is the probes of one network on which one thing fails, such as one port's requests.
type Failure struct {
	Probes []*evidence.Probe
	// Way gives the direction in which a probe failed.
	Way func(*evidence.Probe) evidence.Pair
	// Works tells where the same thing is known to work.
	Works func(evidence.Pair) bool
}

// Find splits each failure into as few causes as explain it, then joins the parts that look like one
// cause: those on the same edges, and then those that mirror each other, if alike accepts them.
func Find(ev *evidence.Evidence, failures []Failure, alike func(a, b *Cut) bool) []*Cut {
	var parts []*Cut
	for _, given := range failures {
		f := newFailure(ev, given.Probes, given.Way, given.Works)
		for _, edges := range f.split() {
			part := &Cut{edges: edges, failures: []failure{f}}
			for _, e := range edges {
				part.Probes = append(part.Probes, f.probes[e]...)
			}
			parts = append(parts, part)
		}
	}
	parts = join(parts, func(a, b *Cut) bool { return a.agrees(b, each.Itself) })
	return join(parts, func(a, b *Cut) bool {
		hubA, _, _ := a.Hub()
		hubB, _, _ := b.Hub()
		sameHub := hubA != nil && hubA == hubB && len(a.edges) > 1 && len(b.edges) > 1
		return alike(a, b) && (sameHub || a.agrees(b, edge.reverse))
	})
}

// InEachNetwork is Find for probes that failed in one way, on any networks.
func InEachNetwork(ev *evidence.Evidence, all Failure) []*Cut {
	var failures []Failure
	for _, network := range each.GroupBy(all.Probes, func(p *evidence.Probe) string { return p.Source.Network }) {
		failures = append(failures, Failure{network.Items, all.Way, all.Works})
	}
	return Find(ev, failures, func(_, _ *Cut) bool { return true })
}

// Cut is the edges of one cause, across ports and networks.
type Cut struct {
	edges    []edge
	Probes   []*evidence.Probe
	failures []failure
}

func join(parts []*Cut, belong func(a, b *Cut) bool) []*Cut {
	var joined []*Cut
	for _, part := range parts {
		i := slices.IndexFunc(joined, func(c *Cut) bool { return belong(c, part) })
		if i < 0 {
			joined = append(joined, part)
			continue
		}
		c := joined[i]
		c.edges = each.Unique(slices.Concat(c.edges, part.edges))
		c.Probes, c.failures = append(c.Probes, part.Probes...), append(c.failures, part.failures...)
	}
	return joined
}

// agrees reports whether two cuts share an edge, and neither works where the other fails.
func (c *Cut) agrees(other *Cut, turn func(edge) edge) bool {
	own := each.Set(c.edges)
	contradicts := func(a, b *Cut) bool {
		return slices.ContainsFunc(a.failures, func(f failure) bool {
			return slices.ContainsFunc(b.edges, func(e edge) bool { return f.works(turn(e)) })
		})
	}
	return slices.ContainsFunc(other.edges, func(e edge) bool { return own[turn(e)] }) && !contradicts(c, other) && !contradicts(other, c)
}

// Hub returns the node that all the edges have in common, if there is one. Of a single pair, that
// is its sender.
func (c *Cut) Hub() (hub *evidence.Node, egress, ingress bool) {
	for _, candidate := range []*evidence.Node{c.edges[0].from, c.edges[0].to} {
		out := each.Count(c.edges, func(e edge) bool { return e.from == candidate })
		in := each.Count(c.edges, func(e edge) bool { return e.to == candidate })
		if out+in == len(c.edges) {
			return candidate, out > 0, in > 0
		}
	}
	return nil, false, false
}

// Edges returns how many ways between two nodes the cut has.
func (c *Cut) Edges() int { return len(c.edges) }

// Crossings returns the test of whether a way between two endpoints is one of those.
func (c *Cut) Crossings() func(evidence.Pair) bool {
	edges := each.Set(c.edges)
	return func(way evidence.Pair) bool { return edges[edgeOf(way)] }
}

// ReverseWorks reports whether the same thing works on every way back.
func (c *Cut) ReverseWorks() bool {
	return !slices.ContainsFunc(c.edges, func(e edge) bool { return !c.failures[0].works(e.reverse()) })
}

// Place returns the cut's hub, if it has one.
func (c *Cut) Place() finding.Place {
	hub, egress, ingress := c.Hub()
	if hub == nil {
		return finding.Place{}
	}
	place := finding.Place{Node: hub.GetName()}
	if links := each.Distinct(c.Probes, func(p *evidence.Probe) *pb.Link { return p.EndAt(hub).Link }); len(links) == 1 {
		place.Interface = links[0].GetName()
	}
	return place.Facing(egress, ingress)
}

// Where says between which nodes the cut lies.
func (c *Cut) Where() string {
	senders, receivers := say.Nodes(each.Map(c.edges, hubOf(false))), say.Nodes(each.Map(c.edges, hubOf(true)))
	switch hub, egress, ingress := c.Hub(); {
	case egress && ingress && len(c.edges) > 2:
		return "on the way to and from " + hub.GetName()
	case egress && ingress:
		return fmt.Sprintf("both ways between %s and %s", hub.GetName(), say.Peers(hub, c.Probes))
	case senders == receivers:
		return "on the way between " + senders
	default:
		return fmt.Sprintf("on the way from %s to %s", senders, receivers)
	}
}
