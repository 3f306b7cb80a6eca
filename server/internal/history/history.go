// Package history stores runs in one bbolt file.
package history

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/diff"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/evidence"
)

// Store is a history. It is safe for concurrent use.
type Store struct {
	keep Retention

	mu   sync.Mutex
	file *file
	runs []*pb.RunEntry // as in the file, the oldest first
}

// Open opens the history in a directory, and creates both if need be. Without a directory, the
// history is in memory. A file that it refuses is left as it was.
func Open(dir string, keep Retention) (*Store, error) {
	f, err := openFile(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{keep: keep, file: f}
	if err := f.view(func(tx *bbolt.Tx) (err error) { s.runs, err = readEntries(tx); return err }); err != nil {
		f.Close()
		return nil, err
	}
	return s, nil
}

// Add stores a run, and drops those that the retention has no room for. If it succeeds the run is
// on the disk, and if it fails no run was dropped for it.
func (s *Store) Add(report *pb.Report, origin pb.RunOrigin) (*pb.RunEntry, error) {
	packed, err := pack(report)
	if err != nil {
		return nil, fmt.Errorf("encoding run %s: %w", report.GetId(), err)
	}
	entry := proto.CloneOf(evidence.Entry(report))
	entry.Origin, entry.Scope, entry.StoredBytes = origin, diff.Scope(report.GetRequest()), uint32(len(packed))
	if ev, err := evidence.Load(report); err == nil { // Without a state, it is like no other run.
		entry.State = diff.State(ev)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	entry.Novelty = noveltyOf(entry, s.runs)
	// Pages are free only after the commit that drops them. So that a lower retention is a way out
	// of a full disk, it is applied on its own.
	if s.keep.exceededBy(len(s.runs), sizeOf(s.runs)) && len(s.runs) > 1 {
		if err := s.commit(s.runs, func(*bbolt.Tx) error { return nil }); err != nil {
			return nil, err
		}
	}
	if err := s.commit(append(slices.Clip(s.runs), entry), func(tx *bbolt.Tx) error { return writeRun(tx, entry, packed) }); err != nil {
		return nil, err
	}
	return proto.CloneOf(entry), nil
}

func noveltyOf(run *pb.RunEntry, earlier []*pb.RunEntry) pb.Novelty {
	for _, other := range slices.Backward(earlier) {
		switch {
		case !diff.Follows(run, other):
		case run.GetState() == other.GetState():
			return pb.Novelty_NOVELTY_SAME
		default:
			return pb.Novelty_NOVELTY_CHANGED
		}
	}
	return pb.Novelty_NOVELTY_UNSPECIFIED
}

// commit makes a change that results in these runs, and trims them in the same transaction.
func (s *Store) commit(runs []*pb.RunEntry, change func(*bbolt.Tx) error) error {
	kept, dropped := s.keep.trim(runs)
	err := s.file.update(func(tx *bbolt.Tx) error {
		for _, run := range dropped {
			if err := deleteRun(tx, run); err != nil {
				return err
			}
		}
		return change(tx)
	})
	if err == nil {
		s.runs = kept
	}
	return err
}

// List returns up to limit runs with a sequence below before, the newest first, and whether there
// are older ones. Zero sets no bound on either.
func (s *Store) List(limit int, before uint64) (runs []*pb.RunEntry, more bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first, end := 0, len(s.runs)
	if before > 0 {
		end, _ = slices.BinarySearchFunc(s.runs, before, func(run *pb.RunEntry, sequence uint64) int { return cmp.Compare(run.GetSequence(), sequence) })
	}
	if limit > 0 {
		first = max(end-limit, 0)
	}
	runs = each.Map(s.runs[first:end], proto.CloneOf)
	slices.Reverse(runs)
	return runs, first > 0, s.file.unusable
}

// Get returns a report by its ID or the start of that, "latest", or "latest~N" for the Nth before the latest.
func (s *Store) Get(ref string) (*pb.Report, error) {
	run, packed, err := s.read(ref)
	if err != nil {
		return nil, err
	}
	report, err := unpack(packed)
	if err != nil {
		return nil, fmt.Errorf("run %s in %s %w (%w); the other runs may be sound", run.GetId(), s.file, ErrDamaged, err)
	}
	return report, nil
}

func (s *Store) read(ref string) (run *pb.RunEntry, packed []byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if run, err = find(s.runs, ref); err == nil {
		err = s.file.view(func(tx *bbolt.Tx) (err error) { packed, err = readReport(tx, run); return err })
	}
	return run, packed, err
}

// Usage returns what the retention counts: the runs, and the size of their compressed reports.
func (s *Store) Usage() (runs int, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.runs), sizeOf(s.runs)
}

// Volatile reports whether the history ends with the process.
func (s *Store) Volatile() bool { return s.file.path == "" }

// Close releases the file.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.file.Close()
}
