package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

// ruling is a path's verdict, with its cause or the reason that there is none.
type ruling struct {
	verdict pb.Verdict
	cause   *cause
	reason  string
}

var passed = ruling{verdict: pb.Verdict_VERDICT_PASSED}

func unchecked(reason string) ruling {
	return ruling{verdict: pb.Verdict_VERDICT_UNCHECKED, reason: reason}
}

// judge rules on each path for decide.
type judge struct {
	*check.Case
	causes []*cause
	errors map[*finding.Finding]*cause

	affecting, breaking, opening, masking reaches
	// precedents holds the causes found on traced paths, for the failed paths that were not traced.
	precedents map[precedent][]*cause

	ofNeeded, ofBarred []check.Question
	visits             []check.Visit
	ofPods             func(evidence.PodPath) check.PodAnswer
}

type precedent struct {
	check.Side
	port port.Port
}

func precedentsOf(path evidence.Path) [2]precedent {
	sides := check.SidesOf(path)
	return [2]precedent{{sides[1], path.Port}, {sides[0], path.Port}}
}

func newJudge(c *check.Case, checks []check.Check, caveats []check.Caveat, causes []*cause) *judge {
	errors := each.Where(causes, func(cause *cause) bool { return cause.isError })
	j := &judge{
		Case: c, causes: causes, errors: map[*finding.Finding]*cause{}, precedents: map[precedent][]*cause{},
		affecting: reachesOf(errors, func(f *finding.Finding) finding.PathSet { return f.Affects }),
		breaking:  reachesOf(errors, func(f *finding.Finding) finding.PathSet { return f.Breaks }),
		opening:   reachesOf(errors, func(f *finding.Finding) finding.PathSet { return f.Opens }),
		masking:   reachesOf(causes, func(f *finding.Finding) finding.PathSet { return f.Masks }),
	}
	for _, cause := range errors {
		j.errors[cause.Finding] = cause
	}
	for _, p := range each.Where(c.Losses, (*evidence.Probe).Ordinary) {
		for _, key := range precedentsOf(p.Path) {
			if cause := j.errors[c.Claimant(p)]; cause != nil && !slices.Contains(j.precedents[key], cause) {
				j.precedents[key] = append(j.precedents[key], cause)
			}
		}
	}

	for _, kind := range checks {
		if kind.Prove != nil {
			j.ofNeeded = append(j.ofNeeded, kind.Prove(c))
		}
		if kind.ProveBlocked != nil {
			j.ofBarred = append(j.ofBarred, kind.ProveBlocked(c))
		}
		if kind.ProvePods != nil {
			j.ofPods = kind.ProvePods(c)
		}
		if kind.Visits != nil {
			j.visits = append(j.visits, kind.Visits(c)...)
		}
	}
	for _, caveat := range each.Where(caveats, func(caveat check.Caveat) bool { return caveat.Unchecks != nil }) {
		j.ofNeeded = append(j.ofNeeded, func(path evidence.Path) check.Answer {
			if caveat.Unchecks(path) {
				return check.Open(caveat.Why)
			}
			return check.NotAsked
		})
	}
	return j
}

// ruleOnAll also counts each cause's paths afresh.
func (j *judge) ruleOnAll() *rulings {
	for _, cause := range j.causes {
		cause.paths = 0
	}
	all := newRulings()
	for path := range j.Paths() {
		all.add(path, j.ruleOnNeeded(path))
	}
	for path := range j.Barred() {
		all.add(path, j.ruleOnBarred(path))
	}
	j.ruleOnPods(all)
	failing := map[finding.Visit]*cause{}
	for _, cause := range slices.Backward(j.causes) {
		for _, part := range cause.parts {
			for _, visit := range part.Visits {
				failing[visit] = cause
			}
		}
	}
	for _, visit := range j.visits {
		all.addVisit(visit, ruleOnVisit(visit, failing[visit.Visit]))
	}
	return all
}

func (j *judge) ruleOnNeeded(path evidence.Path) ruling {
	fault := j.faultOn(path)
	if fault.cause != nil && fault.cause.waived == "" {
		return fault
	}
	if mask := j.maskOn(path, fault); mask != nil {
		return unchecked(fmt.Sprintf("another fault could hide behind the %s finding, which does not fail the run", mask.Code))
	}
	if fault.verdict == pb.Verdict_VERDICT_FAILED { // The waiver accepts that the path is of no use.
		return fault
	}
	if asked := ask(j.ofNeeded, path); asked != passed || fault.cause == nil {
		return asked
	}
	return fault
}

