package history

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// holding returns a directory whose history has this content.
func holding(t *testing.T, content []byte) string {
	dir := t.TempDir()
	return must(dir, os.WriteFile(filepath.Join(dir, fileName), content, 0o600))
}

func contentOf(dir string) []byte { return must(os.ReadFile(filepath.Join(dir, fileName))) }

func boltFile(t *testing.T, bucket, key, value string) []byte {
	dir := t.TempDir()
	db := must(bbolt.Open(filepath.Join(dir, fileName), 0o600, nil))
	defer db.Close()
	must(db, db.Update(func(tx *bbolt.Tx) error { return must(tx.CreateBucket([]byte(bucket))).Put([]byte(key), []byte(value)) }))
	return contentOf(dir)
}

func TestRefusedFilesAreLeftAlone(t *testing.T) {
	sound := must(os.ReadFile("testdata/format1.db"))
	for name, c := range map[string]struct {
		content []byte
		want    string
	}{
		"newer":          {boltFile(t, "probemesh", "format", "2"), "has format 2, and this release reads up to 1; run a newer probemesh-server"},
		"another's":      {boltFile(t, "members", "a", "b"), "is not a probemesh history"},
		"a line of text": {[]byte("hello\n"), "is not a probemesh history"},
		"pages of text":  {bytes.Repeat([]byte("hello\n"), 9000), "is not a probemesh history"},
		"no format":      {boltFile(t, "probemesh", "format", "one"), "is damaged (its format cannot be read)"},
		"one page":       {sound[:4096], "is damaged"},
		"cut short":      {sound[:4*4096], "is damaged"},
	} {
		dir := holding(t, c.content)
		for range 2 { // The first refusal must not keep the lock.
			if _, err := Open(dir, DefaultRetention); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), dir) {
				t.Errorf("%s: got %v, want %q and the path", name, err, c.want)
			}
		}
		if !bytes.Equal(contentOf(dir), c.content) {
			t.Errorf("%s: the file was changed", name)
		}
	}
}

func TestALockedFileIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := open(t, dir, DefaultRetention)
	if _, err := Open(dir, DefaultRetention); err == nil || !strings.Contains(err.Error(), "locked by another process") {
		t.Errorf("got %v", err)
	}
	must(first.Add(run("aa"), ordered))
}

func TestAFileThatIsTakenAwayStoresNothing(t *testing.T) {
	for want, takeAway := range map[string]func(string) error{
		"removed or replaced": os.Remove,
		"is damaged":          func(path string) error { return os.Truncate(path, 0) },
	} {
		dir := t.TempDir()
		s := open(t, dir, DefaultRetention)
		must(s.Add(run("aa"), ordered))
		must(s, takeAway(filepath.Join(dir, fileName)))
		for range 2 {
			if _, err := s.Add(run("bb"), ordered); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func TestRunThatCannotBeWrittenIsTheLatestAndIsStoredLater(t *testing.T) {
	dir := t.TempDir()
	path, aside := filepath.Join(dir, fileName), filepath.Join(dir, "aside")
	s := open(t, dir, DefaultRetention)
	must(s.Add(run("aa"), scheduled))
	must(s, os.Rename(path, aside))
	for _, id := range []string{"bb", "cc"} {
		if _, err := s.Add(run(id, blocked), scheduled); err == nil {
			t.Fatalf("%s was stored", id)
		}
	}
	if _, err := s.Add(run("dd"), ordered); err == nil || ids(s) != "dd cc aa" {
		t.Fatalf("listed %s after %v", ids(s), err)
	}
	runs, _, _ := s.List(1, 3)
	if got := runs[0]; got.GetId() != "cc" || !got.GetUnstored() || got.GetNovelty() != pb.Novelty_NOVELTY_CHANGED {
		t.Errorf("the second page is %v", runs)
	}
	if got := must(s.Get("latest~1")); got.GetId() != "cc" || !strings.Contains(fmt.Sprint(got.GetNotes()), "only in memory") {
		t.Errorf("got %v", got)
	}
	if usage := s.Usage(); usage.Runs != 1 || usage.Failures != 3 || !usage.Behind {
		t.Errorf("the usage is %+v", usage)
	}

	must(s, os.Rename(aside, path))
	must(s.Add(run("ee"), scheduled))
	s.Close()
	if s = open(t, dir, DefaultRetention); ids(s) != "ee dd cc aa" || strings.Contains(fmt.Sprint(must(s.Get("cc")).GetNotes()), "memory") {
		t.Errorf("the file holds %s", ids(s))
	}
}

func TestAKeyThatRunsOutOfTheFile(t *testing.T) {
	const flags, branchPage, topOfSecondKeysLength = 8, 1, 39
	dir := t.TempDir()
	s := open(t, dir, DefaultRetention)
	must(s.Add(run("aa", bulky(rand.NewChaCha8([32]byte{}), 20_000)), ordered))
	s.Close()
	content := contentOf(dir)
	for page := range slices.Chunk(content, os.Getpagesize()) {
		if page[flags] == branchPage {
			page[topOfSecondKeysLength] = 2
		}
	}
	if _, err := Open(holding(t, content), DefaultRetention); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestDamageIsNeverACrashOrAWrongReport(t *testing.T) {
	const pageSize = 4096
	source, dir := rand.NewChaCha8([32]byte{}), t.TempDir()
	random, s, reports := rand.New(source), open(t, dir, Retention{Runs: 40}), map[string]*pb.Report{}
	s.file.db.NoSync = true
	for i := range 50 {
		report := run(fmt.Sprintf("%02x", i), bulky(source, 1+i%3*2500))
		reports[must(s.Add(report, ordered)).GetId()] = report
	}
	sound, refused, unreadable := contentOf(dir), 0, 0
	s.Close()

	for range 150 {
		content := bytes.Clone(sound)
		page := content[random.IntN(len(content)/pageSize)*pageSize:][:pageSize]
		switch random.IntN(5) {
		case 0:
			clear(page)
		case 1:
			must(source.Read(page[random.IntN(64):]))
		case 2:
			page[random.IntN(pageSize)] ^= 1 << random.IntN(8)
		default: // where its header and offsets are
			page[random.IntN(64)] ^= 1 << random.IntN(8)
		}
		must(dir, os.WriteFile(filepath.Join(dir, fileName), content, 0o600))
		s, err := Open(dir, DefaultRetention)
		if err != nil {
			if refused++; !strings.Contains(err.Error(), "move it away") || !bytes.Equal(contentOf(dir), content) {
				t.Errorf("refused with %v, or changed the file", err)
			}
			continue
		}
		runs, _, _ := s.List(0, 0)
		if len(runs) < 40 {
			t.Errorf("only %d runs are left, and nothing says so", len(runs))
		}
		for _, entry := range runs {
			if got, err := s.Get(entry.GetId()); errors.Is(err, ErrDamaged) {
				unreadable++
			} else if !proto.Equal(got, reports[entry.GetId()]) {
				t.Errorf("run %s came back changed (%v)", entry.GetId(), err)
			}
		}
		s.Close()
	}
	if refused == 0 || unreadable == 0 {
		t.Errorf("%d files were refused, and %d runs", refused, unreadable)
	}
}
