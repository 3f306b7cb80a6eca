// Package fragments asks whether a UDP datagram that is too large for one packet arrives. Much works
// without that, so what it finds is a warning.
package fragments

import (
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// Check is fragments.
var Check = check.Check{Plan: newPlan, Rules: []check.Rule{{Rank: check.Health, Find: lostFragments}}}

// The counts are low because a datagram that lacks a fragment takes up its host's memory for up to a minute.
const (
	// surveyed is how many datagrams an address sends, and is sent.
	surveyed = 2
	// examinedPaths is how many paths of an address, in each direction, are looked into after a loss.
	examinedPaths = 4
	// convincingLosses is how many must be lost on a path, with none delivered and no whole datagram lost.
	convincingLosses = 6
)

type planner struct {
	*check.Planner
	sample    check.Quota
	confirmed check.Steps[evidence.Path]
	widened   bool
}

func newPlan(p *check.Planner) func() {
	f := &planner{Planner: p, sample: check.NewQuota(examinedPaths), confirmed: check.Steps[evidence.Path]{}}
	return func() {
		switch {
		case f.IsFirst():
			f.TopUp(func(check.Side) int { return surveyed }, f.suits, f.send)
		case f.IsFollowUp():
			f.examine()
		}
	}
}

func (f *planner) suits(path evidence.Path) bool {
	return path.Port.IsUDP() && f.Paddable(path) && f.Swept(path)
}

func (f *planner) send(path evidence.Path) {
	f.Add(check.Order{Flow: evidence.Flow{Path: path}, Purpose: pb.Purpose_PURPOSE_FRAGMENTS, Method: pb.Method_METHOD_PACKET})
}

// examine repeats what was lost, beside whole datagrams, and once tries the other peers of both ends.
func (f *planner) examine() {
	paths := each.GroupBy(f.Fragmented, check.PathOf)
	var ends []check.Side
	for _, path := range paths {
		if !allLost(path.Items) || losesWhole(f.Evidence, path.Key) || !f.confirmed.First(path.Key) || !f.sample.Admits(path.Key) {
			continue
		}
		for range convincingLosses - len(path.Items) {
			f.send(path.Key)
			f.AddFreshFlow(path.Key)
		}
		sides := check.SidesOf(path.Key)
		ends = append(ends, sides[:]...)
	}
	if f.widened {
		return
	}
	f.widened = true
	tried := check.Steps[evidence.Pair](each.Set(each.Map(f.Fragmented, (*evidence.Probe).Pair)))
	for _, side := range each.Unique(ends) {
		for _, path := range f.Spread(side, examinedPaths, f.suits) {
			if tried.First(path.Pair()) {
				f.send(path)
			}
		}
	}
}
