package diagnose

import (
	"cmp"
	"iter"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// ruling is a path's verdict, with its cause or the reason that there is none.
type ruling struct {
	verdict pb.Verdict
	cause   *cause
	reason  string
}

// judge gives verdicts once the rules have run.
type judge struct {
	*diagnosis
	tainting []*cause
	// precedents holds the causes found on traced paths, for the failed paths that were not traced.
	precedents map[precedent][]*cause
	healed     map[path]bool
}

type precedent struct {
	end      *endpoint
	isSource bool
	port     port.Port
}

func precedentsOf(p path) []precedent {
	return []precedent{{p.Destination, false, p.Port}, {p.Source, true, p.Port}}
}

// verdict is paths that share a ruling.
type verdict struct {
	*pb.PathVerdict
	cause *cause
}

// linkToFinding completes a verdict once the causes are in their final order.
func (d *diagnosis) linkToFinding(v verdict) *pb.PathVerdict {
	if v.cause != nil {
		v.Finding = new(uint32(slices.Index(d.causes, v.cause)))
	}
	return v.PathVerdict
}

func (d *diagnosis) judgePaths() ([]verdict, *pb.Summary) {
	j := judge{d, each.Where(d.causes, func(c *cause) bool { return c.isError() && c.taints != nil }),
		map[precedent][]*cause{}, d.healedPaths()}
	for _, p := range d.probes {
		for _, key := range precedentsOf(p.Path) {
			if c := d.blame[p]; c != nil && c.isError() && p.Ordinary() && !slices.Contains(j.precedents[key], c) {
				j.precedents[key] = append(j.precedents[key], c)
			}
		}
	}

	type group struct {
		source *endpoint
		port   port.Port
		ruling
	}
	var verdicts []verdict
	var counts [pb.Verdict_VERDICT_FAILED + 1]uint32
	judgeAll := func(paths iter.Seq[path], rule func(path) ruling) {
		groups := map[group]*pb.PathVerdict{}
		for p := range paths {
			r := rule(p)
			if counts[r.verdict]++; r.verdict == pb.Verdict_VERDICT_PASSED {
				continue
			}
			key := group{p.Source, p.Port, r}
			if groups[key] == nil {
				groups[key] = &pb.PathVerdict{Source: p.Source.Position, Port: p.Port.Proto(), Verdict: r.verdict, Reason: r.reason}
				verdicts = append(verdicts, verdict{groups[key], r.cause})
			}
			(*spans.Set)(&groups[key].Destinations).Add(p.Destination.Position)
			if r.cause != nil {
				r.cause.Paths++
				r.cause.concerns(p)
			}
		}
	}
	judgeAll(d.Paths(), j.ruleSpoken)
	judgeAll(d.Barred(), j.ruleBarred)

	passed, unchecked := counts[pb.Verdict_VERDICT_PASSED], counts[pb.Verdict_VERDICT_UNCHECKED]
	failed := counts[pb.Verdict_VERDICT_FAILED] + counts[pb.Verdict_VERDICT_PARTIAL]
	return verdicts, &pb.Summary{
		Nodes: new(uint32(len(d.Nodes))), Paths: new(passed + failed + unchecked),
		Passed: &passed, Failed: &failed, Unchecked: &unchecked,
	}
}

func (j judge) rule(p path) ruling {
	works := j.Works(p)
	doubt, _ := j.Doubt(p)
	blamed := j.blamedFor(p)
	if i := slices.IndexFunc(j.tainting, func(c *cause) bool { return c.taints(p) }); i >= 0 && blamed == nil && (works || doubt.Tried()) {
		blamed = j.tainting[i]
	}
	if blamed == nil && !works && doubt.Tried() && len(j.On(p)) == 0 && !interrupted(p) {
		blamed = j.precedentFor(p)
	}

	switch {
	case blamed != nil && works && !blamed.absolute:
		return ruling{verdict: pb.Verdict_VERDICT_PARTIAL, cause: blamed}
	case blamed != nil:
		return ruling{verdict: pb.Verdict_VERDICT_FAILED, cause: blamed}
	case works && !interrupted(p) && !unconfirmed(doubt) && !j.healed[p] && !j.sizeInDoubt(p):
		return ruling{verdict: pb.Verdict_VERDICT_PASSED}
	default:
		return ruling{verdict: pb.Verdict_VERDICT_UNCHECKED, reason: j.whyUnchecked(p, doubt)}
	}
}

// blamedFor returns the error that explains most of a path's losses, small packets before large.
// Frames count only where the path does not work: they also go by slaves that traffic does not.
func (j judge) blamedFor(p path) *cause {
	blamed := each.Where(j.On(p), func(probe *probe) bool {
		return j.blame[probe] != nil && j.blame[probe].isError() && (!probe.Framed() || !j.Works(p))
	})
	if len(blamed) == 0 {
		return nil
	}
	groups := each.GroupBy(blamed, func(probe *probe) *cause { return j.blame[probe] })
	return slices.MaxFunc(groups, func(a, b each.Group[*cause, *probe]) int {
		return each.Count(a.Items, (*probe).Ordinary) - each.Count(b.Items, (*probe).Ordinary)
	}).Key
}

// precedentFor picks among the causes on paths with the same port and an end in common. One that
// is on a third node cannot be this path's.
func (j judge) precedentFor(p path) *cause {
	var nowhere *cause
	for _, key := range precedentsOf(p) {
		for _, c := range j.precedents[key] {
			if c.GetNode() == p.Source.Node.GetName() || c.GetNode() == p.Destination.Node.GetName() {
				return c
			}
			if c.GetNode() == "" {
				nowhere = cmp.Or(nowhere, c)
			}
		}
	}
	return nowhere
}

// sizeInDoubt reports whether the one full-size packet that a counted path could be sent has vanished.
func (j judge) sizeInDoubt(p path) bool {
	return p.Counted() && slices.ContainsFunc(j.On(p), func(probe *probe) bool {
		return probe.Padded() && probe.Place == evidence.WireOut && probe.ReportedMTU() == 0
	})
}

// unconfirmed reports whether a handshake succeeded that the node's stand-in knows nothing of,
// with no witness to settle who answered.
func unconfirmed(doubt evidence.Doubt) bool {
	return doubt.Outcome == pb.Outcome_OUTCOME_ANSWERED && !doubt.Admitted && !doubt.Destination.Node.GetWitnessing()
}

func (j judge) whyUnchecked(p path, doubt evidence.Doubt) string {
	source, destination := p.Source.Node, p.Destination.Node
	for _, n := range []*node{source, destination} {
		if n.GetInterruption() != "" {
			return n.GetName() + " dropped out of the run: " + n.GetInterruption()
		}
	}
	for _, e := range []*endpoint{p.Source, p.Destination} {
		if e.Change != "" {
			return describeChange(e)
		}
	}
	switch {
	case j.healed[p]:
		return healedReason
	case doubt.Outcome == pb.Outcome_OUTCOME_FORBIDDEN:
		return "the agent on " + source.GetName() + " may not probe it; see its --allow-cidr and --allow-port"
	case doubt.Outcome == pb.Outcome_OUTCOME_UNSAFE:
		return "the kernel of " + source.GetName() + " cannot keep a handshake from completing, and the usual service on " + p.Port.String() + " suffers from one"
	case doubt.Outcome == pb.Outcome_OUTCOME_RATIONED:
		return destination.GetName() + " counts each source's connections, and had no room for one more in time; try again later, or raise --timeout"
	case doubt.Outcome == pb.Outcome_OUTCOME_LINK_SILENT:
		return "it was not tried: one end had sought several neighbours in vain, and each more takes seconds at this --arp-rate"
	case j.sizeInDoubt(p):
		return "a full-size packet was lost, and " + destination.GetName() + " counts connections to " + p.Port.String() +
			", so it was not repeated; add a port that it does not count"
	case !doubt.Tried() && p.Port.IsBare():
		return "the agent on " + source.GetName() + " could not send the probe: " + p.Port.String() + " needs CAP_NET_RAW" +
			pick(p.Port == port.ESP, " and CAP_NET_ADMIN", "")
	case !doubt.Tried():
		return "the agent on " + source.GetName() + " could not send the probe" + pick(p.Port == port.ICMP &&
			!source.GetWitnessing(), ": ICMP needs CAP_NET_RAW", "")
	case unconfirmed(doubt):
		return "something answered, and " + destination.GetName() + " cannot confirm that it did without CAP_NET_RAW"
	case !destination.GetWitnessing():
		return destination.GetName() + " cannot prove delivery without CAP_NET_RAW"
	case slices.ContainsFunc(j.On(p), func(probe *probe) bool { return j.blame[probe] != nil }):
		return "no probe got through, for the reason that a warning gives"
	case doubt.HalfOpen() && slices.ContainsFunc(j.On(p), func(probe *probe) bool { return probe.Trace.GetOutcome() == pb.Outcome_OUTCOME_REFUSED }):
		return "nothing was seen to follow its handshake, and the port on " + destination.GetName() + " had closed when it was tried again; `probemeshctl probe` checks one pair"
	default:
		return "it did not pass the sweep, and could not be witnessed"
	}
}
