package run

import (
	"context"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestWideningLeavesTimeToTrace(t *testing.T) {
	ev, err := evidence.Load(fixture.Report(fixture.Flat(2), "80-83"))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	for paced, want := range map[time.Duration]bool{0: true, 20 * time.Minute: true, 40 * time.Minute: false} {
		r := run{agents: map[string]*agent{"n1": {}, "n2": {}}}
		if got := r.leavesTimeToTrace(ctx, ev, ev.Report.GetRows(), &pb.Pacing{Sweep: durationpb.New(paced)}); got != want {
			t.Errorf("paced over %v of an hour: got %t, want %t", paced, got, want)
		}
	}

	ctx, cancel = context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if r := (run{agents: map[string]*agent{"n1": {}, "n2": {rate: 1}}}); r.leavesTimeToTrace(ctx, ev, ev.Report.GetRows(), nil) {
		t.Error("four probes at one a second are taken to fit in half of five seconds")
	}
}
