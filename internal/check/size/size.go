// Package size asks whether each pair carries a packet as large as its sender's MTU, and finds the limit where it does not.
package size

import (
	"github.com/probemesh/probemesh/internal/check"
)

// Check is packet size.
var Check = check.Check{
	Plan: newPlan,
	Rules: []check.Rule{
		{Rank: check.HostMTU, Find: undersizedLinks},
		{Rank: check.HostMTU, Find: narrowRouters},
		{Rank: check.HostMTU, Find: mtuMismatches},
		{Rank: check.PathMTU, Find: blackHoles},
	},
	Prove:   proveSize,
	Caveats: caveats,
}
