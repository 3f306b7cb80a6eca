package history

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

var seeds = flag.Int("damage-seeds", 12, "how many files to make with each kind of damage")

// Where things are in a page of bbolt's.
const kindAt, countAt, overflowAt, firstChildAt, branchKind, freelistKind = 8, 10, 12, 24, 0x01, 0x10

// specimen is a real history, in which runs have been dropped, and what was put in it.
type specimen struct {
	content []byte
	reports map[string]*pb.Report
	kept    []string // the newest first
}

func newSpecimen(t *testing.T) specimen {
	source, dir := rand.NewChaCha8([32]byte{}), t.TempDir()
	s, reports := open(t, dir, Retention{Runs: 40}), map[string]*pb.Report{}
	s.file.db.NoSync = true
	for i := range 50 {
		report := run(fmt.Sprintf("%02x", i), bulky(source, 1+i%3*2500))
		report.Started = timestamppb.New(time.Unix(int64(60*i), 0))
		reports[must(s.Add(report, ordered)).GetId()] = report
	}
	return specimen{contentOf(dir), reports, strings.Fields(ids(s))}
}

// check wants of a store that each run is as it was stored, in its place, and that more can be stored.
// It returns the runs that are gone.
func (sp specimen) check(t *testing.T, s *Store) (lost []string) {
	t.Helper()
	left := strings.Fields(ids(s))
	for _, id := range left {
		if got, err := s.Get(id); !proto.Equal(got, sp.reports[id]) {
			t.Errorf("run %s came back changed (%v)", id, err)
		}
	}
	if !slices.IsSortedFunc(left, func(a, b string) int { return strings.Compare(b, a) }) {
		t.Errorf("the runs are out of order: %v", left)
	}
	must(s.Add(run("ff"), ordered))
	return each.Where(sp.kept, func(id string) bool { return !slices.Contains(left, id) })
}

func wantSetAside(t *testing.T, s *Store, content []byte) {
	t.Helper()
	files := s.SetAside()
	if len(files) != 1 || !bytes.Equal(must(os.ReadFile(files[0].GetPath())), content) {
		t.Fatalf("want the whole file set aside, got %v", files)
	}
	if mode := must(os.Stat(files[0].GetPath())).Mode(); mode != private || s.Usage().SetAside.IsZero() {
		t.Errorf("its mode is %v, and the usage %+v", mode, s.Usage())
	}
}

func pagesOf(content []byte) [][]byte { return slices.Collect(slices.Chunk(content, os.Getpagesize())) }

func pagesOfKind(content []byte, kind byte) [][]byte {
	return each.Where(pagesOf(content), func(page []byte) bool { return page[kindAt] == kind })
}

// dice choose where damage goes.
type dice struct{ *rand.Rand }

func (d dice) one(pages [][]byte) []byte { return pages[d.IntN(len(pages))] }

// used is a page that has been written to. The end of a file has not.
func (d dice) used(content []byte) []byte {
	return d.one(each.Where(pagesOf(content), func(page []byte) bool { return page[kindAt] != 0 }))
}

func (d dice) garble(part []byte) {
	for i := range part {
		part[i] = byte(d.Uint32())
	}
}

