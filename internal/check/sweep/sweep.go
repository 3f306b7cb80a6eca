// Package sweep asks whether each path carries a small packet, and for TCP what follows its
// handshake. It names what stops those that do not.
package sweep

import (
	"slices"

	"github.com/probemesh/probemesh/internal/check"
)

// Check is the sweep.
var Check = check.Check{
	Plan: newPlan,
	Rules: []check.Rule{
		{Rank: check.Listeners, Find: misboundServices},
		{Rank: check.Listeners, Find: absentServices},
		{Rank: check.Listeners, Find: deadControlPlane},
		{Rank: check.Dropper, Find: checksumErrors},
		{Rank: check.Dropper, Find: droppingFilters},
		{Rank: check.Dropper, Find: ipsecPolicies},
		{Rank: check.Filtering, Find: filteredNeighbors},
		{Rank: check.Filtering, Find: blockedNodePorts},
		{Rank: check.Filtering, Find: staleEntries},
		{Rank: check.Filtering, Find: divertedProbes},
		{Rank: check.Filtering, Find: oneWayGateways},
		{Rank: check.Filtering, Find: kernelDrops},
		{Rank: check.Filtering, Find: limitingFirewalls},
		{Rank: check.Filtering, Find: forwardedPorts},
		{Rank: check.Filtering, Find: blockingFirewalls},
		{Rank: check.Filtering, Find: stalledServices},
		{Rank: check.DeadLink, Find: deadLinks},
		{Rank: check.DeadLink, Find: partitions},
		{Rank: check.DeadLink, Find: outages},
		{Rank: check.Block, Find: networkBlocks},
		{Rank: check.Block, Find: unresolvedNeighbors},
		{Rank: check.Block, Find: hostsThatDropFollowUps},
		{Rank: check.Block, Find: lostFollowUps},
		{Rank: check.Block, Find: answeredOnTheWay},
		{Rank: check.Rewriting, Find: rewrittenSources},
		{Rank: check.Rewriting, Find: strayDefaultSources},
		{Rank: check.Coverage, Find: unexpectedlyOpen},
		{Rank: check.Remarks, Find: dropEvidence},
	},
	Prove:        proveReach,
	ProveBlocked: proveBlocked,
	Caveats: func(c *check.Case) []check.Caveat {
		return slices.Concat(blocksAsExpected(c), healedSplit(c), closedPorts(c), unansweredNodePorts(c), middleboxes(c), distrustedPaths(c), busyHosts(c))
	},
}
