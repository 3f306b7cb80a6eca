package causes

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
)

var (
	cases     = flag.Int("cases", 16, "how many random cases to run")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first random case; the others count up from it")
	keep      = flag.String("keep", "", "a `folder` in which to keep the reports of missed cases")
	atOnce    = flag.Int("at-once", 6, "how many random cases run at a time; they mostly wait")
)

// bar is the percentage of faults that must get the right code and place.
const bar = 95

func TestRandomFaults(t *testing.T) {
	lab.Need(t, "nft", "ip")
	outcomes := make([]*outcome, *cases)
	slots := make(chan struct{}, max(1, *atOnce)) // t.Parallel would allow only one case to a core.
	var running sync.WaitGroup
	for i := range outcomes {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			seed := *firstSeed + uint64(i)
			t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { outcomes[i] = runCase(t, seed) })
		})
	}
	running.Wait()

	outcomes = slices.DeleteFunc(outcomes, func(o *outcome) bool { return o == nil })
	if len(outcomes) == 0 {
		t.Skip("no case ran to its end")
	}
	for _, o := range outcomes {
		if !o.perfect() || len(outcomes) == 1 {
			t.Log(o)
		}
	}
	total := tally(outcomes)
	t.Log(total)
	if 100*total.credited < bar*total.faults {
		t.Errorf("fewer than %d%% of the faults got the right code and place", bar)
	}
}

func runCase(t *testing.T, seed uint64) *outcome {
	d := newDice(seed)
	count := pick(d, 0, 1, 1, 2, 2, 3)
	w := newNetwork(lab.New(t), d, d.between(max(3, 2+count), 7))
	for i, n := range w.nodes {
		w.Await("a sound network: "+w.String(), w.path(n, w.nodes[(i+1)%len(w.nodes)]).works)
	}
	faults := w.plantFaults(t, count)
	if w.has("cold neighbour caches", 2) {
		w.forgetNeighbors()
	}
	report := w.run()
	o := judge(seed, w, faults, report)

	// What follows holds in every case, whatever the score.
	nameWarnings(report, faults)
	if len(faults) == 0 {
		report.WantPass()
	}
	if slices.ContainsFunc(report.GetFindings(), isError) && report.Run.Status != fail {
		t.Errorf("exit status %d despite an error", report.Run.Status)
	}
	wantEveryFailureExplained(t, report)
	wantSameReplay(t, w.Lab, report)

	if *keep != "" && (t.Failed() || !o.perfect()) {
		keepReport(t, seed, report)
	}
	if t.Failed() {
		t.Log(o)
	}
	return o
}

// nameWarnings leaves those of a faulty network to the score. A sound one may have only its clutter's.
func nameWarnings(report lab.Report, faults []*fault) {
	if len(faults) > 0 {
		report.MayWarn(lab.Finding{})
	}
	for _, onEveryNode := range []string{"10.0.2.15/24", "fd69::2/125"} {
		report.MayWarn(lab.Finding{Code: "address-duplicate", Text: onEveryNode})
	}
}

func wantEveryFailureExplained(t *testing.T, report lab.Report) {
	t.Helper()
	var explained uint32
	for _, v := range report.GetVerdicts() {
		failed := v.GetVerdict() == pb.Verdict_VERDICT_FAILED || v.GetVerdict() == pb.Verdict_VERDICT_PARTIAL
		if i := int(v.GetFinding()); failed && v.Finding != nil && i < len(report.GetFindings()) && isError(report.GetFindings()[i]) {
			for span := range slices.Chunk(v.GetDestinations(), 2) {
				explained += span[1] - span[0] + 1
			}
		}
	}
	if failed := report.Paths().Failed; explained != failed {
		t.Errorf("%d paths failed, and %d belong to an error finding", failed, explained)
	}
}

func wantSameReplay(t *testing.T, l *lab.Lab, report lab.Report) {
	t.Helper()
	replay := explain(t, l, report, "-o", "json").Report().MayWarn(lab.Finding{}) // They are the run's, or it fails below.
	same := func(a, b *pb.Finding) bool { return proto.Equal(a, b) }
	if replay.Run.Status != report.Run.Status || !slices.EqualFunc(replay.GetFindings(), report.GetFindings(), same) {
		t.Errorf("the run concluded:\n%s\nand explain:\n%s", report, replay)
	}
}

func keepReport(t *testing.T, seed uint64, report lab.Report) {
	t.Helper()
	if err := os.MkdirAll(*keep, 0o750); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(*keep, fmt.Sprintf("seed-%d.json", seed)), []byte(report.Run.Stdout), 0o600); err != nil {
		t.Fatal(err)
	}
}
