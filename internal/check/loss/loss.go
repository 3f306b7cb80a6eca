// Package loss finds the ways that carry some packets and lose others, and those that are slow.
package loss

import (
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// Check is loss and latency.
var Check = check.Check{
	Plan: newPlan,
	Rules: []check.Rule{
		{Rank: check.ErraticLoss, Find: erraticLoss},
		{Rank: check.Health, Find: slowTrips},
	},
	Caveats: func(c *check.Case) []check.Caveat { return slices.Concat(lossLimit(c), untimed(c), countedPorts(c)) },
}

// countedPorts says what was not sought for want of a port that takes many probes.
func countedPorts(c *check.Case) []check.Caveat {
	var starved []evidence.Path
	unsought := "Rare loss was"
	for pair := range c.Pairs() {
		if len(pair.To.Node.GetCountedPorts()) == 0 {
			continue
		}
		paths := c.Between(pair)
		working := each.Where(paths, func(path evidence.Path) bool { return path.Counted() && c.Works(path) })
		uncounted := each.Where(paths, func(path evidence.Path) bool { return !path.Counted() })
		if len(working) == 0 || slices.ContainsFunc(uncounted, evidence.Path.HasFlows) {
			continue
		}
		starved = append(starved, working...)
		if len(uncounted) == 0 {
			unsought = "Rare loss, faults of one slave and the exact packet size were"
		}
	}
	if len(starved) == 0 {
		return nil
	}
	return []check.Caveat{check.Note("%s not sought on the way to %s: a host may ban a source that connects to %s often, so each sent two SYNs at most. "+
		"Add an open port that is not counted.", unsought, say.Destinations(starved), say.PortsOn(starved))}
}
