package history

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/secret"
	"github.com/probemesh/probemesh/server/internal/history/boltfile"
)

// salvageBatch bounds the bytes of one transaction, which bbolt holds in memory.
const salvageBatch = 8 << 20

// foundRun is a run whose report is whole.
type foundRun struct {
	entry  *pb.RunEntry
	report boltfile.Tree
}

// salvage puts a file with the runs that can be read in the place of a damaged one, and returns
// where that now is. If it fails, the damaged file is as it was.
func salvage(path string) (aside string, err error) {
	handle, _, err := openLocked(path)
	if err != nil {
		return "", err
	}
	defer handle.Close()
	info, err := handle.Stat()
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(draftPath(path))
	if err := writeDraft(draftPath(path), findRuns(boltfile.New(handle, info.Size()))); err != nil {
		return "", err
	}
	aside = asidePath(path)
	return aside, swapIn(path, aside)
}

// findRuns returns the runs, the oldest first. It trusts only the checksums of entries and reports,
// so it also finds dropped runs whose pages were not used again. The retention drops those once more.
func findRuns(damaged boltfile.File) []foundRun {
	entries, reports := map[string]*pb.RunEntry{}, map[string]boltfile.Tree{}
	for tree := range damaged.Trees() {
		if report, err := unpack(chunksOf(tree)); err == nil {
			reports[report.GetId()] = tree
			continue
		}
		for key, value := range tree.All() {
			if len(key) != len(keyOf(nil)) {
				break
			}
			if entry := decodeEntry(key, value); entry != nil {
				entries[entry.GetId()] = entry
			}
		}
	}

	var indexed, unindexed []foundRun
	for _, id := range slices.Sorted(maps.Keys(reports)) {
		if entry, ok := entries[id]; ok {
			indexed = append(indexed, foundRun{entry, reports[id]})
			continue
		}
		packed := chunksOf(reports[id])
		if report, err := unpack(packed); err == nil { // Only the entry knew what started the run.
			secret.HideInReport(report) // The entry quotes its findings.
			unindexed = append(unindexed, foundRun{entryOf(report, pb.RunOrigin_RUN_ORIGIN_UNSPECIFIED, packed), reports[id]})
		}
	}
	return inOrder(indexed, unindexed)
}

// chunksOf returns the packed report that a tree holds, or as much of it as is there.
func chunksOf(tree boltfile.Tree) (packed []byte) {
	index := 0
	for key, chunk := range tree.All() {
		if !bytes.Equal(key, chunkKey(index)) {
			break
		}
		packed = append(packed, chunk...)
		index++
	}
	return packed
}

// inOrder goes by the sequence, since clocks jump, and places the runs that have none by their end.
func inOrder(indexed, unindexed []foundRun) (runs []foundRun) {
	slices.SortStableFunc(indexed, func(a, b foundRun) int { return cmp.Compare(a.entry.GetSequence(), b.entry.GetSequence()) })
	slices.SortStableFunc(unindexed, func(a, b foundRun) int { return a.ended().Compare(b.ended()) })
	for _, run := range indexed {
		for len(unindexed) > 0 && unindexed[0].ended().Before(run.ended()) {
			runs, unindexed = append(runs, unindexed[0]), unindexed[1:]
		}
		runs = append(runs, run)
	}
	return append(runs, unindexed...)
}

func (r foundRun) ended() time.Time {
	return r.entry.GetStarted().AsTime().Add(r.entry.GetDuration().AsDuration())
}

func writeDraft(path string, runs []foundRun) error {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	db, err := bbolt.Open(path, private, nil)
	if err != nil {
		return err
	}
	err = db.Update(layOut)
	for err == nil && len(runs) > 0 {
		err = db.Update(func(tx *bbolt.Tx) error {
			for size := 0; len(runs) > 0 && size < salvageBatch; runs = runs[1:] {
				packed := chunksOf(runs[0].report)
				if err := writeRun(tx, runs[0].entry, packed); err != nil {
					return err
				}
				size += len(packed)
			}
			return nil
		})
	}
	return errors.Join(err, db.Close())
}
