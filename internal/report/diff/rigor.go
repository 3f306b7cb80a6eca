package diff

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/probemesh/probemesh/internal/model/finding"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// A path may pass only because less was asked of it. What follows tells whether the second run could have
// found what the first did.

// asStrict reports whether the second run asked as much of a path as the first.
func (r *recheck) asStrict(before, after evidence.Path) bool {
	was, is := r.from.Demand(before), r.to.Demand(after)
	wanted, asked := cmp.Or(was.GetExpect(), pb.Expectation_EXPECTATION_OPEN), cmp.Or(is.GetExpect(), pb.Expectation_EXPECTATION_OPEN)
	switch {
	case is == nil:
		return false
	case asked != wanted && (wanted != pb.Expectation_EXPECTATION_OPEN || asked != pb.Expectation_EXPECTATION_SERVING):
		return false
	case was.GetSpeech() == pb.Speech_SPEECH_UNSPECIFIED:
		return true
	case is.GetSpeech() != was.GetSpeech() && is.GetSpeech() != pb.Speech_SPEECH_HTTPS:
		return false
	default: // A closed port passes as open, and says nothing of the service that was there.
		return (after.Attended() || !before.Attended()) && (verifies(r.to, is) || !verifies(r.from, was))
	}
}

// verifies reports whether a demand holds certificates against a CA.
func verifies(ev *evidence.Evidence, demand *pb.Demand) bool {
	results := ev.Report.GetRuleResults()
	return slices.ContainsFunc(demand.GetRules(), func(rule uint32) bool {
		return int(rule) < len(results) && results[rule].GetRule().GetCaPem() != ""
	})
}

// blindSpot says what kept the second run from measuring a finding's cause, if anything did.
func (r *recheck) blindSpot(f *pb.Finding) string {
	was, is := r.from.Limits(), r.to.Limits()
	expected := r.from.Report.GetRequest().GetExpectedCount()
	switch code := finding.Code(f.GetCode()); {
	case code == finding.Latency && is.Latency > was.Latency, code == finding.ClockSkew && is.ClockSkew > was.ClockSkew:
		return "the second run has a laxer limit"
	case code == finding.ClockSkew && slices.ContainsFunc(whereabouts(f), func(name string) bool { return r.nodes[name].GetClock() == nil }):
		return "the second run did not read the clock"
	case code == finding.NodeMissing && f.GetNode() == "" && r.to.Report.GetMembers() < expected:
		return fmt.Sprintf("the second run did not expect %s", words.Count(expected, "node"))
	case code == finding.LinkSlow && len(r.from.Transfers) > 0 && !r.measuredAgain(f):
		return "the second run did not measure its rate"
	case code == finding.BondSlaveLoss && r.sparedSlave(f):
		return "the second run could not try that slave"
	default:
		return ""
	}
}

// measuredAgain reports whether the second run has a figure that counts for each direction of a finding.
func (r *recheck) measuredAgain(f *pb.Finding) bool {
	counts := func(figure *pb.OneWayRate) bool { return figure != nil && figure.GetUnchecked() == "" }
	return slices.ContainsFunc(r.to.Report.GetRates(), func(link *pb.LinkRate) bool {
		return link.GetNode() == f.GetNode() && slices.Contains([]string{"", link.GetInterface()}, f.GetInterface()) &&
			(f.GetDirection() == pb.Direction_DIRECTION_INGRESS || counts(link.GetEgress())) &&
			(f.GetDirection() == pb.Direction_DIRECTION_EGRESS || counts(link.GetIngress()))
	})
}

// sparedSlave reports whether the second run may have sent nothing over a finding's slave.
func (r *recheck) sparedSlave(f *pb.Finding) bool {
	if named := r.to.Report.GetRequest().GetPair(); named.GetSource() == f.GetNode() && !slices.Contains([]string{"", f.GetInterface()}, named.GetSourceInterface()) {
		return true
	}
	return slices.ContainsFunc(r.to.Report.GetFindings(), func(other *pb.Finding) bool {
		code := finding.Code(other.GetCode())
		return other.GetNode() == f.GetNode() && other.GetInterface() == f.GetInterface() &&
			(code == finding.BondSlaveUnverified || code == finding.BondSlaveDown)
	})
}

