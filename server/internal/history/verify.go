package history

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Verify reads each report, and repairs the file if one is damaged. That takes too long for Open, and
// without it a run that nobody asks for would be lost unnoticed. The Store can be used meanwhile.
func (s *Store) Verify(ctx context.Context) {
	s.mu.Lock()
	runs := slices.Clone(s.runs)
	s.mu.Unlock()
	decompressor := new(gzip.Reader) // Its window is larger than most reports.
	for _, run := range runs {
		if ctx.Err() != nil {
			return
		}
		if err := s.verify(run, decompressor); errors.Is(err, ErrDamaged) {
			s.repairFor(run, err)
			return
		}
	}
}

func (s *Store) verify(run *pb.RunEntry, decompressor *gzip.Reader) error {
	packed, err := s.readIfKept(run)
	if err != nil {
		return err
	}
	err = decompressor.Reset(bytes.NewReader(packed))
	if err == nil {
		_, err = io.Copy(io.Discard, decompressor) //nolint:gosec // Nothing is kept.
	}
	if err != nil {
		return damagedRun(run, err)
	}
	return nil
}

func (s *Store) readIfKept(run *pb.RunEntry) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recheck()
	if !s.holds(run) {
		return nil, ErrNotFound
	}
	return s.readStored(run)
}

func damagedRun(run *pb.RunEntry, cause error) error {
	return fmt.Errorf("run %s in the history %w (%w)", run.GetId(), ErrDamaged, cause)
}
