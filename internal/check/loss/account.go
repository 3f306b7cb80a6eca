package loss

import (
	"math"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/stats"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// This file finds the parts of the network that erratic losses have in common. Of the accounts
// that could be given, it takes the one under which the observations are likeliest, with a price
// for each region that it needs.

const (
	// regionPrice is the log-likelihood that a region must gain. It is about the log of the number
	// of regions on offer, so that chance seldom pays it.
	regionPrice = 8
	// strayPrice is the log-likelihood that it costs to call a loss a stray: one in a thousand.
	strayPrice = 6.9
)

// sample is the legs of one pair and port.
type sample struct {
	loss    stats.Rate
	regions []int // positions among the candidates
}

// lossyRegions returns the best account of the losses among legs.
func lossyRegions(legs []evidence.Leg) []region {
	// Only a region that holds a loss can account for any.
	var candidates []region
	positions := map[region]int{}
	for _, l := range each.Where(legs, evidence.Leg.IsLost) {
		for _, r := range regionsOf(l.Pair, l.Probe.Port) {
			if _, known := positions[r]; !known {
				positions[r], candidates = len(candidates), append(candidates, r)
			}
		}
	}
	type key struct {
		evidence.Pair
		port.Port
	}
	samples := each.Map(each.GroupBy(legs, func(l evidence.Leg) key { return key{l.Pair, l.Probe.Port} }), func(g each.Group[key, evidence.Leg]) sample {
		s := sample{loss: stats.Of(g.Items, evidence.Leg.IsLost)}
		for _, r := range regionsOf(g.Key.Pair, g.Key.Port) {
			if position, known := positions[r]; known {
				s.regions = append(s.regions, position)
			}
		}
		return s
	})
	// Greed alone would take one wide region for two separate faults, so each width gets a turn.
	var best []region
	bestGain := 0.0
	for widest := onePair; widest <= wholeNetwork; widest++ {
		if regions, gain := greedyAccount(candidates, samples, widest); gain > bestGain+1e-9 {
			best, bestGain = regions, gain
		}
	}
	if divided, gain := bestGroups(legs); gain > bestGain {
		return []region{{extent: twoGroups, groups: divided}}
	}
	return best
}

// gainOf returns how much likelier a region's losses are at a rate of its own than as strays, less its price.
func gainOf(loss stats.Rate) float64 {
	return loss.LogLikelihood() + strayPrice*float64(loss.Hits) - regionPrice
}

// greedyAccount takes the region that gains most, and its samples with it, until none gains.
func greedyAccount(candidates []region, samples []sample, widest extent) (regions []region, total float64) {
	rates, gains, members := make([]stats.Rate, len(candidates)), make([]float64, len(candidates)), make([][]int, len(candidates))
	enter := func(s sample, sign int) {
		for _, r := range s.regions {
			rates[r].Hits += sign * s.loss.Hits
			rates[r].Trials += sign * s.loss.Trials
			gains[r] = 0
			if rates[r].Hits > 0 && candidates[r].extent <= widest {
				gains[r] = gainOf(rates[r])
			}
		}
	}
	var lossy []int
	for i, s := range samples {
		enter(s, +1)
		for _, r := range s.regions {
			members[r] = append(members[r], i)
		}
		if s.loss.Hits > 0 {
			lossy = append(lossy, i)
		}
	}
	for taken := make([]bool, len(samples)); ; {
		best, bestGain := 0, 0.0
		for _, i := range lossy {
			for _, r := range samples[i].regions {
				tied := math.Abs(gains[r]-bestGain) < 1e-9
				if gains[r] > 0 && (!tied && gains[r] > bestGain || tied && candidates[r].extent < candidates[best].extent) {
					best, bestGain = r, gains[r]
				}
			}
		}
		if bestGain <= 0 {
			return regions, total
		}
		regions, total = append(regions, candidates[best]), total+bestGain
		for _, i := range members[best] {
			if !taken[i] {
				enter(samples[i], -1)
				taken[i] = true
			}
		}
		lossy = slices.DeleteFunc(lossy, func(i int) bool { return taken[i] })
	}
}
