package trace

import (
	"maps"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// The budgets of each address, in each direction. They set a run's power to find a fault that
// only some flows meet.
const (
	// Flows is how many distinct flows an address sends and receives, the sweep's included.
	Flows = 48
	// FullSizeFlows is how many carry a packet of the full MTU.
	FullSizeFlows = 12
	// ThoroughEffort multiplies both under --thorough.
	ThoroughEffort = 8

	// fullSizeTunneled is how many full-size packets carry each kind of tunnel, which a network may size apart.
	fullSizeTunneled = 3
	// beaconsPerSubnet is how many hosts broadcast for the standbys on a subnet to hear.
	beaconsPerSubnet = 4
)

// survey looks for what one small probe on each path cannot show.
func (p *Planner) survey() {
	flows, sizes := map[side]int{}, map[side]int{}
	topUp := func(s side, tally map[side]int, budget int, suits func(evidence.Path) bool, send func(evidence.Path)) {
		if tally[s] >= budget {
			return
		}
		for _, path := range p.spread(s, budget-tally[s], suits) {
			send(path)
			for _, end := range sidesOf(path) {
				tally[end]++
			}
		}
	}
	for _, tunnel := range slices.Sorted(maps.Keys(p.tunnels)) {
		sent := map[side]int{}
		for _, inbound := range []bool{false, true} {
			for _, e := range p.ev.Endpoints {
				topUp(side{e, inbound}, sent, fullSizeTunneled*p.effort,
					func(path evidence.Path) bool { return path.Port.Protocol == tunnel && p.paddable(path) }, p.addFullSize)
			}
		}
	}
	for _, inbound := range []bool{false, true} {
		for _, e := range p.ev.Endpoints {
			s := side{e, inbound}
			flowBudget, sizeBudget := Flows*p.effort-p.sweptFlows[s], FullSizeFlows*p.effort
			if slaves := len(e.Stack.Slaves); inbound && slaves > 0 { // Only witnessed flows show which slave the switch picks.
				flowBudget, sizeBudget = Flows*p.effort*slaves/2, sizeBudget*slaves
			}
			topUp(s, flows, flowBudget, func(path evidence.Path) bool { return p.ev.Swept(path) && hasFlows(path) },
				func(path evidence.Path) { p.addFlow(evidence.Flow{Path: path}, pb.Purpose_PURPOSE_FLOW) })
			topUp(s, sizes, sizeBudget, p.paddable, p.addFullSize)
		}
	}

	for _, e := range p.ev.Endpoints {
		for _, path := range p.spread(side{e, false}, 1, func(path evidence.Path) bool { return p.ev.Swept(path) && hasFlows(path) }) {
			p.add(Order{Flow: evidence.Flow{Path: path}, Purpose: pb.Purpose_PURPOSE_SOURCE, Method: pb.Method_METHOD_UNBOUND})
		}
	}
	if p.ev.Report.GetRequest().GetPair() != nil { // Each of its paths is shown step by step.
		p.showsSteps = true
		for path := range p.ev.Paths() {
			if p.ev.Swept(path) {
				p.addFlow(evidence.Flow{Path: path}, pb.Purpose_PURPOSE_FLOW)
			}
		}
		p.showsSteps = false
	}
	p.round.Defend = each.Where(p.ev.Endpoints, func(e *evidence.Endpoint) bool { return e.Node.GetWitnessing() })
	p.planBeacons()
}

func (p *Planner) planBeacons() {
	for _, subnet := range each.GroupBy(p.round.Defend, func(e *evidence.Endpoint) netip.Prefix { return e.Masked() }) {
		if each.Count(subnet.Items, func(e *evidence.Endpoint) bool { return e.Stack.Bond != nil }) == 0 {
			continue
		}
		for i, e := range subnet.Items {
			// A bond that hears its own broadcast is not on aggregated switch ports.
			if i < beaconsPerSubnet || e.Stack.NeedsStaticAggregation() {
				p.round.Beacons = append(p.round.Beacons, e)
			}
		}
	}
}
