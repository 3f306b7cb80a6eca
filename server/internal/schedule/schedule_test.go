package schedule

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// bench is a schedule's mesh, store and observer, in the time of a synctest bubble.
type bench struct {
	*Schedule
	t     *testing.T
	began time.Time
	log   strings.Builder

	takes                   func(run int) time.Duration
	noMesh, diskFull, fails func(run int) bool

	starts   []time.Duration
	requests []*pb.Request
	stored   []*pb.Report
	troubles int
}

func newBench(t *testing.T, config Config) *bench {
	never := func(int) bool { return false }
	b := &bench{t: t, began: time.Now(), takes: func(int) time.Duration { return time.Second }, noMesh: never, diskFull: never, fails: never}
	config.Specs, config.Every, config.Timeout = []string{filepath.Join(t.TempDir(), "spec.yaml")}, time.Minute, time.Hour
	writeSpec(t, config.Specs[0], "6443")
	var err error
	if b.Schedule, err = New(config); err != nil {
		t.Fatal(err)
	}
	return b
}

func writeSpec(t *testing.T, path, port string) {
	if err := os.WriteFile(path, []byte("version: 1\nrules: [{from: all, to: all, ports: ["+port+"]}]"), 0o600); err != nil {
		t.Error(err)
	}
}

func (b *bench) Run(ctx context.Context, request *pb.Request, _ func(*pb.Progress)) (*pb.Report, error) {
	run := len(b.starts)
	b.starts, b.requests = append(b.starts, time.Since(b.began)), append(b.requests, request)
	select {
	case <-time.After(b.takes(run)):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if b.noMesh(run) {
		return nil, fmt.Errorf("no mesh from port %d", 40000+run)
	}
	if b.fails(run) {
		report := judged(failed(0, 1, 2, 2))
		report.Summary = &pb.Summary{Result: pb.Result_RESULT_FAIL, Failed: new(uint32(1))}
		return report, nil
	}
	return &pb.Report{Summary: &pb.Summary{Result: pb.Result_RESULT_PASS}}, nil
}

func (b *bench) Add(report *pb.Report, _ pb.RunOrigin) (*pb.RunEntry, error) {
	if b.diskFull(len(b.starts) - 1) {
		return nil, errors.New("the disk is full")
	}
	b.stored = append(b.stored, report)
	return new(pb.RunEntry), nil
}

func (b *bench) keepFor(limit time.Duration) {
	ctx, cancel := context.WithTimeout(b.t.Context(), limit)
	defer cancel()
	b.Keep(ctx, b, b, func(_ *pb.Report, _ pb.RunOrigin, err error) {
		if err != nil {
			b.troubles++
		}
	}, slog.New(slog.NewTextHandler(&b.log, nil)))
}

func (b *bench) results() []pb.Result {
	return each.Map(b.stored, func(r *pb.Report) pb.Result { return r.GetSummary().GetResult() })
}

func want[T comparable](t *testing.T, what string, got []T, wanted ...T) {
	t.Helper()
	if !slices.Equal(got, wanted) {
		t.Errorf("%s: got %v, want %v", what, got, wanted)
	}
}

const pass, inconclusive = pb.Result_RESULT_PASS, pb.Result_RESULT_INCONCLUSIVE

func TestSlowRunDelaysTheNextAndIsNotMadeUpFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, Config{})
		b.takes = func(run int) time.Duration { return time.Duration([]int{1, 200, 1, 100}[run]) * time.Second }
		b.keepFor(330 * time.Second)
		want(t, "starts", b.starts, 0, 60*time.Second, 260*time.Second, 320*time.Second)
		want(t, "stored, without the run that the end cut short", b.results(), pass, pass, pass)
		if b.troubles > 0 || strings.Count(b.log.String(), "\n") != 1 {
			t.Errorf("want one line for three like runs, and got %d troubles and:\n%s", b.troubles, &b.log)
		}
	})
}

func TestFlagsReachTheRequestAndSeedsFollowEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, Config{Sample: 4, FailOn: "Warning"})
		b.keepFor(150 * time.Second)
		first := b.requests[0]
		seed := first.GetSampleSeed()
		want(t, "seeds", each.Map(b.requests, (*pb.Request).GetSampleSeed), seed, seed+1, seed+2)
		if first.GetSample() != 4 || !first.GetFailOnWarning() || !first.GetNoStandIn() || first.GetTimeout().AsDuration() != time.Hour {
			t.Errorf("the request is %v", first)
		}
	})
}

func TestSampleMovesOnAndKeepsWhatFailedUntilItHasPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, Config{Sample: 4})
		b.fails = func(run int) bool { return run == 1 || run == 2 }
		b.noMesh = func(run int) bool { return run == 3 }
		b.keepFor(330 * time.Second)
		turns := each.Map(b.requests, func(r *pb.Request) uint32 { return r.GetSampleSeed() - b.requests[0].GetSampleSeed() })
		want(t, "turns", turns, 0, 1, 2, 3, 3, 4)
		want(t, "pairs rechecked", each.Map(b.requests, func(r *pb.Request) int { return len(r.GetRecheck()) }), 0, 0, 1, 1, 1, 0)
	})
}

func TestOutageIsStoredAndLoggedOnceAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, Config{})
		b.noMesh = func(run int) bool { return run >= 1 && run <= 90 }
		b.keepFor(91*time.Minute + 30*time.Second)
		want(t, "stored", b.results(), pass, inconclusive, inconclusive, pass)
		want(t, "notes", b.stored[1].GetNotes(), "Nothing was checked: no mesh from port 40001.")
		want(t, "errors observed and logged", []int{b.troubles, strings.Count(b.log.String(), "level=ERROR")}, 90, 2)
	})
}

func TestOutageIsStoredWithoutTheSecretsOfTheSpec(t *testing.T) {
	request := &pb.Request{Spec: &pb.Spec{Endpoints: []*pb.ExternalEndpoint{{Url: "https://h/readyz?token=hunter2"}}}}
	stored := blank(request, time.Now(), errors.New("no mesh")).GetRequest()
	want(t, "stored, and left for the next run", []string{stored.GetSpec().GetEndpoints()[0].GetUrl(), request.GetSpec().GetEndpoints()[0].GetUrl()},
		"https://h/readyz?redacted", "https://h/readyz?token=hunter2")
}

func TestOutageIsStoredOnceTheDiskHasRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, Config{})
		b.diskFull = func(run int) bool { return run >= 1 && run <= 6 }
		b.noMesh = func(run int) bool { return run >= 5 }
		b.keepFor(9*time.Minute + 30*time.Second)
		want(t, "stored", b.results(), pass, inconclusive)
		want(t, "errors observed, and lines on the disk", []int{b.troubles, strings.Count(b.log.String(), "the disk is full")}, 9, 1)
	})
}

func TestOnlyAGoodSpecIsTakenAndRunAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, Config{})
		reload := func(at time.Duration, port string, good bool) {
			time.AfterFunc(at, func() {
				writeSpec(t, b.config.Specs[0], port)
				if err := b.Reload(); (err == nil) != good {
					t.Errorf("reloading port %s: %v", port, err)
				}
			})
		}
		reload(10*time.Second, "70000", false)
		reload(70*time.Second, "2379", true)
		b.keepFor(100 * time.Second)
		want(t, "starts", b.starts, 0, 60*time.Second, 70*time.Second)
		want(t, "ports", each.Map(b.requests, func(r *pb.Request) string { return r.GetSpec().GetRules()[0].GetPorts()[0][:4] }), "6443", "6443", "2379")
	})
}
