package diagnose_test

import (
	"slices"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/fixture"
	"github.com/probemesh/probemesh/internal/test/fixture/written"
)

func TestOnlyAHandshakeClearsAHalfOpenPath(t *testing.T) {
	for repeat, want := range map[pb.Outcome]string{pb.Outcome_OUTCOME_ANSWERED: "PASS", pb.Outcome_OUTCOME_REFUSED: "INCONCLUSIVE"} {
		report := fixture.Report(fixture.Flat(2), "80")
		fixture.Doubt(report, 0, 1, 0, pb.Outcome_OUTCOME_ANSWERED)
		report.Rows[0].Doubts[0].Admitted = true
		seen := &pb.Sighting{Interfaces: []string{"eth0"}, Admitted: true}
		testimony := &pb.Testimony{Request: seen, Answer: seen, AnswerKind: pb.AnswerKind_ANSWER_KIND_RESET}
		if repeat == pb.Outcome_OUTCOME_ANSWERED {
			testimony.AnswerKind, testimony.FollowUp = pb.AnswerKind_ANSWER_KIND_ACCEPT, seen
		}
		report.Traces = []*pb.Trace{{
			Source: 0, Destination: 1, Port: report.GetRows()[0].GetPorts()[0], SourcePorts: []uint32{40001},
			Round: 1, Purpose: pb.Purpose_PURPOSE_REPEAT, Method: pb.Method_METHOD_SOCKET, Outcome: repeat,
			FollowedUp: testimony.GetFollowUp() != nil, AtSource: testimony, AtDestination: testimony,
		}}
		if got := outcome(t, report); !slices.Equal(got, []string{want}) {
			t.Errorf("after a repeat with %v: got %q, want %s", repeat, got, want)
		}
	}
}

func TestABlockThatOnlyTheSweepHasTried(t *testing.T) {
	for name, c := range map[string]struct {
		admitted, incomplete bool
		want                 string
	}{
		"nothing was admitted":    {want: "PASS"},
		"the answer came late":    {admitted: true, want: "INCONCLUSIVE"},
		"the witness fell behind": {incomplete: true, want: "INCONCLUSIVE"},
	} {
		spec := written.Spec("rules: [{from: n1, to: n2, ports: [80], expect: blocked}, {from: all, to: all, ports: [81]}]")
		report, err := fixture.Run(fixture.Flat(2), &pb.Request{Spec: spec})
		if err != nil {
			t.Fatal(err)
		}
		fixture.Doubt(report, 0, 1, 0, pb.Outcome_OUTCOME_TIMEOUT)
		report.Rows[0].Doubts[0].Admitted, report.Nodes[1].TallyIncomplete = c.admitted, c.incomplete
		if got := outcome(t, report); !slices.Equal(got, []string{c.want}) {
			t.Errorf("%s: got %q, want %s", name, got, c.want)
		}
	}
}

func TestAPathWithNeitherProofNorDoubt(t *testing.T) {
	// Before format 4, the sweep recorded only what it doubted.
	for format, want := range map[uint32]string{3: "PASS", 4: "INCONCLUSIVE"} {
		report := fixture.Report(fixture.Flat(3), "80", "81")
		report.Format = format
		fixture.Unprove(report, 0, 2, 1)
		if got := outcome(t, report); !slices.Equal(got, []string{want}) {
			t.Errorf("in format %d: got %q, want %s", format, got, want)
		}
		if want == "PASS" {
			continue
		}
		verdicts := report.GetVerdicts()
		if summary := report.GetSummary(); len(verdicts) != 1 || summary.GetUnchecked() != 1 || summary.GetPassed() != 11 {
			t.Fatalf("got %v with %v, want one path unchecked and the others passed", summary, verdicts)
		}
		if v := verdicts[0]; v.GetSource() != 0 || !slices.Equal(v.GetDestinations(), []uint32{2, 2}) || v.GetPort().GetNumber() != 81 || v.GetReason() == "" {
			t.Errorf("got %v, want 81/tcp from n1 to n3, with a reason", v)
		}
	}
}
