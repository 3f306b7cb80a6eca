package loss

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/stats"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

const (
	// flowsPerErraticPath makes it unlikely that a path which loses half its flows looks dead.
	flowsPerErraticPath = 16
	// repeatedFlows is how many flows that failed, and that passed, an address sends again.
	repeatedFlows = 32
	// A run sends more flows on at most so many paths, and from and to so many addresses.
	mostWidenedPaths     = 4096
	mostWidenedEndpoints = 256
)

type seeker struct {
	*check.Planner
	widenedPaths                map[evidence.Path]bool
	widenedEndpoints            map[*evidence.Endpoint]bool
	pathsLeft, endpointsLeft    allowance
	widenedOnce, repeated, slow bool
}

func newPlan(p *check.Planner) func() {
	s := &seeker{
		Planner: p, widenedPaths: map[evidence.Path]bool{}, widenedEndpoints: map[*evidence.Endpoint]bool{},
		pathsLeft: mostWidenedPaths, endpointsLeft: mostWidenedEndpoints,
	}
	return func() {
		switch {
		case s.IsFirst():
			s.survey()
			return
		case s.IsFollowUp():
			s.examineLoss()
		}
		if s.Round.Empty() && !s.slow { // No other check has anything left to ask.
			s.slow = true
			s.sendSlowly()
		}
	}
}

// survey looks for what one flow on each path cannot show.
func (s *seeker) survey() {
	swept := map[check.Side]int{}
	for pair, ports := range s.Pairs() {
		flows := each.Count(ports, func(p port.Port) bool { return p.Number != 0 })
		swept[check.Side{Endpoint: pair.From}] += flows
		swept[check.Side{Endpoint: pair.To, Inbound: true}] += flows
	}
	budget := func(side check.Side) int {
		if slaves := len(side.Stack.Slaves); side.Inbound && slaves > 0 { // Only witnessed flows show which slave the switch picks.
			return check.Flows * s.Effort * slaves / 2
		}
		return check.Flows*s.Effort - swept[side]
	}
	s.TopUp(budget, func(path evidence.Path) bool { return s.Swept(path) && path.HasFlows() }, s.AddFreshFlow)

	if s.Report.GetRequest().GetPair() != nil { // Each of its paths is shown step by step.
		for path := range s.Paths() {
			if s.Swept(path) {
				s.AddFreshFlow(path)
			}
		}
	}
}

// examineLoss looks into paths that work only sometimes. One round sends more flows, there and
// around, to find what the losses share. The next repeats flows, to see whether each fares as before.
func (s *seeker) examineLoss() {
	erratic := each.Where(each.Distinct(s.Probes, check.PathOf), s.isErratic)
	if len(erratic) == 0 {
		return
	}
	troubles := map[*evidence.Endpoint]int{}
	for _, path := range erratic {
		troubles[path.Source]++
		troubles[path.Destination]++
	}
	suspects := slices.Clone(erratic)
	for doubt := range s.Doubts() {
		if troubles[doubt.Source]+troubles[doubt.Destination] > 0 && s.Leaves(doubt.Path) {
			suspects = append(suspects, doubt.Path)
		}
	}

	before := len(s.Round.Orders)
	s.widenPaths(suspects)
	s.widenEndpoints(troubles)
	// Chance keeps turning up new erratic paths on a lossy network, so widening is given two rounds.
	if widened := len(s.Round.Orders) > before; widened && !s.widenedOnce {
		s.widenedOnce = true
	} else if !s.repeated {
		s.repeated = true
		s.repeatFlows(erratic)
	}
}

func (s *seeker) widenPaths(suspects []evidence.Path) {
	sample := check.NewQuota(check.SampledPaths)
	due := each.Unique(each.Where(suspects, func(path evidence.Path) bool { return sample.Admits(path) && !s.widenedPaths[path] }))
	granted := s.pathsLeft.grant(len(due))
	for i := range granted {
		path := due[i*len(due)/granted] // from all along them
		s.widenedPaths[path] = true
		for range flowsPerErraticPath {
			s.AddFreshFlow(path)
		}
	}
}