// maskOn returns a finding that does not fail the run, and keeps a path from being judged. One that
// only makes a path unsafe is no excuse for its not working at all.
func (j *judge) maskOn(path evidence.Path, fault ruling) *cause {
	if mask := j.masking.first(path); mask != nil && !mask.isError {
		return mask
	}
	affects := func(part *finding.Finding) bool { return part.Affects.Has(path) }
	if fault.cause != nil && !j.Works(path) && slices.ContainsFunc(fault.cause.parts, affects) {
		return fault.cause
	}
	return nil
}

func (j *judge) ruleOnBarred(path evidence.Path) ruling {
	if cause := j.opening.first(path); cause != nil {
		return ruling{verdict: pb.Verdict_VERDICT_FAILED, cause: cause}
	}
	return ask(j.ofBarred, path)
}

// ruleOnVisit gives no verdict to one that does not count.
func ruleOnVisit(visit check.Visit, failedBy *cause) ruling {
	switch {
	case failedBy != nil:
		return ruling{verdict: pb.Verdict_VERDICT_FAILED, cause: failedBy}
	case visit.Answer == check.Proved:
		return passed
	case visit.Optional:
		return ruling{}
	default:
		return unchecked(visit.Answer.Why)
	}
}

func ask(questions []check.Question, path evidence.Path) ruling {
	proved := false
	for _, question := range questions {
		answer := question(path)
		if !answer.Settled() {
			return unchecked(answer.Why)
		}
		proved = proved || answer == check.Proved
	}
	if !proved {
		return unchecked("no check asked about it")
	}
	return passed
}

// faultOn returns the ruling of the error that touches a path, or the zero ruling.
func (j *judge) faultOn(path evidence.Path) ruling {
	doubt, _ := j.Doubt(path)
	works := j.Works(path)
	if works {
		if cause := j.breaking.first(path); cause != nil {
			return ruling{verdict: pb.Verdict_VERDICT_FAILED, cause: cause}
		}
		if cause := cmp.Or(j.claimantOn(path, works), j.affecting.first(path)); cause != nil {
			return ruling{verdict: pb.Verdict_VERDICT_PARTIAL, cause: cause}
		}
		return ruling{}
	}

	cause := j.claimantOn(path, works)
	if cause == nil && doubt.Tried() {
		cause = cmp.Or(j.breaking.first(path), j.affecting.first(path))
	}
	if cause == nil && doubt.Tried() && len(j.On(path)) == 0 && !path.Interrupted() {
		cause = j.precedentFor(path)
	}
	if cause == nil {
		return ruling{}
	}
	return ruling{verdict: pb.Verdict_VERDICT_FAILED, cause: cause}
}

// claimantOn returns the error that explains most of a path's losses, small packets before large.
// Frames count only where the path does not work: they also go by slaves that traffic does not.
func (j *judge) claimantOn(path evidence.Path, works bool) *cause {
	causeOf := func(p *evidence.Probe) *cause { return j.errors[j.Claimant(p)] }
	claimed := each.Where(j.On(path), func(p *evidence.Probe) bool { return causeOf(p) != nil && (!p.Framed() || !works) })
	if len(claimed) == 0 {
		return nil
	}
	return slices.MaxFunc(each.GroupBy(claimed, causeOf), func(a, b each.Group[*cause, *evidence.Probe]) int {
		return each.Count(a.Items, (*evidence.Probe).Ordinary) - each.Count(b.Items, (*evidence.Probe).Ordinary)
	}).Key
}

// precedentFor picks among the causes on paths with the same port and an end in common. One that
// is on a third node cannot be this path's.
func (j *judge) precedentFor(path evidence.Path) (nowhere *cause) {
	for _, key := range precedentsOf(path) {
		for _, cause := range j.precedents[key] {
			switch node := cause.Where.Node; {
			case node == path.Source.Node.GetName() || node == path.Destination.Node.GetName():
				return cause
			case node == "":
				nowhere = cmp.Or(nowhere, cause)
			}
		}
	}
	return nowhere
}
