package diagnose

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
)

// outcome is the conclusions of a run.
type outcome struct {
	summary  *pb.Summary
	findings []*pb.Finding
	verdicts []*pb.PathVerdict
	visits   []*pb.EndpointResult
	pods     []*pb.PodVerdict
	notes    []string
	routine  []uint32 // positions in notes
}

// decide is the only way to a verdict, a severity or a result. A path passes when no finding
// touches it and every question about it is settled. Waivers come last, and excuse only their own
// findings: what those mask stays unchecked.
func decide(c *check.Case, checks []check.Check, caveats []check.Caveat) outcome {
	causes := causesOf(c)
	for _, cause := range causes {
		cause.remark = besideTheNamedSlave(c, cause)
		cause.isError = !cause.Harmless && cause.remark == ""
	}

	j := newJudge(c, checks, caveats, causes)
	rulings := j.ruleOnAll()
	for _, cause := range causes {
		if cause.isError {
			cause.remark = besideTheChosenNodes(c, cause)
			cause.isError = cause.remark == ""
		}
	}
	idleWaivers := waive(c, causes)
	if slices.ContainsFunc(causes, func(cause *cause) bool { return cause.waived != "" }) {
		rulings = j.ruleOnAll()
	}

	ordered := slices.Concat(
		each.Where(causes, func(cause *cause) bool { return cause.isError }),
		each.Where(causes, func(cause *cause) bool { return !cause.isError }))
	o := outcome{findings: each.Map(ordered, func(cause *cause) *pb.Finding { return cause.proto(c.PortLabel) })}
	o.verdicts, o.visits = rulings.protos(ordered)
	o.pods = rulings.podProtos(ordered)
	for _, caveat := range slices.Concat(idleWaivers, sideNetworks(c, o.verdicts), caveats) {
		if caveat.Routine {
			o.routine = append(o.routine, uint32(len(o.notes)))
		}
		if caveat.Note != "" {
			o.notes = append(o.notes, words.Clean(caveat.Note))
		}
	}
	o.summary = rulings.summary(len(c.Nodes))
	o.summary.Result = resultOf(c.Report.GetRequest(), o, caveats)
	return o
}

func resultOf(request *pb.Request, o outcome, caveats []check.Caveat) pb.Result {
	switch {
	case slices.ContainsFunc(o.findings, func(f *pb.Finding) bool { return Fails(f, request) }):
		return pb.Result_RESULT_FAIL
	case slices.ContainsFunc(caveats, func(caveat check.Caveat) bool { return caveat.Blocking }):
		return pb.Result_RESULT_INCONCLUSIVE
	case request.GetMembersOnly(), o.summary.GetPassed() > 0 && o.summary.GetUnchecked() == 0:
		return pb.Result_RESULT_PASS
	default:
		return pb.Result_RESULT_INCONCLUSIVE
	}
}

// Fails reports whether a finding fails the run of a request.
func Fails(f *pb.Finding, request *pb.Request) bool {
	return f.GetSeverity() == pb.Severity_SEVERITY_ERROR || request.GetFailOnWarning() && f.GetWaived() == ""
}
