// Package history stores runs in one bbolt file.
//
// A run is synced to the disk before its report is sent, so one that a client has seen survives a kill.
//
// At a bound, the newest runs stay, up to half of it. Of the others, scheduled runs that are like both
// their neighbours go first, and then the oldest.
//
// A damaged file is searched for reports whose checksums hold. Those go to a new file, and the old one
// is set aside unchanged. That needs room for a copy; without it, nothing is changed. A file that is
// removed while in use is put back with the next run.
package history

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/secret"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/report/diff"
)

// Store is a history. It is safe for concurrent use.
type Store struct {
	path string // empty if it is in memory
	keep Retention
	log  *slog.Logger

	mu     sync.Mutex
	closed bool
	file   *file
	runs   []*pb.RunEntry // as in the file, the oldest first
	// waiting is the newest run of each origin that could not be written. Readers see these after
	// the others, so that a full disk does not leave an old pass as the latest word.
	waiting  []packedRun
	failures int
}

type packedRun struct {
	entry  *pb.RunEntry
	report []byte
}

// Open opens the history in a directory, and creates both if need be. Without a directory, the
// history is in memory. A damaged file is set aside, and a file that it refuses is left as it was.
func Open(dir string, keep Retention, log *slog.Logger) (*Store, error) {
	s := &Store{keep: keep, log: log}
	if dir != "" {
		s.path = filepath.Join(dir, fileName)
	}
	if err := s.load(); err != nil {
		return nil, err
	}
	return s, nil
}

func entryOf(report *pb.Report, origin pb.RunOrigin, packed []byte) *pb.RunEntry {
	entry := proto.CloneOf(evidence.Entry(report))
	entry.Origin, entry.Scope, entry.StoredBytes = origin, diff.Scope(report.GetRequest()), uint32(len(packed))
	if ev, err := evidence.Load(report); err == nil { // Without a state, it is like no other run.
		entry.State = diff.State(ev)
	}
	return entry
}

// Add stores a run, and drops those that the retention has no room for. If it succeeds the run is
// on the disk. If it fails no run was dropped for it, and the next Add tries it once more.
func (s *Store) Add(report *pb.Report, origin pb.RunOrigin) (*pb.RunEntry, error) {
	packed, err := pack(report)
	if err != nil {
		return nil, fmt.Errorf("encoding run %s: %w", report.GetId(), err)
	}
	entry := entryOf(report, origin, packed)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = append(s.waiting, packedRun{entry, packed})
	for ; len(s.waiting) > 0; s.waiting = s.waiting[1:] {
		if err := s.write(s.waiting[0]); err != nil {
			s.waiting = slices.DeleteFunc(s.waiting, func(run packedRun) bool { return run.entry != entry && run.entry.GetOrigin() == origin })
			s.failures++
			return nil, err
		}
	}
	s.waiting = nil
	return proto.CloneOf(entry), nil
}

func (s *Store) write(run packedRun) error {
	if err := s.makeWritable(); err != nil {
		return err
	}
	err := s.append(run)
	if errors.Is(err, ErrDamaged) && s.repair(err) == nil {
		return s.append(run)
	}
	return err
}

func (s *Store) append(run packedRun) error {
	if err := s.shrink(); err != nil {
		return err
	}
	run.entry.Novelty = noveltyOf(run.entry, s.runs)
	kept, dropped := s.keep.trim(append(slices.Clip(s.runs), run.entry))
	err := s.file.update(func(tx *bbolt.Tx) error {
		if err := deleteRuns(tx, dropped); err != nil {
			return err
		}
		return writeRun(tx, run.entry, run.report)
	})
	if err == nil {
		s.runs = kept
	}
	return err
}

// shrink applies a retention that was lowered, which must be a way out of a full disk. Dropping takes
// pages too, and frees none before its commit, so each step drops twice as many as the one before.
func (s *Store) shrink() error {
	_, excess := s.keep.trim(s.runs)
	for step := 1; len(excess) > 0; step *= 2 {
		dropped := excess[:min(step, len(excess))]
		if err := s.file.update(func(tx *bbolt.Tx) error { return deleteRuns(tx, dropped) }); err != nil {
			return err
		}
		gone := each.Set(dropped)
		s.runs = each.Where(s.runs, func(run *pb.RunEntry) bool { return !gone[run] })
		excess = excess[len(dropped):]
	}
	return nil
}

