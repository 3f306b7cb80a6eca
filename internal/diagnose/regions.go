package diagnose

import (
	"cmp"
	"math"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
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

// extent is the kind of a region, from the narrowest to the widest.
type extent int

const (
	onePair extent = iota
	oneHost
	twoSubnets
	wholeNetwork
)

// region is a set of ways. A zero field does not restrict it.
type region struct {
	extent
	from, to             device
	fromSubnet, toSubnet netip.Prefix
	network              string
	bothWays             bool
	port                 port.Port
}

// regionsOf returns every region that a stream of a pair lies in, each kind's narrower ones first.
func regionsOf(way pair, p port.Port) []region {
	from, to := deviceOf(way.From), deviceOf(way.To)
	first, second := way.From, way.To
	if first.Node.GetName() > second.Node.GetName() {
		first, second = second, first
	}
	low, high := inOrder(way.From.Masked(), way.To.Masked())
	regions := []region{
		{extent: onePair, from: from, to: to},
		{extent: onePair, from: deviceOf(first), to: deviceOf(second), bothWays: true},
		{extent: oneHost, to: to},
		{extent: oneHost, from: from},
		{extent: oneHost, from: to, bothWays: true},
		{extent: oneHost, from: from, bothWays: true},
		{extent: twoSubnets, toSubnet: way.To.Masked()},
		{extent: twoSubnets, fromSubnet: way.From.Masked()},
		{extent: twoSubnets, fromSubnet: way.From.Masked(), toSubnet: way.To.Masked()},
		{extent: twoSubnets, fromSubnet: low, toSubnet: high, bothWays: true},
		{extent: wholeNetwork, network: way.From.Network},
	}
	if low == high { // What stays within a subnet crosses no router.
		regions = slices.DeleteFunc(regions, func(r region) bool { return r.extent == twoSubnets })
	}
	for _, r := range regions {
		r.port = p
		regions = append(regions, r)
	}
	return regions
}

// holds reports whether regionsOf has r. It is asked of every path of a run, and so builds nothing.
func (r region) holds(way pair, p port.Port) bool {
	if r.port != (port.Port{}) && r.port != p {
		return false
	}
	switch from, to := deviceOf(way.From), deviceOf(way.To); r.extent {
	case onePair:
		return r.from == from && r.to == to || r.bothWays && r.from == to && r.to == from
	case oneHost:
		return r.from == from || r.to == to || r.bothWays && r.from == to
	case twoSubnets:
		from, to := way.From.Masked(), way.To.Masked()
		if r.bothWays {
			from, to = inOrder(from, to)
		}
		return from != to && cmp.Or(r.fromSubnet, from) == from && cmp.Or(r.toSubnet, to) == to
	default:
		return r.network == way.From.Network
	}
}

func inOrder(a, b netip.Prefix) (low, high netip.Prefix) {
	if a.Addr().Compare(b.Addr()) > 0 {
		return b, a
	}
	return a, b
}

// sample is the legs of one pair and port.
type sample struct {
	loss    rate
	regions []int // positions among the candidates
}

// lossyRegions returns the best account of the losses among legs.
func lossyRegions(legs []leg) []region {
	// Only a region that holds a loss can account for any.
	var candidates []region
	positions := map[region]int{}
	for _, l := range each.Where(legs, isLost) {
		for _, r := range regionsOf(l.Pair, l.Probe.Port) {
			if _, known := positions[r]; !known {
				positions[r], candidates = len(candidates), append(candidates, r)
			}
		}
	}
	type key struct {
		pair
		port.Port
	}
	samples := each.Map(each.GroupBy(legs, func(l leg) key { return key{l.Pair, l.Probe.Port} }), func(g each.Group[key, leg]) sample {
		s := sample{loss: rateOf(g.Items, isLost)}
		for _, r := range regionsOf(g.Key.pair, g.Key.Port) {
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
	return best
}

// greedyAccount takes the region that gains most, and its samples with it, until none gains.
func greedyAccount(candidates []region, samples []sample, widest extent) (regions []region, total float64) {
	rates, gains, members := make([]rate, len(candidates)), make([]float64, len(candidates)), make([][]int, len(candidates))
	enter := func(s sample, sign int) {
		for _, r := range s.regions {
			rates[r] = rate{rates[r].hits + sign*s.loss.hits, rates[r].trials + sign*s.loss.trials}
			if gains[r] = 0; rates[r].hits > 0 && candidates[r].extent <= widest {
				gains[r] = rates[r].logLikelihood() + strayPrice*float64(rates[r].hits) - regionPrice
			}
		}
	}
	var lossy []int
	for i, s := range samples {
		enter(s, +1)
		for _, r := range s.regions {
			members[r] = append(members[r], i)
		}
		if s.loss.hits > 0 {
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
