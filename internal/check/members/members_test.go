package members_test

import (
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestNodesDoesNotPassIfOneDroppedOut(t *testing.T) {
	for interruption, want := range map[string]pb.Result{"": pb.Result_RESULT_PASS, "the connection was lost": pb.Result_RESULT_INCONCLUSIVE} {
		report := &pb.Report{Format: evidence.Format, Request: &pb.Request{MembersOnly: true}, Nodes: fixture.Nodes(fixture.Flat(2))}
		report.Nodes[1].Interruption = interruption
		if err := diagnose.Conclude(report); err != nil {
			t.Fatal(err)
		}
		if got := report.GetSummary().GetResult(); got != want {
			t.Errorf("interruption %q: got %v, want %v", interruption, got, want)
		}
	}
}
