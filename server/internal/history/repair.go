package history

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// The methods here keep a Store on a sound file. All but repairFor need its lock held.

// load opens the file, and salvages one that is damaged.
func (s *Store) load() error {
	err := s.open()
	if errors.Is(err, ErrDamaged) {
		return s.repair(err)
	}
	return err
}

func (s *Store) open() error {
	s.release()
	f, runs, err := openFile(s.path)
	if err != nil {
		return s.fail(err)
	}
	s.file, s.runs = f, runs
	return nil
}

func (s *Store) release() {
	if s.file != nil {
		s.file.Close()
	}
}

// fail has readers told why there is no file.
func (s *Store) fail(err error) error {
	s.file = &file{path: s.path, unusable: err}
	return err
}

// repair sets the file aside, and goes on with the runs that can be read.
func (s *Store) repair(cause error) error {
	if s.Volatile() || s.closed {
		return cause
	}
	s.release()
	aside, err := salvage(s.path)
	if err != nil {
		// It does not wrap ErrDamaged, or each reader would try again.
		return s.fail(fmt.Errorf("%s, and its runs cannot be copied to a new file (%w); make room for a copy beside it, or move it away", cause.Error(), err))
	}
	err = s.open()
	s.log.Error("set the damaged history aside, and kept the runs that can be read; others may be missing",
		"error", cause, "file", aside, "kept", len(s.runs))
	return err
}

// repairFor repairs the file in which a run could not be read, unless another reader has.
func (s *Store) repairFor(run *pb.RunEntry, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.holds(run) {
		return
	}
	if err := s.repair(cause); err != nil {
		s.log.Error("cannot repair the history", "error", err)
	}
}

// recheck opens the file anew if another program has written to it.
func (s *Store) recheck() {
	if !s.file.isOverwritten() {
		return
	}
	s.log.Warn("another program wrote to the history; checking it", "file", s.path)
	if err := s.load(); err != nil {
		s.log.Error("cannot open the history", "error", err)
	}
}

// makeWritable sees to it that a run goes to a sound file, which the next start will find.
func (s *Store) makeWritable() error {
	s.recheck()
	switch {
	case s.Volatile() || s.closed:
		return nil
	case s.file.unusable != nil:
		return s.load()
	case names(s.path, s.file.handle):
		return nil
	}
	// The open file has lost its name, and closing it would be the end of its runs.
	target, news := asidePath(s.path), "the history was replaced while in use; set the old one aside"
	if _, err := os.Stat(s.path); errors.Is(err, fs.ErrNotExist) {
		target, news = s.path, "the history was removed while in use; put it back"
	}
	if err := s.file.copyTo(target); err != nil {
		return s.file.explain(err)
	}
	s.log.Warn(news, "file", target)
	return s.load()
}
