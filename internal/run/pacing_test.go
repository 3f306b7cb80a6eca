package run

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestASmallTableSlowsOrRefusesTheRun(t *testing.T) {
	hosts := fixture.Flat(40)
	hosts[6].Tables = []*pb.KernelTable{{Kind: pb.KernelTableKind_KERNEL_TABLE_KIND_ARP, Entries: 2, Limit: 32}}
	r := run{report: fixture.Report(hosts, "80"), timeout: DefaultTimeout}
	ev, err := evidence.Load(r.report)
	if err != nil {
		t.Fatal(err)
	}

	err = r.checkPace(ev)
	for _, text := range []string{"n7's ARP table", "net.ipv4.neigh.default.gc_thresh3", "--timeout 5m0s", "--sample"} {
		if _, refused := errors.AsType[RequestError](err); !refused || !strings.Contains(err.Error(), text) {
			t.Fatalf("want a refusal with %q, got %v", text, err)
		}
	}

	r.timeout = 5 * time.Minute
	if err := errors.Join(r.checkPace(ev), diagnose.Conclude(r.report)); err != nil {
		t.Fatal(err)
	}
	if !slices.ContainsFunc(r.report.GetNotes(), func(note string) bool { return strings.Contains(note, "spread over 2m29s") }) {
		t.Errorf("no note says that the run was slowed: %q", r.report.GetNotes())
	}
}