// doubtAboutPartial is for paths that lost only some flows or sizes. They pass the sweep as a rule,
// and in a large mesh most pairs get no more than that.
func (r *recheck) doubtAboutPartial(failures []*pb.PathVerdict) string {
	if slices.ContainsFunc(failures, isCut) {
		return ""
	}
	pairs := map[evidence.Pair]bool{}
	lostSmall, lostLarge, sizeProved := false, false, false
	for path := range r.pathsOf(failures) {
		pair := r.again(path).Pair()
		pairs[pair], sizeProved = true, sizeProved || pair.ProvedSize() > 0
		for _, probe := range each.Where(r.from.On(path), (*evidence.Probe).Lost) {
			lostSmall, lostLarge = lostSmall || !probe.Padded(), lostLarge || probe.Padded()
		}
	}
	retried := each.Where(r.to.Probes, func(probe *evidence.Probe) bool { return pairs[probe.Pair()] && probe.LastSeen != evidence.Unsent })
	switch {
	case !lostSmall && (!lostLarge || sizeProved):
		return ""
	case !lostSmall && !slices.ContainsFunc(retried, (*evidence.Probe).Padded):
		return "the second run sent no full-size packet on its paths"
	case len(retried) == 0:
		return "the second run tried only one flow on each of its paths"
	case lostSmall && r.from.Report.GetRequest().GetThorough() && !r.to.Report.GetRequest().GetThorough():
		return "the second run was not --thorough"
	default:
		return ""
	}
}

// seenInTraffic is the warnings that fail no path, and yet show only where probes get through.
var seenInTraffic = []finding.Code{
	finding.Latency, finding.PacketLoss, finding.RateLimit, finding.MTUBlackhole, finding.SourceMismatch, finding.FirewallBlock,
}

// hasSilentPair reports whether two of a finding's nodes had paths, and have none that passed in the second run.
func (r *recheck) hasSilentPair(f *pb.Finding) bool {
	named := func(names ...string) []*evidence.Endpoint {
		if names = without(names, []string{""}); len(names) == 0 {
			return r.from.Endpoints
		}
		return each.Where(r.from.Endpoints, func(e *evidence.Endpoint) bool { return slices.Contains(names, e.Node.GetName()) })
	}
	ends, peers := named(f.GetNode()), named(f.GetPeers()...)
	if f.GetNode() == "" {
		ends = peers
	}
	for _, end := range ends {
		for _, peer := range peers {
			pair := evidence.Pair{From: end, To: peer}
			paths := slices.Concat(r.from.Between(pair), r.from.Between(pair.Reverse()))
			if len(paths) > 0 && !slices.ContainsFunc(paths, func(path evidence.Path) bool { return r.verdictOn(path) == pb.Verdict_VERDICT_PASSED }) {
				return true
			}
		}
	}
	return false
}

// asksAsMuch reports whether a request leaves out nothing of an earlier one, ports aside.
func asksAsMuch(request, earlier *pb.Request) bool {
	within := func(narrowing func(*pb.Request) []string) bool {
		return len(narrowing(request)) == 0 || len(narrowing(earlier)) > 0 && len(without(narrowing(earlier), narrowing(request))) == 0
	}
	ends := func(r *pb.Request) []string {
		return without([]string{r.GetPair().GetSource(), r.GetPair().GetDestination()}, []string{""})
	}
	declared := func(s *pb.Spec) []string {
		return slices.Concat(each.Map(s.GetNodes(), (*pb.NodeRecord).GetName), each.Map(s.GetEndpoints(), (*pb.ExternalEndpoint).GetUrl),
			each.Map(s.GetNetworks(), (*pb.Network).GetCidr))
	}
	return (earlier.GetMembersOnly() || !request.GetMembersOnly()) && (earlier.GetSpec() == nil || request.GetSpec() != nil) &&
		(request.GetProbeForeign() || !earlier.GetProbeForeign()) &&
		len(without(declared(earlier.GetSpec()), declared(request.GetSpec()))) == 0 &&
		within((*pb.Request).GetNetworks) && within((*pb.Request).GetInterfaces) && within((*pb.Request).GetOnly) && within(ends)
}
