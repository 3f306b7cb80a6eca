// Package rate finds links that carry far less than their siblings or peers. Under --throughput it
// measures each card and slave, each way. In any run it warns of what the cards themselves report.
package rate

import "github.com/probemesh/probemesh/internal/check"

// Check judges the transfers that a Planner has asked for. They come after all rounds of probes.
var Check = check.Check{
	Rules: []check.Rule{
		{Rank: check.Health, Find: slowLinks},
		{Rank: check.Health, Find: slowNegotiations},
		{Rank: check.Health, Find: risingErrors},
	},
	Caveats: caveats,
}
