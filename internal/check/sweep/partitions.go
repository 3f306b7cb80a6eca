package sweep

import (
	"fmt"
	"slices"

	"github.com/probemesh/probemesh/internal/base/disjoint"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// split is how one network has fallen apart.
type split struct {
	network string
	sides   disjoint.Sets[*evidence.Node]
	across  []*evidence.Probe // the probes that were lost between the sides
	nodes   []*evidence.Node  // at their ends
}

// partitions finds networks that have fallen into groups which exchange nothing.
func partitions(c *check.Case) (found []*finding.Finding) {
	var splits []split
	lost := c.Unclaimed(func(p *evidence.Probe) bool { return p.LastSeen.BetweenHosts() })
	for _, network := range each.GroupBy(lost, func(p *evidence.Probe) string { return p.Source.Network }) {
		s := splitOf(c, network.Key, network.Items)
		if !s.isPartition() {
			continue
		}
		if i := slices.IndexFunc(splits, s.matches); i >= 0 { // Both address families of a segment fall apart together.
			found[i].Claims = append(found[i].Claims, s.across...)
		} else {
			splits, found = append(splits, s), append(found, s.describe())
		}
	}
	return found
}

// splitOf joins the nodes between which anything gets through.
func splitOf(c *check.Case, network string, lost []*evidence.Probe) split {
	s := split{network: network, sides: disjoint.Sets[*evidence.Node]{}}
	for way := range c.Pairs() {
		if way.From.Network == network && s.divides(way) && c.InTouch(way) {
			s.sides.Join(way.From.Node, way.To.Node)
		}
	}
	s.across = each.Where(lost, func(p *evidence.Probe) bool { return s.divides(p.Pair()) })
	for _, p := range s.across {
		s.nodes = append(s.nodes, p.Source.Node, p.Destination.Node)
	}
	s.nodes = each.Unique(s.nodes)
	return s
}

func (s split) divides(way evidence.Pair) bool {
	return s.sides.Root(way.From.Node) != s.sides.Root(way.To.Node)
}

func (s split) takesARP() bool {
	return slices.ContainsFunc(s.across, func(p *evidence.Probe) bool { return p.LastSeen.Stalled() })
}

// isPartition rules out lone hosts that find their neighbours, which are behind a rule, and two hosts, which are a pair.
func (s split) isPartition() bool {
	groups := each.GroupBy(s.nodes, s.sides.Root)
	crowded := each.Count(groups, func(g each.Group[*evidence.Node, *evidence.Node]) bool { return len(g.Items) > 1 })
	return crowded >= 2 || s.takesARP() && (len(groups) >= 3 || crowded == 1)
}

// matches reports whether two splits divide the nodes that they share, and divide them alike.
func (s split) matches(other split) bool {
	theirs := each.Set(other.nodes)
	shared := each.Where(s.nodes, func(n *evidence.Node) bool { return theirs[n] })
	together := len(each.Distinct(shared, func(n *evidence.Node) [2]*evidence.Node {
		return [2]*evidence.Node{s.sides.Root(n), other.sides.Root(n)}
	}))
	return together > 1 && together == len(each.Distinct(shared, s.sides.Root)) && together == len(each.Distinct(shared, other.sides.Root))
}

func (s split) describe() *finding.Finding {
	const mostGroups = 8
	groups := each.Map(each.GroupBy(s.nodes, s.sides.Root), func(g each.Group[*evidence.Node, *evidence.Node]) []string { return say.Names(g.Items) })
	slices.SortFunc(groups, func(a, b []string) int { return words.CompareNames(a[0], b[0]) })
	f := &finding.Finding{
		Code: finding.Partition, Where: finding.Place{}.Facing(true, true), Claims: s.across,
		Message: fmt.Sprintf("%s is split into %d groups that cannot reach each other", s.network, len(groups)),
		Remedy:  "Find what each group shares, such as a switch, a VLAN or a router, and check the links and rules between them.",
	}
	for i, group := range each.AtMost(mostGroups, groups) {
		f.Evidence = append(f.Evidence, fmt.Sprintf("Group %d: %s.", i+1, words.List(group)))
	}
	crossing := "Nothing crosses in either direction on " + say.Ports(s.across)
	if s.takesARP() {
		crossing += ", and " + say.Resolution(s.across[0].Source.Addr()) + " goes unanswered"
	}
	f.Evidence = append(f.Evidence, crossing+".")
	return f
}
