package loss

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// trip is the least round trip of a pair.
type trip struct {
	evidence.Pair
	took time.Duration
}

func (t trip) ends() [2]evidence.Device       { return [2]evidence.Device{t.From.Device(), t.To.Device()} }
func (t trip) touches(v evidence.Device) bool { return t.From.Device() == v || t.To.Device() == v }

// tangle is slow pairs that are connected by their ends.
type tangle struct {
	trips []trip
	// sides divides the ends so that every pair crosses over, unless mixed says that this cannot be done.
	sides [2][]evidence.Device
	mixed bool
}

func tangles(slow []trip) (found []tangle) {
	from := each.Index(slow, func(t trip) evidence.Device { return t.From.Device() })
	to := each.Index(slow, func(t trip) evidence.Device { return t.To.Device() })
	side := map[evidence.Device]int{}
	for _, first := range slow {
		start := first.From.Device()
		if _, seen := side[start]; seen {
			continue
		}
		var t tangle
		side[start] = 0
		for queue := []evidence.Device{start}; len(queue) > 0; queue = queue[1:] {
			v := queue[0]
			t.sides[side[v]], t.trips = append(t.sides[side[v]], v), append(t.trips, from[v]...)
			for _, next := range slices.Concat(from[v], to[v]) {
				for _, end := range next.ends() {
					if known, seen := side[end]; !seen {
						side[end], queue = 1-side[v], append(queue, end)
					} else if end != v && known == side[v] {
						t.mixed = true
					}
				}
			}
		}
		if len(t.sides[1]) < len(t.sides[0]) {
			t.sides[0], t.sides[1] = t.sides[1], t.sides[0]
		}
		found = append(found, t)
	}
	return found
}

// slowTrips gives one finding to each set of slow pairs that hang together.
func slowTrips(c *check.Case) (found []*finding.Finding) {
	confirmed := each.Set(slices.Collect(c.SlowPairs()))
	if len(confirmed) == 0 {
		return nil
	}
	var slow []trip
	quick := map[evidence.Device]bool{} // It has a peer within the limit.
	for way, took := range c.RoundTrips() {
		if confirmed[way] {
			slow = append(slow, trip{way, took})
		} else if took <= c.Limits().Latency && !confirmed[way.Reverse()] {
			quick[way.From.Device()], quick[way.To.Device()] = true, true
		}
	}
	for _, t := range tangles(slow) {
		for _, d := range t.delays(quick) {
			found = append(found, describeDelay(c, d))
		}
	}
	return found
}

// delay is slow pairs with one cause.
type delay struct {
	place finding.Place
	where string
	trips []trip
}

func (t tangle) delays(quick map[evidence.Device]bool) []delay {
	list := func(devices []evidence.Device) string {
		return say.Nodes(each.Map(devices, func(d evidence.Device) *evidence.Node { return d.Node }))
	}
	ofHost := func(d evidence.Device) delay {
		return delay{finding.On(d), "to and from " + d.String(), each.Where(t.trips, func(x trip) bool { return x.touches(d) })}
	}
	all := slices.Concat(t.sides[0], t.sides[1])
	laggards := each.Where(all, func(d evidence.Device) bool { return !quick[d] })
	where := "among " + list(all)
	switch {
	case !t.mixed && len(all) == 2:
		where = fmt.Sprintf("between %s and %s", list(t.sides[0]), list(t.sides[1]))
	case !t.mixed && len(t.sides[0]) == 1 && !quick[t.sides[0][0]]:
		return []delay{ofHost(t.sides[0][0])}
	case !t.mixed:
		where = fmt.Sprintf("between %s on one side and %s on the other", list(t.sides[0]), list(t.sides[1]))
	case len(laggards) == len(all):
		where = "across " + t.trips[0].From.Network
	case !slices.ContainsFunc(t.trips, func(x trip) bool { return quick[x.From.Device()] && quick[x.To.Device()] }):
		return each.Map(laggards, ofHost)
	}
	return []delay{{where: where, trips: t.trips}}
}

func describeDelay(c *check.Case, d delay) *finding.Finding {
	trips := slices.SortedStableFunc(slices.Values(d.trips), func(a, b trip) int { return cmp.Compare(a.took, b.took) })
	worst, bound := trips[len(trips)-1], each.Where(trips, func(t trip) bool { return limitBinds(c, t.Pair) })
	f := &finding.Finding{
		Code: finding.Latency, Where: d.place.Facing(true, true), Harmless: len(bound) == 0,
		Message: fmt.Sprintf("round trips %s take %s, and the limit is %s", d.where, say.Span(trips[len(trips)/2].took), say.Span(c.Limits().Latency)),
		Evidence: []string{fmt.Sprintf("Timed again and again, %s never came under the limit. The slowest is %s to %s, at best %s.",
			words.Count(len(trips), "pair"), worst.From.Node.GetName(), worst.To.Node.GetName(), say.Span(worst.took))},
		Remedy: "Look for a detour, a full queue or a traffic shaper on that way. If the distance is meant, set limits.latency in the spec.",
	}
	if !f.Harmless {
		trips = bound
	}
	ways := map[evidence.Pair]bool{}
	for _, t := range trips {
		ways[t.Pair], f.Where.Peers = true, append(f.Where.Peers, t.From.Node.GetName(), t.To.Node.GetName())
	}
	f.Breaks = func(path evidence.Path) bool { return ways[path.Pair()] && c.Works(path) }
	return f
}

// limitBinds reports whether a pair must meet the limit. A profile's is for the pairs of its own rules.
func limitBinds(c *check.Case, way evidence.Pair) bool {
	origin := c.Policy.Spec.GetLimits().GetLatencyOrigin()
	if !c.Limits().LatencyAsked || origin == "" {
		return c.Limits().LatencyAsked
	}
	return slices.ContainsFunc(slices.Concat(c.Between(way), c.Between(way.Reverse())), func(path evidence.Path) bool {
		return slices.ContainsFunc(c.RulesOf(path), func(rule plan.Rule) bool { return rule.GetOrigin() == origin })
	})
}

// untimed names the nodes with paths that work, for which the limit was neither met nor shown to be exceeded.
func untimed(c *check.Case) (caveats []check.Caveat) {
	if !c.Limits().LatencyAsked {
		return nil
	}
	matters := func(way evidence.Pair) bool { return limitBinds(c, way) && c.AnyWorks(way) }
	confirmed, timed := each.Set(slices.Collect(c.SlowPairs())), map[*evidence.Node]bool{}
	above := float64(c.Limits().Latency) * (1 + evidence.RoundTripError)
	var unsure, unmeasured []*evidence.Node
	for way, took := range c.RoundTrips() {
		timed[way.From.Node], timed[way.To.Node] = true, true
		if float64(took) > above && !confirmed[way] && !confirmed[way.Reverse()] && matters(way) {
			unsure = append(unsure, way.From.Node)
		}
	}
	for way := range c.Pairs() {
		for _, n := range [2]*evidence.Node{way.From.Node, way.To.Node} {
			if !timed[n] && matters(way) {
				unmeasured, timed[n] = append(unmeasured, n), true
			}
		}
	}
	if len(unsure) > 0 {
		caveats = append(caveats, check.Unchecked(true, "Some round trips from %s were above the limit, and too few repeats were answered to confirm it.", say.Nodes(unsure)))
	}
	if len(unmeasured) > 0 {
		caveats = append(caveats, check.Unchecked(true, "The latency of %s was not checked: a datagram has no answer to time. Add a TCP port or icmp.", say.Nodes(unmeasured)))
	}
	return caveats
}
