package history

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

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
	for name, c := range map[string]struct {
		content []byte
		want    string
	}{
		"newer":     {boltFile(t, "probemesh", "format", "2"), "has format 2, and this release reads up to 1; run a newer probemesh-server"},
		"another's": {boltFile(t, "members", "a", "b"), "is not a probemesh history"},
	} {
		dir := holding(t, c.content)
		for range 2 { // The first refusal must not keep the lock.
			if _, err := Open(dir, DefaultRetention, quiet); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), dir) {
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
	if _, err := Open(dir, DefaultRetention, quiet); err == nil || !strings.Contains(err.Error(), "locked by another process") {
		t.Errorf("got %v", err)
	}
	must(first.Add(run("aa"), ordered))
}

func TestAFileThatIsRemovedWhileInUseIsPutBack(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, DefaultRetention)
	must(s.Add(run("aa"), ordered))
	must(s, os.RemoveAll(dir))
	must(s.Add(run("bb"), ordered))
	s.Close()
	if got := ids(open(t, dir, DefaultRetention)); got != "bb aa" {
		t.Errorf("the file holds %s", got)
	}
}

func TestAFileThatIsReplacedWhileInUseIsSetAside(t *testing.T) {
	dir, backup := t.TempDir(), holding(t, must(os.ReadFile("testdata/format1.db")))
	s := open(t, dir, DefaultRetention)
	must(s.Add(run("aa"), ordered))
	replaced := contentOf(dir)
	must(s, os.Rename(filepath.Join(backup, fileName), filepath.Join(dir, fileName)))
	must(s.Add(run("bb"), ordered))
	wantSetAside(t, s, replaced)
	if got := ids(s); !strings.HasPrefix(got, "bb 00000000000000c3") {
		t.Errorf("the file holds %s", got)
	}
}

func TestRunThatCannotBeWrittenIsTheLatestAndIsStoredLater(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, DefaultRetention)
	must(s.Add(run("aa"), scheduled))
	must(s, errors.Join(os.RemoveAll(dir), os.WriteFile(dir, nil, private))) // A file is in the folder's place.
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

	must(s, os.Remove(dir))
	must(s.Add(run("ee"), scheduled))
	s.Close()
	if s = open(t, dir, DefaultRetention); ids(s) != "ee dd cc aa" || strings.Contains(fmt.Sprint(must(s.Get("cc")).GetNotes()), "memory") {
		t.Errorf("the file holds %s", ids(s))
	}
}
