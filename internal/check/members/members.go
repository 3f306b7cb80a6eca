// Package members checks who takes part in a run: which nodes are missing, cannot be reached or
// logged in to, share a name, or drop out. It is all that `probemeshctl nodes` judges.
package members

import (
	"slices"

	"github.com/probemesh/probemesh/internal/check"
)

// Check sends no probe: it reads what the coordinator met when it gathered the nodes.
var Check = check.Check{
	Rules: []check.Rule{
		{Rank: check.Presence, Find: missingNodes},
		{Rank: check.Presence, Find: unreachableNodes},
		{Rank: check.Presence, Find: failedLogins},
		{Rank: check.Presence, Find: failedPods},
		{Rank: check.Presence, Find: nameConflicts},
	},
	Caveats: func(c *check.Case) []check.Caveat {
		return slices.Concat(unprivilegedLogins(c), relayedNodes(c), unheardNodes(c), interruptedNodes(c), interruptedPods(c), nodesLeftOut(c), nodesWithoutCapture(c))
	},
}
