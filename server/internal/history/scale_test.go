package history

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"
)

// writeHistory returns a folder with a history of many scheduled runs, written in few transactions.
func writeHistory(b *testing.B, runs int) string {
	b.Helper()
	dir, report := b.TempDir(), run("aa")
	s := must(Open(dir, Retention{}, quiet))
	defer s.Close()
	packed := must(pack(report))
	pattern := entryOf(report, scheduled, packed)
	const batch = 1000
	for first := 0; first < runs; first += batch {
		err := s.file.update(func(tx *bbolt.Tx) error {
			for i := range batch {
				entry := proto.CloneOf(pattern)
				entry.Id = fmt.Sprintf("%016x", first+i)
				if err := writeRun(tx, entry, packed); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			b.Fatal(err)
		}
	}
	return dir
}

// BenchmarkHistory uses a history that is full at the default number of runs, and at ten times that.
func BenchmarkHistory(b *testing.B) {
	for _, times := range []int{1, 10} {
		b.Run(fmt.Sprint(times, "x"), func(b *testing.B) { benchmarkHistory(b, Retention{Runs: times * DefaultRetention.Runs}) })
	}
}

func benchmarkHistory(b *testing.B, keep Retention) {
	dir, report := writeHistory(b, keep.Runs), run("bb")
	measure := func(name string, operation func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				operation()
			}
		})
	}
	measure("Start", func() { must(Open(dir, keep, quiet)).Close() })
	b.Run("KeepATenth", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			b.StopTimer()
			copied := filepath.Join(b.TempDir(), "copy")
			if err := os.CopyFS(copied, os.DirFS(dir)); err != nil {
				b.Fatal(err)
			}
			s := must(Open(copied, Retention{Runs: keep.Runs / 10}, quiet))
			b.StartTimer()
			must(s.Add(report, scheduled))
			s.Close()
		}
	})

	s := must(Open(dir, keep, quiet))
	defer s.Close()
	oldest := s.runs[0].GetId()
	measure("Verify", func() { s.Verify(b.Context()) })
	measure("List", func() { must(s.Page(100, 0)) })
	measure("Show", func() { must(s.Get(oldest)) })
	measure("Metrics", func() { s.Usage() })
	measure("AddAndPrune", func() { must(s.Add(report, scheduled)) })
}
