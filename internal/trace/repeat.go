package trace

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

const (
	// mostRepeats bounds the failed paths that one round repeats.
	mostRepeats = 4096
	// freshFlows is how many other flows a failed path gets, to tell a dead path from a dead flow.
	// Each address has sampledPaths such paths in each direction.
	freshFlows   = 5
	sampledPaths = 32
	// solicitedPeers is how many neighbours, and how many routed peers, an address asks the way to.
	// As many neighbours ask for it.
	solicitedPeers = 2
)

// repeatDoubts repeats the sweep's doubts under witness. When there are very many, a sample that
// covers every address and port will do, unless repeating turns out to clear them.
func (p *Planner) repeatDoubts() {
	untraced := each.Where(p.ev.Doubts, func(doubt evidence.Doubt) bool {
		retriable := doubt.Tried() || doubt.Outcome == pb.Outcome_OUTCOME_NOT_SENT
		return retriable && !p.repeated[doubt.Path]
	})
	if len(untraced) == 0 || p.round.Number > 1 && !p.repeatsRecovered() {
		return
	}
	// Full patience outlasts a slow path, and the kernel's second try at finding a neighbour.
	p.round.Patience = max(p.round.Patience, p.patience)

	sample := newQuota(sampledPaths)
	for _, doubt := range coverFirst(untraced) {
		p.repeated[doubt.Path] = true
		flow := evidence.Flow{Path: doubt.Path}
		if !doubt.Admitted { // Otherwise the destination may hold that flow half-open, and would ignore it.
			flow.SourcePort = doubt.SourcePort
		}
		p.add(Order{Flow: flow, Purpose: pb.Purpose_PURPOSE_REPEAT, Method: pb.Method_METHOD_SOCKET})
		if p.round.Number > 1 || !sample.admits(doubt.Path) {
			continue
		}
		for range freshFlows {
			p.addFlow(evidence.Flow{Path: doubt.Path}, pb.Purpose_PURPOSE_FLOW)
		}
	}
}

// repeatBarred finds out what stops the paths that are to be blocked, and whether it stops every flow.
func (p *Planner) repeatBarred() {
	sample := newQuota(sampledPaths)
	for _, doubt := range coverFirst(each.Where(p.ev.BarredDoubts, evidence.Doubt.Tried)) {
		p.round.Patience = max(p.round.Patience, p.patience)
		p.add(Order{Flow: evidence.Flow{Path: doubt.Path}, Purpose: pb.Purpose_PURPOSE_REPEAT, Method: pb.Method_METHOD_SOCKET})
		if sample.admits(doubt.Path) {
			for range freshFlows {
				p.addFlow(evidence.Flow{Path: doubt.Path}, pb.Purpose_PURPOSE_FLOW)
			}
		}
	}
}

// retrySockets connects again where crafted SYNs get through and no connection has yet. Either
// the connections were unlucky, or something tells them apart.
func (p *Planner) retrySockets() {
	const perRound, most = 3, 7
	sample := newQuota(sampledPaths)
	for _, doubt := range p.ev.Doubts {
		probes := p.ev.On(doubt.Path)
		hopeful := slices.ContainsFunc(probes, func(probe *evidence.Probe) bool { return probe.Ordinary() && probe.Place == evidence.Delivered })
		if hopeful && !p.ev.Works(doubt.Path) && each.Count(probes, (*evidence.Probe).BySocket) < most && sample.admits(doubt.Path) {
			for range perRound {
				p.add(Order{Flow: evidence.Flow{Path: doubt.Path}, Purpose: pb.Purpose_PURPOSE_REPEAT, Method: pb.Method_METHOD_SOCKET})
			}
		}
	}
}

// solicitNextHops has both ends of a few doubted paths ask for their next hop. That tells a dead
// link from a blocked port, and a wrong neighbour entry from both.
func (p *Planner) solicitNextHops() {
	type kind struct {
		*evidence.Endpoint
		onLink bool
	}
	var ways []evidence.Pair
	asked, askers, inTouch := map[kind][]*evidence.Endpoint{}, map[*evidence.Endpoint]int{}, map[*evidence.Endpoint]bool{}
	for _, doubt := range slices.Concat(p.ev.Doubts, p.ev.BarredDoubts) {
		for _, way := range []evidence.Pair{doubt.Pair(), doubt.Pair().Reverse()} {
			k := kind{way.From, way.From.OnLinkWith(way.To)}
			if doubt.Tried() && len(asked[k]) < solicitedPeers && !slices.Contains(asked[k], way.To) {
				asked[k], ways = append(asked[k], way.To), append(ways, way)
				inTouch[way.From] = inTouch[way.From] || k.onLink && (p.answered(way) || p.answered(way.Reverse()))
			}
		}
	}
	for _, way := range ways {
		switch {
		case !way.From.OnLinkWith(way.To):
			p.round.Solicit = append(p.round.Solicit, way)
		case !inTouch[way.From] && askers[way.To] < solicitedPeers: // Otherwise the sweep has told as much.
			askers[way.To]++
			p.round.Solicit = append(p.round.Solicit, way)
		}
	}
}

// answered reports whether any of a pair's probes made the round trip in the sweep.
func (p *Planner) answered(pair evidence.Pair) bool {
	return slices.ContainsFunc(p.ev.Between(pair), func(path evidence.Path) bool { return p.ev.Swept(path) && !path.Port.IsOneWay() })
}

func (p *Planner) repeatsRecovered() bool {
	return slices.ContainsFunc(p.ev.Probes, func(probe *evidence.Probe) bool {
		return int(probe.Trace.GetRound()) == p.round.Number-1 && probe.Trace.GetPurpose() == pb.Purpose_PURPOSE_REPEAT &&
			probe.Place == evidence.Delivered && !p.ev.Swept(probe.Path)
	})
}

// coverFirst returns at most mostRepeats doubts, beyond those that it takes to have one for each
// port of each source and destination.
func coverFirst(doubts []evidence.Doubt) []evidence.Doubt {
	type end struct {
		side
		port.Port
	}
	covered := map[end]bool{}
	var covering, rest []evidence.Doubt
	for _, doubt := range doubts {
		sides := sidesOf(doubt.Path)
		from, to := end{sides[0], doubt.Port}, end{sides[1], doubt.Port}
		if covered[from] && covered[to] {
			rest = append(rest, doubt)
		} else {
			covering, covered[from], covered[to] = append(covering, doubt), true, true
		}
	}
	stride := len(rest)/mostRepeats + 1
	for i := 0; i < len(rest); i += stride {
		covering = append(covering, rest[i])
	}
	return covering
}
