// Package hosts checks how each host is set up: its links and addresses, what its records say of
// them, its routes and neighbour entries, its kernel's tables, and its clock.
package hosts

import (
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// Check asks for other holders of each address. All else it reads from the hosts' descriptions and
// from the probes of other checks.
var Check = check.Check{
	Plan: planDefence,
	Rules: []check.Rule{
		{Rank: check.HostSetup, Find: linksDown},
		{Rank: check.HostSetup, Find: missingAddresses},
		{Rank: check.HostSetup, Find: vanishedAddresses},
		{Rank: check.HostSetup, Find: inventoryMismatches},
		{Rank: check.HostSetup, Find: wrongLoginAddresses},
		{Rank: check.HostSetup, Find: clusterRangeOverlaps},

		{Rank: check.Identity, Find: localPeerAddresses},
		{Rank: check.Identity, Find: duplicateAddresses},
		{Rank: check.Identity, Find: sharedAddresses},
		{Rank: check.Identity, Find: duplicateMACs},
		{Rank: check.Identity, Find: barredCopies},

		{Rank: check.Routing, Find: divertedArrivals},
		{Rank: check.Routing, Find: routesWithoutCarrier},
		{Rank: check.Routing, Find: routesThroughPorts},
		{Rank: check.Routing, Find: prefixMismatches},
		{Rank: check.Routing, Find: reversePathFilters},
		{Rank: check.Routing, Find: routeConflicts},
		{Rank: check.Routing, Find: linksWithoutARP},
		{Rank: check.Routing, Find: withheldARP},
		{Rank: check.Routing, Find: staleNeighbors},
		{Rank: check.Routing, Find: staleRouterEntries},
		{Rank: check.Routing, Find: fullTables},

		{Rank: check.SlaveLoss, Find: muteUplinks},

		{Rank: check.Health, Find: skewedClocks},
	},
	Caveats: func(c *check.Case) []check.Caveat {
		return slices.Concat(unprovenLoginAddresses(c), unreadClocks(c), vagueClocks(c), addressesLeftOut(c), translatedAddresses(c), changedAddresses(c), expiredStandIns(c), pacedSweep(c), pacedARP(c))
	},
}

func planDefence(p *check.Planner) func() {
	return func() {
		if p.IsFirst() {
			p.Round.Defend = each.Where(p.Endpoints, func(e *evidence.Endpoint) bool { return e.Node.GetWitnessing() })
		}
	}
}

// nodesOf returns the nodes that hold some addresses, each once.
func nodesOf(endpoints []*evidence.Endpoint) []*evidence.Node {
	return each.Distinct(endpoints, func(e *evidence.Endpoint) *evidence.Node { return e.Node })
}

// lossesAt returns the unclaimed losses, of any size, to or from some addresses.
func lossesAt(c *check.Case, endpoints ...*evidence.Endpoint) []*evidence.Probe {
	return c.UnclaimedOfAnySize(func(p *evidence.Probe) bool { return slices.ContainsFunc(endpoints, p.Touches) })
}
