package run

import (
	"slices"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestALaterSourceBeginsWithTheSilentDestination(t *testing.T) {
	report := fixture.Report(fixture.Flat(5), "6443", "2379")
	ev, err := evidence.Load(report)
	if err != nil {
		t.Fatal(err)
	}
	rows := newSweepRows(ev, report.GetRows(), everyPath, nil)
	const answered, refused, timeout = pb.Outcome_OUTCOME_ANSWERED, pb.Outcome_OUTCOME_REFUSED, pb.Outcome_OUTCOME_TIMEOUT
	silent, turns := silences{left: map[*evidence.Endpoint]bool{}}, []int{0, 1, 2, 3}
	rows[0].read(turns, &pb.SweepRowResult{Outcomes: []pb.Outcome{answered, answered, answered, answered, refused, timeout, timeout, timeout}})
	silent.learn(rows[0], turns)

	silent.putFirst(rows[1], turns)
	got := each.Map(turns, func(turn int) string { return rows[1].pairAt(turn).To.Node.GetName() })
	if want := []string{"n5", "n3", "n4", "n1"}; !slices.Equal(got, want) {
		t.Errorf("n2 probes %v, want %v", got, want)
	}
}