func TestDamageIsNeverAHangACrashOrASilentLoss(t *testing.T) {
	const onePage = 4 // The most reports that a page holds, if they are small.
	sp := newSpecimen(t)
	for name, c := range map[string]struct {
		mostLost int
		do       func(d dice, content []byte)
	}{
		"a page is zeroed":          {onePage, func(d dice, content []byte) { clear(d.used(content)) }},
		"a page is garbled":         {onePage, func(d dice, content []byte) { d.garble(d.used(content)[d.IntN(64):]) }},
		"a page is over another":    {onePage, func(d dice, content []byte) { copy(d.used(content), d.used(content)) }},
		"a bit flips":               {onePage, func(d dice, content []byte) { d.used(content)[d.IntN(os.Getpagesize())] ^= 1 << d.IntN(8) }},
		"a bit of a layout flips":   {onePage, func(d dice, content []byte) { d.used(content)[d.IntN(64)] ^= 1 << d.IntN(8) }},
		"a page has fewer elements": {onePage, func(d dice, content []byte) { d.used(content)[countAt] /= 2 }},
		"a page has no end":         {onePage, func(d dice, content []byte) { d.garble(d.used(content)[overflowAt:][:4]) }},
		"a header is garbled":       {0, func(d dice, content []byte) { d.garble(d.one(pagesOf(content)[:2])[d.IntN(72):]) }},
		"both headers are zeroed":   {0, func(_ dice, content []byte) { clear(content[:2*os.Getpagesize()]) }},
		"a branch leads to itself": {1, func(d dice, content []byte) {
			branch := d.one(pagesOfKind(content, branchKind))
			copy(branch[firstChildAt:], branch[:8])
		}},
		"two branches lead to each other": {2, func(d dice, content []byte) {
			a, b := d.one(pagesOfKind(content, branchKind)), d.one(pagesOfKind(content, branchKind))
			copy(a[firstChildAt:], b[:8])
			copy(b[firstChildAt:], a[:8])
		}},
		"the free list is endless": {0, func(d dice, content []byte) {
			for _, list := range pagesOfKind(content, freelistKind) {
				binary.NativeEndian.PutUint16(list[countAt:], 0xFFFF)
				binary.NativeEndian.PutUint64(list[16:], 1<<d.IntN(64))
			}
		}},
		"many pages are garbled": {30, func(d dice, content []byte) {
			for range 15 {
				d.garble(d.used(content)[d.IntN(256):][:16])
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			noticed, lostInAll := 0, 0
			for seed := range uint64(*seeds) {
				content := bytes.Clone(sp.content)
				c.do(dice{rand.New(rand.NewPCG(seed, 1))}, content)
				dir := holding(t, content)
				s := open(t, dir, DefaultRetention)
				s.Verify(t.Context())
				told := len(s.SetAside())
				if noticed += told; told > 0 {
					wantSetAside(t, s, content)
				}
				lost := sp.check(t, s)
				if lostInAll += len(lost); len(lost) > c.mostLost*told {
					t.Errorf("seed %d: lost %v, with %d files set aside", seed, lost, told)
				}
				s.Close()
				if s = open(t, dir, DefaultRetention); len(s.SetAside()) != told {
					t.Errorf("seed %d: after a restart these are set aside: %v", seed, s.SetAside())
				}
				s.Close()
				must(dir, os.RemoveAll(dir))
			}
			if t.Logf("%d of %d files were set aside, and %d runs lost", noticed, *seeds, lostInAll); noticed == 0 {
				t.Error("no damage was noticed")
			}
		})
	}
}

func TestAFileThatIsCutShortKeepsTheRunsBeforeTheCut(t *testing.T) {
	sp := newSpecimen(t)
	used := len(bytes.TrimRight(sp.content, "\x00"))
	lostBefore := len(sp.kept)
	for _, size := range []int{0, 1, 100, 4096, 4 * 4096, used / 4, used / 2, used * 3 / 4, used - 1} {
		s := open(t, holding(t, sp.content[:size]), DefaultRetention)
		wantSetAside(t, s, sp.content[:size])
		lost := sp.check(t, s)
		if len(lost) > lostBefore {
			t.Errorf("%d bytes lose %v, and fewer lost only %d", size, lost, lostBefore)
		}
		lostBefore = len(lost)
	}
	if lostBefore > len(sp.kept)/2 { // Several runs may share the last page.
		t.Errorf("the last byte cost %d runs", lostBefore)
	}
}

func TestAFileOfAnythingElseIsSetAside(t *testing.T) {
	for _, content := range [][]byte{[]byte("hello\n"), bytes.Repeat([]byte("hello\n"), 9000), make([]byte, 1<<16), boltFile(t, "probemesh", "format", "one")} {
		wantSetAside(t, open(t, holding(t, content), DefaultRetention), content)
	}
}

func TestSalvagedRunsKeepTheirEntriesAndTheNoticeEndsWithItsFile(t *testing.T) {
	content := must(os.ReadFile("testdata/format1.db"))
	want, _, _ := open(t, holding(t, content), DefaultRetention).List(0, 0)
	clear(content[:8192])
	s := open(t, holding(t, content), DefaultRetention)
	page := must(s.Page(0, 0))
	if !slices.EqualFunc(page.GetRuns(), want, func(a, b *pb.RunEntry) bool { return proto.Equal(a, b) }) {
		t.Errorf("got %v, want %v", page.GetRuns(), want)
	}
	must(s, os.Remove(page.GetSetAside()[0].GetPath()))
	if files := s.SetAside(); len(files) > 0 || !s.Usage().SetAside.IsZero() {
		t.Errorf("it still tells of %v", files)
	}
}

func TestDamageWhileInUse(t *testing.T) {
	sp := newSpecimen(t)
	circling := bytes.Clone(sp.content)
	for _, branch := range pagesOfKind(circling, branchKind) {
		copy(branch[firstChildAt:], branch[:8])
	}
	uses := map[string]func(*Store){
		"add":  func(s *Store) { must(s.Add(sp.reports["31"], ordered)) },
		"list": func(s *Store) { ids(s) },
		"get": func(s *Store) {
			if _, err := s.Get("02"); err != nil && !errors.Is(err, ErrNotFound) {
				t.Error(err)
			}
		},
	}
	for _, content := range [][]byte{{}, circling} {
		for _, use := range slices.Sorted(maps.Keys(uses)) {
			dir := holding(t, sp.content)
			path := filepath.Join(dir, fileName)
			must(dir, os.Chtimes(path, time.Time{}, time.Unix(0, 0))) // The clock of a file may not tick within a test.
			s := open(t, dir, DefaultRetention)
			must(dir, os.WriteFile(path, content, private))
			uses[use](s)
			wantSetAside(t, s, content)
			sp.check(t, s)
		}
	}
}

// Nothing marks a file in which a disk changes a byte.
func TestAReportThatRotsIsFoundByItsReader(t *testing.T) {
	sp := newSpecimen(t)
	content := bytes.Clone(sp.content)
	content[bytes.Index(content, must(pack(sp.reports["2f"]))[2000:2050])]++
	s := open(t, holding(t, content), DefaultRetention)
	if _, err := s.Get("2f"); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
	wantSetAside(t, s, content)
	if lost := sp.check(t, s); !slices.Equal(lost, []string{"2f"}) {
		t.Errorf("lost %v", lost)
	}
}

// Dropping repeats from the middle makes bbolt merge and split pages in every way that it will.
func TestNoSoundFileIsTakenForDamaged(t *testing.T) {
	source, dir := rand.NewChaCha8([32]byte{1}), t.TempDir()
	random, added := rand.New(source), 0
	for range 2 * *seeds {
		s := open(t, dir, Retention{Runs: 1 + random.IntN(150)})
		s.Verify(t.Context())
		if files := s.SetAside(); len(files) > 0 {
			t.Fatalf("after %d runs: %v", added, files)
		}
		s.file.db.NoSync = true
		for range random.IntN(60) {
			added++
			origin := []pb.RunOrigin{scheduled, scheduled, scheduled, ordered}[random.IntN(4)]
			must(s.Add(run(fmt.Sprint(added), bulky(source, random.IntN(1<<random.IntN(16)))), origin))
		}
		s.Close()
	}
}
