package trace

import (
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

const (
	// flowsPerErraticPath makes it unlikely that a path which loses half its flows looks dead.
	flowsPerErraticPath = 16
	// repeatedFlows is how many flows that failed, and that passed, an address sends again.
	repeatedFlows = 32
	// A run sends more flows on at most so many paths, and from and to so many addresses.
	mostWidenedPaths     = 4096
	mostWidenedEndpoints = 256
	// Paced probes stay under the five a second that strict hosts allow.
	pacedProbes = 12
	pacedGap    = 220 * time.Millisecond
)

// examineLoss looks into paths that work only sometimes. One round sends more flows, there and
// around, to find what the losses share. The next repeats flows, to see whether each fares as before.
func (p *Planner) examineLoss() {
	erratic := p.erraticPaths()
	troubles := map[*evidence.Endpoint]int{}
	for _, path := range erratic {
		troubles[path.Source]++
		troubles[path.Destination]++
	}
	before := len(p.round.Orders)

	var nearby []evidence.Path
	for _, doubt := range p.ev.Doubts {
		if troubles[doubt.Source]+troubles[doubt.Destination] > 0 && p.leaves(doubt.Path) {
			nearby = append(nearby, doubt.Path)
		}
	}
	p.widenPaths(slices.Concat(erratic, nearby))
	p.widenEndpoints(troubles)
	// Chance keeps turning up new erratic paths on a lossy network, so widening is given two rounds.
	if widened := len(p.round.Orders) > before; len(erratic) > 0 &&
		(!widened || !p.first(step{name: "widened"})) && p.first(step{name: "repeat flows"}) {
		p.repeatFlows(erratic)
	}
}

func (p *Planner) widenPaths(suspects []evidence.Path) {
	sample := newQuota(sampledPaths)
	due := each.Distinct(each.Where(suspects, func(path evidence.Path) bool {
		return sample.admits(path) && !p.done[step{name: "widen", path: path}]
	}), each.Itself)
	for _, path := range evenly(due, p.widePaths.grant(len(due))) {
		p.done[step{name: "widen", path: path}] = true
		for range flowsPerErraticPath {
			p.addFlow(evidence.Flow{Path: path}, pb.Purpose_PURPOSE_FLOW)
		}
	}
}

// widenEndpoints takes the addresses with the most erratic paths, if it cannot take all that have one.
func (p *Planner) widenEndpoints(troubles map[*evidence.Endpoint]int) {
	widen := func(e *evidence.Endpoint) step { return step{name: "widen", side: side{Endpoint: e}} }
	due := each.Where(p.ev.Endpoints, func(e *evidence.Endpoint) bool { return troubles[e] > 0 && !p.done[widen(e)] })
	if granted := p.wideEndpoints.grant(len(due)); granted < len(due) {
		slices.SortStableFunc(due, func(a, b *evidence.Endpoint) int { return troubles[b] - troubles[a] })
		due = due[:granted]
	}
	for _, e := range due {
		p.done[widen(e)] = true
		for _, s := range []side{{e, false}, {e, true}} {
			for _, path := range p.spread(s, Flows, func(path evidence.Path) bool { return p.ev.Works(path) && hasFlows(path) }) {
				p.addFlow(evidence.Flow{Path: path}, pb.Purpose_PURPOSE_FLOW)
			}
		}
	}
}

// erraticPaths returns the paths on which small packets have both got through and been lost.
func (p *Planner) erraticPaths() []evidence.Path {
	return each.Where(each.Distinct(p.ev.Probes, func(probe *evidence.Probe) evidence.Path { return probe.Path }), func(path evidence.Path) bool {
		return p.losesSmall(path) && !p.ruled(path) && (p.ev.Works(path) || p.carriesFrames(path) || p.carriesCrafted(path))
	})
}

func (p *Planner) losesSmall(path evidence.Path) bool {
	// A doubt about who answered is no loss.
	if doubt, doubted := p.ev.Doubt(path); doubted && doubt.Outcome != pb.Outcome_OUTCOME_ANSWERED && doubt.Outcome != pb.Outcome_OUTCOME_REFUSED {
		return true
	}
	return slices.ContainsFunc(p.ev.On(path), func(probe *evidence.Probe) bool {
		return probe.Ordinary() && probe.Lost() ||
			!probe.Padded() && probe.Place == evidence.WireOut && probe.Trace.GetPurpose() == pb.Purpose_PURPOSE_FLOW
	})
}

// ruled reports whether a known rule drops or limits a path. More probes would add nothing, and may prolong a ban.
func (p *Planner) ruled(path evidence.Path) bool {
	return slices.ContainsFunc(p.ev.On(path), func(probe *evidence.Probe) bool {
		match := probe.Trace.GetAtDestination().GetFirewall()
		return evidence.Blocks(match) || match.GetAction() == pb.FirewallAction_FIREWALL_ACTION_LIMIT
	})
}

// carriesFrames reports whether frames have both got through and been lost on a path that waits for a MAC.
func (p *Planner) carriesFrames(path evidence.Path) bool {
	frames := each.Where(p.ev.On(path), (*evidence.Probe).Framed)
	return p.stalled(path) &&
		slices.ContainsFunc(frames, func(frame *evidence.Probe) bool { return !frame.Padded() && frame.Carried() }) &&
		slices.ContainsFunc(frames, func(frame *evidence.Probe) bool { return frame.Place == evidence.WireOut })
}

// carriesCrafted reports whether crafted SYNs have both got through and been lost on a path.
func (p *Planner) carriesCrafted(path evidence.Path) bool {
	crafted := each.Where(p.ev.On(path), func(probe *evidence.Probe) bool { return probe.Ordinary() && !probe.BySocket() })
	lost := each.Count(crafted, (*evidence.Probe).Lost)
	return 0 < lost && lost < len(crafted)
}

func (p *Planner) repeatFlows(erratic []evidence.Path) {
	samples := map[bool]quota{true: newQuota(repeatedFlows), false: newQuota(repeatedFlows)}
	// Newest first and a few from each path in turn, so that the sample spans the paths.
	queues := each.Map(erratic, func(path evidence.Path) []*evidence.Probe {
		return each.Where(p.ev.On(path), func(probe *evidence.Probe) bool {
			return probe.Ordinary() && probe.Trace.GetPurpose() == pb.Purpose_PURPOSE_FLOW && hasFlows(path)
		})
	})
	for turn := 1; len(queues) > 0; turn++ {
		queues = each.Where(queues, func(queue []*evidence.Probe) bool { return len(queue) >= turn })
		for _, queue := range queues {
			if probe := queue[len(queue)-turn]; samples[probe.Lost()].admits(probe.Path) {
				p.addFlow(probe.Flow(), pb.Purpose_PURPOSE_REPEAT)
			}
		}
	}
}

// pace sends slowly where the loss may be a rate limit that the run itself has run into. It takes
// seconds, so it has a round of its own, the last.
func (p *Planner) pace() {
	if !slices.ContainsFunc(p.ev.Probes, (*evidence.Probe).Lost) || !p.first(step{name: "pace"}) {
		return
	}
	for _, paths := range diagnose.MaybeRateLimited(p.ev) {
		for i := range pacedProbes {
			order := Order{Flow: evidence.Flow{Path: paths[i%len(paths)]}, Purpose: pb.Purpose_PURPOSE_PACED, Method: pb.Method_METHOD_SOCKET}
			order.Delay = time.Duration(i+2) * pacedGap // The limit has to recover from the last round first.
			p.add(order)
		}
	}
}