// widenEndpoints takes the addresses with the most erratic paths, if it cannot take all that have one.
func (s *seeker) widenEndpoints(troubles map[*evidence.Endpoint]int) {
	due := each.Where(s.Endpoints, func(e *evidence.Endpoint) bool { return troubles[e] > 0 && !s.widenedEndpoints[e] })
	if granted := s.endpointsLeft.grant(len(due)); granted < len(due) {
		slices.SortStableFunc(due, func(a, b *evidence.Endpoint) int { return troubles[b] - troubles[a] })
		due = due[:granted]
	}
	suits := func(path evidence.Path) bool { return s.Works(path) && path.HasFlows() }
	for _, e := range due {
		s.widenedEndpoints[e] = true
		for _, inbound := range []bool{false, true} {
			for _, path := range s.Spread(check.Side{Endpoint: e, Inbound: inbound}, check.Flows, suits) {
				s.AddFreshFlow(path)
			}
		}
	}
}

// isErratic reports whether small packets have both got through and been lost on a path.
func (s *seeker) isErratic(path evidence.Path) bool {
	return s.losesSmall(path) && !s.isRuled(path) && (s.Works(path) || s.carriesSomeFrames(path) || s.carriesSomeSYNs(path))
}

func (s *seeker) losesSmall(path evidence.Path) bool {
	// A doubt about who answered is no loss.
	if doubt, doubted := s.Doubt(path); doubted && !path.Proxied() && doubt.Outcome != pb.Outcome_OUTCOME_ANSWERED && doubt.Outcome != pb.Outcome_OUTCOME_REFUSED {
		return true
	}
	return slices.ContainsFunc(s.On(path), func(p *evidence.Probe) bool {
		lostFlow := p.Purpose() == pb.Purpose_PURPOSE_FLOW && p.LastSeen == evidence.WireOut
		return p.Ordinary() && p.Lost() || !p.Padded() && lostFlow
	})
}

// isRuled reports whether a known rule drops or limits a path. More probes would add nothing, and may prolong a ban.
func (s *seeker) isRuled(path evidence.Path) bool {
	return slices.ContainsFunc(s.On(path), func(p *evidence.Probe) bool {
		match := p.Trace.GetAtDestination().GetFirewall()
		return evidence.Blocks(match) || match.GetAction() == pb.FirewallAction_FIREWALL_ACTION_LIMIT
	})
}

// carriesSomeFrames reports whether frames have both got through and been lost on a path that waits for a MAC.
func (s *seeker) carriesSomeFrames(path evidence.Path) bool {
	frames := each.Where(s.On(path), (*evidence.Probe).Framed)
	return s.Stalled(path) &&
		slices.ContainsFunc(frames, func(frame *evidence.Probe) bool { return !frame.Padded() && frame.Carried() }) &&
		slices.ContainsFunc(frames, func(frame *evidence.Probe) bool { return frame.LastSeen == evidence.WireOut })
}

// carriesSomeSYNs reports whether crafted SYNs have both got through and been lost on a path.
func (s *seeker) carriesSomeSYNs(path evidence.Path) bool {
	lost := stats.Of(each.Where(s.On(path), func(p *evidence.Probe) bool { return p.Ordinary() && p.Crafted() }), (*evidence.Probe).Lost)
	return lost.Hits > 0 && !lost.All()
}

// repeatFlows takes the newest first, and a few from each path in turn, so that the sample spans the paths.
func (s *seeker) repeatFlows(erratic []evidence.Path) {
	samples := map[bool]check.Quota{true: check.NewQuota(repeatedFlows), false: check.NewQuota(repeatedFlows)}
	queues := each.Map(each.Where(erratic, evidence.Path.HasFlows), func(path evidence.Path) []*evidence.Probe {
		return each.Where(s.On(path), func(p *evidence.Probe) bool { return p.Ordinary() && p.Purpose() == pb.Purpose_PURPOSE_FLOW })
	})
	for turn := 1; len(queues) > 0; turn++ {
		queues = each.Where(queues, func(queue []*evidence.Probe) bool { return len(queue) >= turn })
		for _, queue := range queues {
			if p := queue[len(queue)-turn]; samples[p.Lost()].Admits(p.Path) {
				s.AddFlow(p.Flow(), pb.Purpose_PURPOSE_REPEAT)
			}
		}
	}
}

// allowance is what a run may spend on one kind of step. Quotas bound each address, and this bounds
// their sum: one lossy host troubles every peer that it has.
type allowance int

// grant returns how many of the wanted steps a round may take. It leaves half for later rounds.
func (a *allowance) grant(wanted int) int {
	granted := min(wanted, int(*a)/2)
	*a -= allowance(granted)
	return granted
}
