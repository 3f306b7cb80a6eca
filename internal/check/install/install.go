// Package install finds what loses no probe today, and will break once the cluster is installed.
package install

import (
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// Check reads the hosts' descriptions, and sends nothing.
var Check = check.Check{
	Rules: []check.Rule{
		{Rank: check.Listeners, Find: takenPorts},
		{Rank: check.Health, Find: sharedIdentifiers},
		{Rank: check.Health, Find: lackingFamilies},
		{Rank: check.Health, Find: routedHostGateways},
		{Rank: check.Health, Find: unroutedServices},
		{Rank: check.Health, Find: advertisedDefaults},
	},
}

// podHosts returns the nodes that were reached, that a rule concerns, and that run pods if any do.
func podHosts(c *check.Case) []*evidence.Node {
	podless := c.Policy.Podless()
	return each.Where(c.Nodes, func(n *evidence.Node) bool {
		return n.Reached() && !podless.Has(c.Member(n)) && c.Policy.Needs(c.Member(n))
	})
}

// among returns the place of a fault that some nodes share. It is on a node only if there is one.
func among(nodes []*evidence.Node) finding.Place {
	if len(nodes) == 1 {
		return finding.Place{Node: nodes[0].GetName()}
	}
	return finding.Place{Peers: say.Names(nodes)}
}

// outsideOnly reports whether --only leaves all of some nodes out.
func outsideOnly(c *check.Case, nodes []*evidence.Node) bool {
	return c.Policy.Only != nil && !slices.ContainsFunc(nodes, func(n *evidence.Node) bool { return c.Policy.Only.Has(c.Member(n)) })
}

func hasFault(c *check.Case, n *evidence.Node, codes ...finding.Code) bool {
	return slices.ContainsFunc(c.Faults(), func(f *finding.Finding) bool { return f.Where.Node == n.GetName() && slices.Contains(codes, f.Code) })
}
