package history

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

const scheduled, ordered = pb.RunOrigin_RUN_ORIGIN_SCHEDULED, pb.RunOrigin_RUN_ORIGIN_ORDERED

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T, dir string, keep Retention) *Store {
	t.Helper()
	s, err := Open(dir, keep, quiet)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func run(id string, changes ...func(*pb.Report)) *pb.Report {
	report := fixture.Report(fixture.Flat(4), "6443")
	report.Id = id
	for _, change := range changes {
		change(report)
	}
	return must(report, diagnose.Conclude(report))
}

func blocked(report *pb.Report) { fixture.LoseOnWire(report, 0, 1, 0) }

func ids(s *Store) string {
	runs, _, err := s.List(0, 0)
	return strings.Join(each.Map(must(runs, err), (*pb.RunEntry).GetId), " ")
}

func TestRunsOutliveTheStore(t *testing.T) {
	dir, want := filepath.Join(t.TempDir(), "new"), run("bb", blocked)
	s := open(t, dir, DefaultRetention)
	must(s.Add(run("aa"), scheduled))
	added := must(s.Add(want, scheduled))
	s.Close()

	s = open(t, dir, DefaultRetention)
	runs, more, err := s.List(1, 0)
	if err != nil || !more || !proto.Equal(runs[0], added) || added.GetSequence() != 2 || added.GetNovelty() != pb.Novelty_NOVELTY_CHANGED || s.Volatile() {
		t.Errorf("listed %v, %t, %v after adding %v", runs, more, err, added)
	}
	if runs, more, _ := s.List(5, 2); more || len(runs) != 1 || runs[0].GetId() != "aa" {
		t.Errorf("the second page is %v, %t", runs, more)
	}
	if got := must(s.Get("bb")); !proto.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestARunThatWasStoredWithAnEndpointsQueryIsReadWithoutIt(t *testing.T) {
	const short, long = "https://h/readyz?token=hunter", "https://h/readyz?token=hunter2hunter"
	reportOf := func(first, second string) *pb.Report {
		report := run("aa")
		report.Request.Spec = &pb.Spec{Endpoints: []*pb.ExternalEndpoint{{Url: first}, {Url: second}, {Url: "https://h/readyz"}}}
		report.EndpointResults = []*pb.EndpointResult{{Url: first}}
		report.Notes = []string{"The endpoint " + second + " is not checked."}
		report.Findings = []*pb.Finding{{Message: first + " fails", Evidence: []string{second}, Remedy: "Mend " + second}}
		return report
	}
	s := open(t, "", DefaultRetention)
	must(s.Add(reportOf(short, long), scheduled))
	if got, want := must(s.Get("aa")), reportOf("https://h/readyz?redacted", "https://h/readyz?redacted"); !proto.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNamesOfRuns(t *testing.T) {
	s := open(t, "", DefaultRetention)
	if _, err := s.Get("latest"); !errors.Is(err, ErrNotFound) || !s.Volatile() {
		t.Errorf("an empty history gave %v", err)
	}
	for _, id := range []string{"ab12", "ab34", "cd56"} {
		must(s.Add(run(id), ordered))
	}
	for ref, want := range map[string]string{"latest": "cd56", "latest~0": "cd56", "Latest~2": "ab12", "c": "cd56", "AB3": "ab34", "ab12": "ab12"} {
		if got, err := s.Get(ref); got.GetId() != want {
			t.Errorf("%q is %q (%v), want %s", ref, got.GetId(), err, want)
		}
	}
	for ref, want := range map[string]string{
		"ab": "ab12 and ab34", "ab123": "no stored run", "latest~3": "only 3 runs", "": "names no run",
		"latest~": "names no run", "latest~-1": "names no run", "cd56~1": "names no run",
	} {
		if _, err := s.Get(ref); !errors.Is(err, ErrNotFound) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", ref, err, want)
		}
	}
}

func TestConcurrentRunsAreAllStored(t *testing.T) {
	s := open(t, "", DefaultRetention)
	var group sync.WaitGroup
	for i := range 16 {
		group.Go(func() {
			must(s.Get(must(s.Add(run(fmt.Sprintf("%02x", i)), ordered)).GetId()))
		})
	}
	group.Wait()
	runs, _, _ := s.List(0, 0)
	if sequences := each.Map(runs, (*pb.RunEntry).GetSequence); len(slices.Compact(sequences)) != 16 {
		t.Errorf("got %v", sequences)
	}
}

// The file was written by the first release that had a history. It must never be written anew.
func TestFormat1StillOpens(t *testing.T) {
	s := open(t, holding(t, must(os.ReadFile("testdata/format1.db"))), DefaultRetention)
	s.Verify(t.Context())
	if files := s.SetAside(); len(files) > 0 {
		t.Errorf("it was taken for damaged: %v", files)
	}
	must(s.Add(run("00000000000000d4"), ordered))
	runs, _, _ := s.List(0, 0)
	got := each.Map(runs, func(entry *pb.RunEntry) string {
		report := must(s.Get(entry.GetId()))
		return fmt.Sprintln(entry.GetSequence(), report.GetId(), entry.GetOrigin(), report.GetSummary().GetResult(), entry.GetCodes(), len(report.GetNodes()))
	})
	if want := []string{
		"4 00000000000000d4 RUN_ORIGIN_ORDERED RESULT_PASS [] 4\n",
		"3 00000000000000c3 RUN_ORIGIN_ORDERED RESULT_PASS [] 4\n",
		"2 00000000000000b2 RUN_ORIGIN_SCHEDULED RESULT_FAIL [network-block] 4\n",
		"1 00000000000000a1 RUN_ORIGIN_SCHEDULED RESULT_PASS [] 4\n",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
