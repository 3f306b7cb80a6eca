package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/disjoint"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

// partitions finds networks that have fallen into groups which exchange nothing.
func partitions(d *diagnosis) {
	var found []split
	for _, network := range each.GroupBy(d.openWhere(lostBetweenHosts), networkOf) {
		sides := d.sides(network.Key)
		across := each.Where(network.Items, func(p *probe) bool { return sides.Root(p.Source.Node) != sides.Root(p.Destination.Node) })
		var nodes []*node
		for _, p := range across {
			nodes = append(nodes, p.Source.Node, p.Destination.Node)
		}
		groups := each.GroupBy(each.Distinct(nodes, each.Itself), sides.Root)
		crowded := each.Count(groups, func(g each.Group[*node, *node]) bool { return len(g.Items) > 1 })
		stalled := slices.ContainsFunc(across, func(p *probe) bool { return p.Place.Stalled() })
		// Lone hosts that find their neighbours are behind a rule, and two hosts are a pair.
		if crowded < 2 && (!stalled || len(groups) < 3 && crowded == 0) {
			continue
		}

		lists := each.Map(groups, func(g each.Group[*node, *node]) []string { return sortedNames(g.Items) })
		slices.SortFunc(lists, func(a, b []string) int { return words.CompareNames(a[0], b[0]) })
		this := split{nodes: each.Distinct(nodes, each.Itself), sides: sides}
		if i := slices.IndexFunc(found, this.matches); i >= 0 { // Both address families of a segment fall apart together.
			d.explain(found[i].cause, across)
			continue
		}
		this.cause = d.fail(Partition, &pb.Finding{
			Direction: pb.Direction_DIRECTION_BOTH,
			Message:   fmt.Sprintf("%s is split into %d groups that cannot reach each other", network.Key, len(groups)),
			Evidence:  partitionEvidence(lists, across, stalled),
			Remedy:    "Find what each group shares, such as a switch, a VLAN or a router, and check the links and rules between them.",
		})
		d.explain(this.cause, across)
		found = append(found, this)
	}
}

// split is how one network has fallen apart.
type split struct {
	nodes []*node
	sides disjoint.Sets[*node]
	cause *cause
}

// matches reports whether two splits divide the nodes that they share, and divide them alike.
func (s split) matches(other split) bool {
	theirs := setOf(other.nodes)
	shared := each.Where(s.nodes, func(n *node) bool { return theirs[n] })
	together := len(each.Distinct(shared, func(n *node) [2]*node { return [2]*node{s.sides.Root(n), other.sides.Root(n)} }))
	return together > 1 && together == len(each.Distinct(shared, s.sides.Root)) && together == len(each.Distinct(shared, other.sides.Root))
}

// sides joins the nodes between which anything gets through.
func (d *diagnosis) sides(network string) disjoint.Sets[*node] {
	sides := disjoint.Sets[*node]{}
	for way := range d.Pairs() {
		if way.From.Network == network && sides.Root(way.From.Node) != sides.Root(way.To.Node) && (d.reaches(way) || d.reaches(way.Reverse())) {
			sides.Join(way.From.Node, way.To.Node)
		}
	}
	return sides
}

func partitionEvidence(groups [][]string, across []*probe, stalled bool) []string {
	const mostGroups = 8
	var lines []string
	for i, group := range groups[:min(len(groups), mostGroups)] {
		lines = append(lines, fmt.Sprintf("Group %d: %s.", i+1, words.List(group)))
	}
	return append(lines, fmt.Sprintf("Nothing crosses in either direction on %s%s.",
		portList(across), pick(stalled, ", and "+resolution(across[0].Source)+" goes unanswered", "")))
}