func bySequence(run *pb.RunEntry, sequence uint64) int {
	return cmp.Compare(run.GetSequence(), sequence)
}

// holds reports whether a run is still stored, in the file that it was listed from.
func (s *Store) holds(run *pb.RunEntry) bool {
	i, found := slices.BinarySearchFunc(s.runs, run.GetSequence(), bySequence)
	return found && s.runs[i] == run
}

// all returns the stored runs and then the waiting ones, as those would be stored.
func (s *Store) all() []*pb.RunEntry {
	runs, sequence := slices.Clip(s.runs), uint64(0)
	if len(runs) > 0 {
		sequence = runs[len(runs)-1].GetSequence()
	}
	for i, run := range s.waiting {
		entry := proto.CloneOf(run.entry)
		entry.Sequence, entry.Novelty, entry.Unstored = sequence+uint64(i)+1, noveltyOf(entry, runs), true
		runs = append(runs, entry)
	}
	return runs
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

// List returns up to limit runs with a sequence below before, the newest first, and whether there
// are older ones. Zero sets no bound on either.
func (s *Store) List(limit int, before uint64) (runs []*pb.RunEntry, more bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recheck()
	all := s.all()
	first, end := 0, len(all)
	if before > 0 {
		end, _ = slices.BinarySearchFunc(all, before, bySequence)
	}
	if limit > 0 {
		first = max(end-limit, 0)
	}
	runs = each.Map(all[first:end], proto.CloneOf)
	slices.Reverse(runs)
	return runs, first > 0, s.file.unusable
}

// Get returns a report by its ID or the start of that, "latest", or "latest~N" for the Nth before the latest.
func (s *Store) Get(ref string) (*pb.Report, error) {
	run, packed, err := s.read(ref)
	var report *pb.Report
	if err == nil {
		if report, err = unpack(packed); err != nil {
			err = damagedRun(run, err)
		}
	}
	if errors.Is(err, ErrDamaged) {
		s.repairFor(run, err)
		return nil, fmt.Errorf("%w; `probemeshctl runs` lists the runs that are left", err)
	}
	if err != nil {
		return nil, err
	}
	secret.HideInReport(report)
	if run.GetUnstored() {
		report.Notes = append(report.Notes, "The server could not store this run, and holds it only in memory. Its log says why.")
	}
	return report, nil
}

func (s *Store) read(ref string) (run *pb.RunEntry, packed []byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recheck()
	all := s.all()
	if run, err = find(all, ref); err != nil {
		return nil, nil, err
	}
	if run.GetUnstored() {
		return run, s.waiting[slices.Index(all, run)-len(s.runs)].report, nil
	}
	packed, err = s.readStored(run)
	return run, packed, err
}

func (s *Store) readStored(run *pb.RunEntry) (packed []byte, err error) {
	err = s.file.view(func(tx *bbolt.Tx) (err error) { packed, err = readReport(tx, run); return err })
	return packed, err
}

// Page is List as clients get it, with what they should know of the history as a whole.
func (s *Store) Page(limit int, before uint64) (*pb.ListRunsResponse, error) {
	runs, more, err := s.List(limit, before)
	return &pb.ListRunsResponse{Runs: runs, More: more, Volatile: s.Volatile(), SetAside: s.SetAside()}, err
}

// Usage is how a history stands.
type Usage struct {
	// Runs and Bytes are what the retention counts.
	Runs  int
	Bytes int64
	// Failures counts the runs that could not be written when they came. Behind says that the last was one.
	Failures int
	Behind   bool
	// SetAside is when the newest of the files that are set aside was, or zero.
	SetAside time.Time
}

// Usage returns how the history stands.
func (s *Store) Usage() Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	usage := Usage{Runs: len(s.runs), Bytes: sizeOf(s.runs), Failures: s.failures, Behind: len(s.waiting) > 0}
	if files := s.SetAside(); len(files) > 0 {
		usage.SetAside = files[len(files)-1].GetTime().AsTime()
	}
	return usage
}

// Volatile reports whether the history ends with the process.
func (s *Store) Volatile() bool { return s.path == "" }

// Close releases the file.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return s.file.Close()
}
