package diagnose

import (
	"math"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/port"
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
	low, high := way.From.Masked(), way.To.Masked()
	if low.Addr().Compare(high.Addr()) > 0 {
		low, high = high, low
	}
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

func (r region) holds(way pair, p port.Port) bool { return slices.Contains(regionsOf(way, p), r) }

// sample is the legs of one pair and port.
type sample struct {
	loss    rate
	regions []region
}

// lossyRegions returns the best account of the losses among legs.
func lossyRegions(legs []leg) []region {
	type key struct {
		pair
		port.Port
	}
	samples := each.Map(each.GroupBy(legs, func(l leg) key { return key{l.Pair, l.Probe.Port} }), func(g each.Group[key, leg]) sample {
		return sample{rateOf(g.Items, isLost), regionsOf(g.Key.pair, g.Key.Port)}
	})
	// Greed alone would take one wide region for two separate faults, so each width gets a turn.
	var best []region
	bestGain := 0.0
	for widest := onePair; widest <= wholeNetwork; widest++ {
		if regions, gain := greedyAccount(samples, widest); gain > bestGain+1e-9 {
			best, bestGain = regions, gain
		}
	}
	return best
}

func greedyAccount(samples []sample, widest extent) (regions []region, total float64) {
	for {
		rates := map[region]rate{}
		var offered []region
		for _, s := range samples {
			for _, r := range s.regions {
				if s.loss.hits > 0 && rates[r].hits == 0 && r.extent <= widest {
					offered = append(offered, r)
				}
				rates[r] = rate{rates[r].hits + s.loss.hits, rates[r].trials + s.loss.trials}
			}
		}
		var best region
		bestGain := 0.0
		for _, r := range offered {
			gain := rates[r].logLikelihood() + strayPrice*float64(rates[r].hits) - regionPrice
			if tied := math.Abs(gain-bestGain) < 1e-9; tied && r.extent < best.extent || !tied && gain > bestGain {
				best, bestGain = r, gain
			}
		}
		if bestGain <= 0 {
			return regions, total
		}
		regions, total = append(regions, best), total+bestGain
		samples = each.Where(samples, func(s sample) bool { return !slices.Contains(s.regions, best) })
	}
}
