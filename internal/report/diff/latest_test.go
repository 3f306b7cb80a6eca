package diff_test

import (
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/report/diff"
)

func TestLatest(t *testing.T) {
	// A run is a letter for what it asked, and its number. s and t are two specs of a schedule.
	entry := func(id string) *pb.RunEntry {
		run := &pb.RunEntry{Id: id, Scope: id[:1], Kind: pb.RunKind_RUN_KIND_MATRIX}
		switch id[0] {
		case 'n':
			run.Kind = pb.RunKind_RUN_KIND_NODES
		case 'p':
			run.Kind = pb.RunKind_RUN_KIND_PROBE
		case 's', 't':
			run.Origin = pb.RunOrigin_RUN_ORIGIN_SCHEDULED
		}
		return run
	}
	for history, want := range map[string]string{
		"":                  "..",
		"s1":                "..s1",
		"n6 p5 s4 m3 n2 s1": "s1..s4",
		"t4 m3 s2 t1":       "s2..t4",
		"m3 s2 m1":          "m1..m3",
		"m3 s2 s1":          "s2..m3",
		"p3 n2 p1":          "p1..p3",
		"m2 n1":             "..m2",
	} {
		if from, to := diff.Latest(each.Map(strings.Fields(history), entry)); from.GetId()+".."+to.GetId() != want {
			t.Errorf("%s: got %s..%s, want %s", history, from.GetId(), to.GetId(), want)
		}
	}
}
