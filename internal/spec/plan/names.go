package plan

import (
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

// These keep a run's look-ups in proportion to its nodes, and not to their pairs.
const (
	mostNamePairs = 64 * 64
	fewestNamed   = 4
	mostAliases   = 4 // with the node's own name
)

// NodesNamed returns how many nodes' names each node looks up, its own included.
func (p *Policy) NodesNamed() int {
	return min(len(p.Members), max(mostNamePairs/max(len(p.Members), 1), fewestNamed))
}

// namesOf returns the host names of a node and of its records.
func namesOf(m *roster.Member) []string {
	names := []string{m.GetName()}
	for _, record := range m.Records {
		names = append(append(names, record.GetName()), record.GetAliases()...)
	}
	names = each.Where(each.Distinct(names, strings.ToLower), func(name string) bool { return topology.IsHostName(name) && !IsLocalhost(name) })
	return names[:min(len(names), mostAliases)]
}

// Localhost is looked up on every node, and must lead it to itself.
const Localhost = "localhost"

// IsLocalhost reports whether a name means each host itself.
func IsLocalhost(name string) bool { return strings.HasPrefix(name+".", "localhost.") }

// NameOwners returns the node that each name stands for. A name that several have stands for none.
func (p *Policy) NameOwners() map[string]*roster.Member {
	owners := map[string]*roster.Member{}
	for _, m := range p.Members {
		for _, name := range namesOf(m) {
			if _, shared := owners[name]; shared {
				owners[name] = nil
			} else {
				owners[name] = m
			}
		}
	}
	return owners
}

// TargetNames returns the names in the endpoints' URLs. Every node looks them all up.
func (p *Policy) TargetNames() []string {
	return each.Distinct(each.Where(p.Targets, func(t Target) bool { return !t.Addr.IsValid() }), func(t Target) string { return t.Host })
}

// NodeNames returns, for each member, the other names that it looks up: its own, those of the
// members that follow it in a ring, and localhost.
func (p *Policy) NodeNames() [][]string {
	taken := p.TargetNames()
	own := each.Map(p.Members, func(m *roster.Member) []string {
		return each.Where(namesOf(m), func(name string) bool { return !slices.Contains(taken, name) })
	})
	ring, lists := slices.Concat(own, own), make([][]string, len(own))
	for i := range lists {
		lists[i] = each.Distinct(slices.Concat(ring[i:i+p.NodesNamed()]...), each.Itself)
		if !slices.Contains(taken, Localhost) {
			lists[i] = append(lists[i], Localhost)
		}
	}
	return lists
}
