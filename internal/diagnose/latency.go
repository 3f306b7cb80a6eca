package diagnose

import (
	"fmt"
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// trip is the least round trip of a pair.
type trip struct {
	pair
	took time.Duration
}

func (t trip) ends() [2]device       { return [2]device{deviceOf(t.From), deviceOf(t.To)} }
func (t trip) touches(v device) bool { return deviceOf(t.From) == v || deviceOf(t.To) == v }

// slowTrips gives one finding to each set of slow pairs that hang together.
func slowTrips(d *diagnosis) {
	confirmed := setOf(slices.Collect(d.SlowPairs()))
	if d.Limits().LatencyAsked {
		d.noteUntimed(confirmed)
	}
	if len(confirmed) == 0 {
		return
	}
	var slow []trip
	quick := map[device]bool{} // It has a peer within the limit.
	for way, took := range d.RoundTrips() {
		if confirmed[way] {
			slow = append(slow, trip{way, took})
		} else if took <= d.Limits().Latency && !confirmed[way.Reverse()] {
			quick[deviceOf(way.From)], quick[deviceOf(way.To)] = true, true
		}
	}
	for _, t := range tangles(slow) {
		d.describeTangle(t, quick)
	}
}

// tangle is slow pairs that are connected by their ends.
type tangle struct {
	trips []trip
	// sides divides the ends so that every pair crosses over, unless mixed says that this cannot be done.
	sides [2][]device
	mixed bool
}

func tangles(slow []trip) (found []tangle) {
	from := each.Index(slow, func(t trip) device { return deviceOf(t.From) })
	to := each.Index(slow, func(t trip) device { return deviceOf(t.To) })
	side := map[device]int{}
	for _, first := range slow {
		start := deviceOf(first.From)
		if _, seen := side[start]; seen {
			continue
		}
		var t tangle
		side[start] = 0
		for queue := []device{start}; len(queue) > 0; queue = queue[1:] {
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

func (d *diagnosis) describeTangle(t tangle, quick map[device]bool) {
	list := func(devices []device) string {
		return nodeList(each.Map(devices, func(v device) *node { return v.node }))
	}
	all := slices.Concat(t.sides[0], t.sides[1])
	laggards := each.Where(all, func(v device) bool { return !quick[v] })
	lags := setOf(laggards)
	switch lone := !t.mixed && len(t.sides[0]) == 1; {
	case lone && len(t.sides[1]) > 1 && lags[t.sides[0][0]]:
		d.slowHost(t.sides[0][0], t.trips)
	case !t.mixed:
		d.reportSlow(new(pb.Finding), fmt.Sprintf(pick(len(all) == 2, "between %s and %s", "between %s on one side and %s on the other"),
			list(t.sides[0]), list(t.sides[1])), t.trips)
	case len(laggards) == len(all):
		d.reportSlow(new(pb.Finding), "across "+t.trips[0].From.Network, t.trips)
	case !slices.ContainsFunc(t.trips, func(x trip) bool { return !lags[deviceOf(x.From)] && !lags[deviceOf(x.To)] }):
		for _, v := range laggards {
			d.slowHost(v, each.Where(t.trips, func(x trip) bool { return x.touches(v) }))
		}
	default:
		d.reportSlow(new(pb.Finding), "among "+list(all), t.trips)
	}
}

func (d *diagnosis) slowHost(v device, trips []trip) {
	d.reportSlow(v.finding(), "to and from "+v.String(), trips)
}

func (d *diagnosis) reportSlow(finding *pb.Finding, where string, trips []trip) {
	limits := d.Limits()
	trips = slices.SortedStableFunc(slices.Values(trips), func(a, b trip) int { return int(a.took - b.took) })
	worst := trips[len(trips)-1]
	finding.Direction = pb.Direction_DIRECTION_BOTH
	finding.Message = fmt.Sprintf("round trips %s take %s, and the limit is %s", where, span(trips[len(trips)/2].took), span(limits.Latency))
	finding.Evidence = []string{
		fmt.Sprintf("Timed again and again, %s never came under the limit. The slowest is %s to %s, at best %s.",
			words.Count(len(trips), "pair"), worst.From.Node.GetName(), worst.To.Node.GetName(), span(worst.took)),
	}
	finding.Remedy = "Look for a detour, a full queue or a traffic shaper on that way. If the distance is meant, set limits.latency in the spec."
	bound := each.Where(trips, func(t trip) bool { return d.latencyBinds(t.pair) })
	c := d.add(Latency, severity(len(bound) > 0), finding)
	if len(bound) > 0 {
		trips = bound
	}
	ways := setOf(each.Map(trips, func(t trip) pair { return t.pair }))
	for way := range ways {
		c.peers[way.From.Node.GetName()], c.peers[way.To.Node.GetName()] = true, true
	}
	c.absolute, c.taints = true, func(p path) bool { return ways[p.Pair()] && d.Works(p) }
}

// latencyBinds reports whether a pair must meet the limit. A profile's is for the pairs of its own rules.
func (d *diagnosis) latencyBinds(way pair) bool {
	origin := d.policy.Spec.GetLimits().GetLatencyOrigin()
	selected := func(p path) bool {
		return slices.ContainsFunc(d.rulesOf(p), func(rule plan.Rule) bool { return rule.GetOrigin() == origin })
	}
	return d.Limits().LatencyAsked &&
		(origin == "" || slices.ContainsFunc(d.Between(way), selected) || slices.ContainsFunc(d.Between(way.Reverse()), selected))
}

// noteUntimed names the nodes with paths that work, for which the limit was neither met nor shown to be exceeded.
func (d *diagnosis) noteUntimed(confirmed map[pair]bool) {
	timed, above := map[*node]bool{}, float64(d.Limits().Latency)*(1+evidence.RoundTripError)
	var unsure, untimed []*node
	for way, took := range d.RoundTrips() {
		timed[way.From.Node], timed[way.To.Node] = true, true
		if float64(took) > above && !confirmed[way] && !confirmed[way.Reverse()] && d.latencyBinds(way) && slices.ContainsFunc(d.Between(way), d.Works) {
			unsure = append(unsure, way.From.Node)
		}
	}
	for way := range d.Pairs() {
		for _, n := range [2]*node{way.From.Node, way.To.Node} {
			if !timed[n] && d.latencyBinds(way) && slices.ContainsFunc(d.Between(way), d.Works) {
				untimed, timed[n] = append(untimed, n), true
			}
		}
	}
	if len(unsure) > 0 {
		d.leaveOpen(true, "Some round trips from %s were above the limit, and too few repeats were answered to confirm it.", nodeList(unsure))
	}
	if len(untimed) > 0 {
		d.leaveOpen(true, "The latency of %s was not checked: a datagram has no answer to time. Add a TCP port or icmp.", nodeList(untimed))
	}
}
