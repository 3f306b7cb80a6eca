package sweep

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

const (
	// freshFlows is how many other flows a failed path gets, to tell a dead path from a dead flow.
	freshFlows = 5
	// framesPerStall is how many frames go on a path whose neighbour does not answer.
	framesPerStall = 3
)

// repeater plans the probes that look into what the sweep left in doubt.
type repeater struct {
	*check.Planner
	repeated, bypassed, confirmed check.Steps[evidence.Path]
}

func newPlan(p *check.Planner) func() {
	r := repeater{p, check.Steps[evidence.Path]{}, check.Steps[evidence.Path]{}, check.Steps[evidence.Path]{}}
	return func() {
		switch {
		case r.IsFirst():
			r.repeatDoubts()
			r.repeatBarred()
			r.solicitNextHops()
			r.learnDefaultSources()
		case r.IsFollowUp():
			r.repeatDoubts()
			r.retrySockets()
			r.confirmBySocket()
			r.bypassNeighbors()
		}
	}
}

// repeatDoubts repeats the sweep's doubts under witness. When there are very many, a sample that
// covers every address and port will do, unless repeating turns out to clear them.
func (r repeater) repeatDoubts() {
	if !r.IsFirst() && !r.repeatsRecovered() {
		return
	}
	due := coverFirst(each.Among(r.Doubts(), func(doubt evidence.Doubt) bool {
		return (doubt.Tried() || doubt.Outcome == pb.Outcome_OUTCOME_NOT_SENT) && !doubt.Interrupted() && !r.repeated[doubt.Path]
	}))
	if len(due) == 0 {
		return
	}
	r.BePatient()
	sample := check.NewQuota(check.SampledPaths)
	for _, doubt := range due {
		r.repeated[doubt.Path] = true
		flow := evidence.Flow{Path: doubt.Path}
		if !doubt.Admitted { // Otherwise the destination may hold that flow half-open, and would ignore it.
			flow.SourcePort = doubt.SourcePort()
		}
		r.Add(check.Order{Flow: flow, Purpose: pb.Purpose_PURPOSE_REPEAT, Method: pb.Method_METHOD_SOCKET})
		if r.IsFirst() && sample.Admits(doubt.Path) {
			r.addFreshFlows(doubt.Path)
		}
	}
}

func (r repeater) addFreshFlows(path evidence.Path) {
	for range freshFlows {
		r.AddFreshFlow(path)
	}
}

func (r repeater) repeatsRecovered() bool {
	return slices.ContainsFunc(r.Probes, func(p *evidence.Probe) bool {
		lastRound := int(p.Trace.GetRound()) == r.Round.Number-1
		return lastRound && p.Purpose() == pb.Purpose_PURPOSE_REPEAT && p.LastSeen == evidence.Delivered && !r.Swept(p.Path)
	})
}

// repeatBarred finds out what stops the paths that are to be blocked, and whether it stops every flow.
func (r repeater) repeatBarred() {
	sample := check.NewQuota(check.SampledPaths)
	due := each.Among(r.BarredDoubts(), func(doubt evidence.Doubt) bool { return doubt.Tried() && !doubt.Interrupted() })
	for _, doubt := range coverFirst(due) {
		r.BePatient()
		r.AddSocket(doubt.Path, pb.Purpose_PURPOSE_REPEAT)
		if sample.Admits(doubt.Path) {
			r.addFreshFlows(doubt.Path)
		}
	}
}

// retrySockets connects again where crafted SYNs get through and no connection has yet. Either
// the connections were unlucky, or something tells them apart.
func (r repeater) retrySockets() {
	const perRound, most = 3, 7
	sample := check.NewQuota(check.SampledPaths)
	for doubt := range r.Doubts() {
		probes := r.On(doubt.Path)
		hopeful := slices.ContainsFunc(probes, func(p *evidence.Probe) bool { return p.Ordinary() && p.LastSeen == evidence.Delivered })
		if hopeful && !r.Works(doubt.Path) && each.Count(probes, (*evidence.Probe).BySocket) < most && sample.Admits(doubt.Path) {
			for range perRound {
				r.AddSocket(doubt.Path, pb.Purpose_PURPOSE_REPEAT)
			}
		}
	}
}

// confirmBySocket connects again on the paths that worked and have lost every crafted SYN since.
// Either something refuses those, or the path has gone dark.
func (r repeater) confirmBySocket() {
	crafted := each.Where(r.Probes, func(p *evidence.Probe) bool { return p.Ordinary() && p.Crafted() })
	sample := check.NewQuota(check.SampledPaths)
	for _, path := range each.GroupBy(crafted, check.PathOf) {
		allLost := each.Count(path.Items, (*evidence.Probe).Lost) == len(path.Items)
		if allLost && r.Works(path.Key) && !r.confirmed[path.Key] && sample.Admits(path.Key) {
			r.confirmed[path.Key] = true
			for range check.WitnessSockets {
				r.AddSocket(path.Key, pb.Purpose_PURPOSE_FLOW)
			}
		}
	}
}

// bypassNeighbors sends frames where ARP or neighbour discovery fails. That failure looks the same
// from both ends; the frames show in which direction the link is dead.
func (r repeater) bypassNeighbors() {
	sample := check.NewQuota(check.SampledPaths)
	for doubt := range r.Doubts() {
		if r.Stalled(doubt.Path) && r.bypassed.First(doubt.Path) && sample.Admits(doubt.Path) {
			r.AddFrames(doubt.Path, pb.Purpose_PURPOSE_FLOW, framesPerStall)
		}
	}
}

// learnDefaultSources sends one probe from each address's host that leaves the choice of source to the kernel.
func (r repeater) learnDefaultSources() {
	suits := func(path evidence.Path) bool { return r.Swept(path) && path.HasFlows() }
	for _, e := range r.Endpoints {
		for _, path := range r.Spread(check.Side{Endpoint: e}, 1, suits) {
			r.Add(check.Order{Flow: evidence.Flow{Path: path}, Purpose: pb.Purpose_PURPOSE_SOURCE, Method: pb.Method_METHOD_UNBOUND})
		}
	}
}
