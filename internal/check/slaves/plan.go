package slaves

import (
	"cmp"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

const (
	// A slave that loses everything is convicted by framesPerSlave; one that loses some needs more.
	framesPerSlave      = 16
	moreFramesPerSlave  = 64
	mostFramesPerSlave  = 256
	largeFramesPerSlave = 4
)

// planner takes each of its steps once for a side.
type planner struct {
	*check.Planner
	pinned, pinnedMore, pinnedMost, coaxed, coaxedLarge check.Steps[check.Side]
}

func plan(run *check.Planner) func() {
	type steps = check.Steps[check.Side]
	p := &planner{Planner: run, pinned: steps{}, pinnedMore: steps{}, pinnedMost: steps{}, coaxed: steps{}, coaxedLarge: steps{}}
	return func() {
		switch {
		case p.IsFirst():
			addBeacons(run)
		case p.IsFollowUp():
			p.exerciseSlaves()
		}
	}
}

func isBonded(e *evidence.Endpoint) bool { return e.Stack.Bond != nil }

// exerciseSlaves makes every slave send and receive, whatever today's hash would pick.
func (p *planner) exerciseSlaves() {
	bonded := each.Where(p.Endpoints, isBonded)
	if len(bonded) == 0 {
		return
	}
	legs := legsOfBonds(p.Probes)
	for _, e := range bonded {
		for _, s := range []check.Side{{Endpoint: e}, {Endpoint: e, Inbound: true}} {
			p.exercise(s, legs[s])
		}
	}
}

func legsOfBonds(probes []*evidence.Probe) map[check.Side][]evidence.Leg {
	legs := map[check.Side][]evidence.Leg{}
	for _, probe := range probes {
		for _, l := range probe.Legs() {
			for _, s := range [2]check.Side{{Endpoint: l.From}, {Endpoint: l.To, Inbound: true}} {
				if isBonded(s.Endpoint) {
					legs[s] = append(legs[s], l)
				}
			}
		}
	}
	return legs
}

func (p *planner) exercise(s check.Side, legs []evidence.Leg) {
	lossy := slices.ContainsFunc(legs, func(l evidence.Leg) bool { return l.Lost && l.Small() })
	switch {
	case s.Inbound && !s.Stack.OwnMACs():
		p.coaxSwitch(s, legs)
	case p.pinned.First(s):
		p.pinEach(s, framesPerSlave*p.Effort, largeFramesPerSlave)
	case lossy && !settled(lossShares(s, legs)) && p.pinnedMore.First(s):
		p.pinEach(s, moreFramesPerSlave, 0)
	case lossy && lopsided(lossShares(s, legs)) && p.pinnedMost.First(s):
		p.pinEach(s, mostFramesPerSlave, 0)
	}
}

// lossShares returns, for each slave that was given small frames, the share of them that was lost.
func lossShares(s check.Side, legs []evidence.Leg) (shares []float64) {
	frames := each.Where(legs, func(l evidence.Leg) bool {
		testsThisSide := s.Inbound == (l.AimedAt() != "")
		return l.Probe.Trace.GetPurpose() == pb.Purpose_PURPOSE_SLAVE && !l.Reply && l.Small() && testsThisSide
	})
	slaveOf := func(l evidence.Leg) string { return cmp.Or(l.AimedAt(), l.Probe.Trace.GetPinnedTo()) }
	for _, slave := range each.GroupBy(frames, slaveOf) {
		shares = append(shares, lossOf(slave.Items).Share())
	}
	return shares
}

// settled reports whether some slaves lost every frame and the others none.
func settled(shares []float64) bool {
	slices.Sort(shares)
	return slices.Equal(slices.Compact(shares), []float64{0, 1})
}

// lopsided reports whether one slave lost no frame, and another too few to rule out chance.
func lopsided(shares []float64) bool {
	const convincing = 0.2
	return slices.Contains(shares, 0) && slices.ContainsFunc(shares, func(share float64) bool { return 0 < share && share < convincing })
}

// pinEach sends frames by each slave, or in balance-tlb and balance-alb to each slave's own MAC.
// All slaves get the same paths, so that each is the others' control.
func (p *planner) pinEach(s check.Side, small, large int) {
	suits := func(path evidence.Path) bool {
		return path.Witnessed() && p.Leaves(path) && (!s.Inbound || path.Source.OnLinkWith(path.Destination))
	}
	var orders []check.Order
	for _, path := range p.Spread(s, small, suits) {
		orders = append(orders, check.Order{Flow: evidence.Flow{Path: path}, Purpose: pb.Purpose_PURPOSE_SLAVE})
	}
	for _, path := range p.Spread(s, large, func(path evidence.Path) bool { return suits(path) && !path.MustBeEmpty() }) {
		orders = append(orders, check.Order{Flow: evidence.Flow{Path: path}, Purpose: pb.Purpose_PURPOSE_SLAVE, Size: check.CommonSize(path)})
	}

	for _, slave := range s.Stack.Slaves {
		permitted := s.Stack.Active(slave) || s.Stack.Standby(slave) && p.Report.GetRequest().GetProbeStandby()
		if !permitted {
			continue
		}
		for i, order := range orders {
			if !s.Inbound {
				p.AddFrame(order, slave)
			} else if ways := check.WaysOut(order.Source); len(ways) > 0 {
				order.AimedAt = slave.GetName()
				p.AddFrame(order, ways[i/check.MostPeers%len(ways)])
			}
		}
	}
}

// coaxSwitch sends more flows to a bond on which some slave has not yet been seen receiving.
// The switch picks the slave, and only new flows can make it pick another.
func (p *planner) coaxSwitch(s check.Side, legs []evidence.Leg) {
	active := activeSlaves(s.Endpoint)
	if len(active) < 2 {
		return
	}
	missASlave := func(legs []evidence.Leg) bool {
		return slices.ContainsFunc(active, func(slave *pb.Link) bool { return !anyCameBy(legs, slave) })
	}
	isSmall := each.Index(legs, evidence.Leg.Small)
	if missASlave(isSmall[true]) && p.coaxed.First(s) {
		for _, path := range p.Spread(s, check.Flows*len(active)/2, p.Leaves) {
			p.AddFreshFlow(path)
		}
	}
	if missASlave(isSmall[false]) && p.coaxedLarge.First(s) {
		for _, path := range p.Spread(s, check.FullSizeFlows*len(active), p.Paddable) {
			p.AddFullSize(path)
		}
	}
}
