package trace

import (
	"cmp"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

const (
	// A slave that loses everything is convicted by framesPerSlave; one that loses some needs more.
	framesPerSlave      = 16
	moreFramesPerSlave  = 64
	mostFramesPerSlave  = 256
	largeFramesPerSlave = 4
)

// exerciseSlaves makes every slave send and receive, whatever today's hash would pick.
func (p *Planner) exerciseSlaves() {
	bonded := each.Where(p.ev.Endpoints, func(e *evidence.Endpoint) bool { return e.Stack.Bond != nil })
	if len(bonded) == 0 {
		return
	}
	legs := map[side][]evidence.Leg{}
	for _, probe := range p.ev.Probes {
		for _, leg := range probe.Legs() {
			for _, s := range [2]side{{leg.From, false}, {leg.To, true}} {
				if s.Stack.Bond != nil {
					legs[s] = append(legs[s], leg)
				}
			}
		}
	}
	for _, e := range bonded {
		for _, s := range []side{{e, false}, {e, true}} {
			lossy := slices.ContainsFunc(legs[s], func(leg evidence.Leg) bool { return leg.Lost && !leg.Probe.Padded() })
			switch {
			case s.inbound && !e.Stack.OwnMACs():
				p.coaxSwitch(s, legs[s])
			case p.first(step{name: "slaves", side: s}):
				p.pinEach(s, framesPerSlave*p.effort, largeFramesPerSlave)
			case lossy && !settled(s, legs[s]) && p.first(step{name: "more on slaves", side: s}):
				p.pinEach(s, moreFramesPerSlave, 0)
			case lossy && lopsided(s, legs[s]) && p.first(step{name: "most on slaves", side: s}):
				p.pinEach(s, mostFramesPerSlave, 0)
			}
		}
	}
}

// lossShares returns, for each slave that was given small frames, the share of them that was lost.
func lossShares(s side, legs []evidence.Leg) []float64 {
	frames := each.Where(legs, func(leg evidence.Leg) bool {
		trace := leg.Probe.Trace
		return trace.GetPurpose() == pb.Purpose_PURPOSE_SLAVE && !leg.Reply && !leg.Probe.Padded() && s.inbound == (trace.GetAimedAt() != "")
	})
	bySlave := each.GroupBy(frames, func(leg evidence.Leg) string {
		return cmp.Or(leg.Probe.Trace.GetAimedAt(), leg.Probe.Trace.GetPinnedTo())
	})
	return each.Map(bySlave, func(slave each.Group[string, evidence.Leg]) float64 {
		return float64(each.Count(slave.Items, func(leg evidence.Leg) bool { return leg.Lost })) / float64(len(slave.Items))
	})
}

// settled reports whether some slaves lost every frame and the others none.
func settled(s side, legs []evidence.Leg) bool {
	shares := lossShares(s, legs)
	slices.Sort(shares)
	return slices.Equal(slices.Compact(shares), []float64{0, 1})
}

// lopsided reports whether one slave lost no frame, and another too few to rule out chance.
func lopsided(s side, legs []evidence.Leg) bool {
	const convincing = 0.2
	shares := lossShares(s, legs)
	return slices.Contains(shares, 0) && slices.ContainsFunc(shares, func(share float64) bool { return 0 < share && share < convincing })
}

// pinEach sends frames by each slave, or in balance-tlb and balance-alb to each slave's own MAC.
// All slaves get the same paths, so that each is the others' control.
func (p *Planner) pinEach(s side, small, large int) {
	suits := func(path evidence.Path) bool {
		return path.Witnessed() && p.leaves(path) && (!s.inbound || path.Source.OnLinkWith(path.Destination))
	}
	var orders []Order
	for _, path := range p.spread(s, small, suits) {
		orders = append(orders, Order{Flow: evidence.Flow{Path: path}, Purpose: pb.Purpose_PURPOSE_SLAVE})
	}
	for _, path := range p.spread(s, large, func(path evidence.Path) bool { return suits(path) && !path.MustBeEmpty() }) {
		orders = append(orders, Order{Flow: evidence.Flow{Path: path}, Purpose: pb.Purpose_PURPOSE_SLAVE, Size: commonSize(path)})
	}

	for _, slave := range s.Stack.Slaves {
		permitted := s.Stack.Active(slave) || s.Stack.Standby(slave) && p.ev.Report.GetRequest().GetProbeStandby()
		if !permitted {
			continue
		}
		for i, order := range orders {
			if !s.inbound {
				p.addFrame(order, slave)
				continue
			}
			order.AimedAt = slave.GetName()
			if ways := waysOut(order.Source); len(ways) > 0 {
				p.addFrame(order, ways[i/mostPeers%len(ways)])
			}
		}
	}
}

// coaxSwitch sends more flows to a bond on which some slave has not yet been seen receiving.
// The switch picks the slave, and only new flows can make it pick another.
func (p *Planner) coaxSwitch(s side, legs []evidence.Leg) {
	active := each.Where(s.Stack.Slaves, s.Stack.Active)
	unheard := func(padded bool) bool {
		return len(active) > 1 && slices.ContainsFunc(active, func(slave *pb.Link) bool {
			return !slices.ContainsFunc(legs, func(leg evidence.Leg) bool {
				return leg.Probe.Padded() == padded && slices.Contains(leg.In, slave.GetName())
			})
		})
	}
	if unheard(false) && p.first(step{name: "coax", side: s}) {
		for _, path := range p.spread(s, Flows*len(active)/2, p.leaves) {
			p.addFlow(evidence.Flow{Path: path}, pb.Purpose_PURPOSE_FLOW)
		}
	}
	if unheard(true) && p.first(step{name: "coax large", side: s}) {
		for _, path := range p.spread(s, FullSizeFlows*len(active), p.paddable) {
			p.addFullSize(path)
		}
	}
}
