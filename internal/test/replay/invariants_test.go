package replay

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

// holdEveryProperty checks what is true of the diagnosis of any evidence.
func holdEveryProperty(t failer, given *pb.Report) {
	t.Helper()
	report := concluded(t, given)
	if again := concluded(t, report); !proto.Equal(again, report) {
		t.Fatalf("a second diagnosis differs:\nfirst: %s\nsecond: %s", conclusionsOf(report), conclusionsOf(again))
	}
	if !proto.Equal(evidenceOf(report), evidenceOf(given)) {
		t.Fatalf("the diagnosis has changed the evidence, or the number of paths")
	}

	c, err := diagnose.Examine(load(t, report))
	if err != nil {
		t.Fatalf("%v", err)
	}
	wantOneClaimantEach(t, c)
	wantUnexplainedToFail(t, report)
	verdicts := verdictsOf(t, report)
	for path := range c.Paths() {
		if _, other := verdicts[idOf(path)]; !other {
			wantProof(t, c, path)
			wantLossesExplained(t, c, path)
		}
	}
	for path, verdict := range verdicts {
		excused := verdict.Finding != nil && report.GetFindings()[verdict.GetFinding()].GetWaived() != ""
		if report.GetSummary().GetResult() == pb.Result_RESULT_PASS && !excused {
			t.Fatalf("the run passes, and %v does not: %v", path, verdict)
		}
	}
}

// verdictsOf returns those of the paths that did not pass, each of which has only one.
func verdictsOf(t failer, report *pb.Report) map[pathID]*pb.PathVerdict {
	verdicts := map[pathID]*pb.PathVerdict{}
	for _, verdict := range report.GetVerdicts() {
		if verdict.Finding == nil && verdict.GetReason() == "" {
			t.Fatalf("a verdict has neither a cause nor a reason: %v", verdict)
		}
		for destination := range spans.Set(verdict.GetDestinations()).All() {
			path := pathID{verdict.GetSource(), destination, port.FromProto(verdict.GetPort())}
			if verdicts[path] != nil {
				t.Fatalf("%v has two verdicts", path)
			}
			verdicts[path] = verdict
		}
	}
	return verdicts
}

// wantOneClaimantEach holds that a probe belongs to the first finding that claims it, and to no other.
func wantOneClaimantEach(t failer, c *check.Case) {
	first := map[*evidence.Probe]*finding.Finding{}
	for _, f := range slices.Backward(c.Entries()) {
		for _, p := range f.Claims {
			first[p] = cmp.Or(f.Joins, f)
		}
	}
	for _, p := range c.Probes {
		if c.Claimant(p) != first[p] {
			t.Fatalf("a probe on %s belongs to %v, and was first claimed by %v", p.Path, c.Claimant(p), first[p])
		}
	}
}

func wantUnexplainedToFail(t failer, report *pb.Report) {
	for _, f := range report.GetFindings() {
		fails := f.GetSeverity() == pb.Severity_SEVERITY_ERROR && f.GetWaived() == "" && report.GetSummary().GetResult() == pb.Result_RESULT_FAIL
		if f.GetCode() == string(finding.Unexplained) && !fails {
			t.Fatalf("the run ends in %v despite %v", report.GetSummary().GetResult(), f)
		}
	}
}

func hasProofs(report *pb.Report) bool { return report.GetFormat() >= 4 }

// wantProof reads the rows for itself, since the index of them is under test.
func wantProof(t failer, c *check.Case, path evidence.Path) {
	row := rowOf(c.Report, idOf(path))
	position := uint32(slices.Index(port.FromProtos(row.GetPorts()), path.Port))
	proved := !hasProofs(c.Report) || slices.ContainsFunc(row.GetProofs(), func(proof *pb.Proof) bool {
		return slices.Contains(proof.GetPorts(), position) && spans.Set(proof.GetDestinations()).Contains(path.Destination.Position)
	})
	doubted := slices.ContainsFunc(row.GetDoubts(), func(doubt *pb.Doubt) bool {
		return port.FromProto(doubt.GetPort()) == path.Port && spans.Set(doubt.GetDestinations()).Contains(path.Destination.Position)
	})
	delivered := slices.ContainsFunc(c.On(path), func(p *evidence.Probe) bool { return p.BySocket() && p.LastSeen == evidence.Delivered })
	if (!proved || doubted) && !delivered {
		t.Fatalf("%s passes with no proof, and no socket's probe was delivered", path)
	}
}

// wantLossesExplained holds that what a passed path has lost is a warning's doing, or too little to be a fault.
func wantLossesExplained(t failer, c *check.Case, path evidence.Path) {
	var inARow int
	var lastDelivered uint32 // The probes of one round are in no order.
	stalledRounds := map[uint32]bool{}
	for _, p := range each.Where(c.On(path), (*evidence.Probe).Ordinary) {
		switch claimant := c.Claimant(p); {
		case p.LastSeen == evidence.Delivered:
			inARow, lastDelivered = 0, p.Trace.GetRound()
		case !p.BySocket() || !p.FailedForCertain():
		case claimant != nil:
			if !claimant.Harmless && !isWarning(c.Report, claimant) {
				t.Fatalf("%s passes, and %s has claimed a probe on it", path, claimant.Code)
			}
		case p.Trace.GetRound() == lastDelivered:
		case p.LastSeen == evidence.Backlog: // The service was busy, which a note says.
		case p.LastSeen.Stalled() && stalledRounds[p.Trace.GetRound()]: // One lost ARP frame holds up a whole round.
		default:
			stalledRounds[p.Trace.GetRound()] = p.LastSeen.Stalled()
			inARow++
		}
	}
	if inARow >= manyLosses {
		t.Fatalf("%s passes, and nothing explains the loss of its last %d probes\n%s", path, inARow, conclusionsOf(c.Report))
	}
}

func conclusionsOf(report *pb.Report) string {
	findings := each.Map(report.GetFindings(), func(f *pb.Finding) string {
		return fmt.Sprintf("%v %s %q: %s", f.GetSeverity(), f.GetCode(), f.GetWaived(), f.GetMessage())
	})
	return strings.Join(slices.Concat([]string{report.GetSummary().String()}, findings, report.GetNotes()), "\n")
}

// isWarning reports whether the run's scope, and no waiver, has made a fault no error.
func isWarning(report *pb.Report, fault *finding.Finding) bool {
	return slices.ContainsFunc(report.GetFindings(), func(f *pb.Finding) bool {
		return f.GetMessage() == fault.Message && f.GetSeverity() == pb.Severity_SEVERITY_WARNING && f.GetWaived() == ""
	})
}
