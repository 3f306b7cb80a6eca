package history

import (
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// asideLayout is the name of a file that is set aside. The names are the only record, so that it
// outlasts restarts, and ends when the operator deletes the file.
const asideLayout = "history-aside-20060102T150405.000000Z.db"

func asidePath(path string) string {
	return filepath.Join(filepath.Dir(path), time.Now().UTC().Format(asideLayout))
}

// draftPath is where a file is written until it is whole.
func draftPath(path string) string { return path + ".new" }

// SetAside lists the files that were damaged or replaced, the oldest first.
func (s *Store) SetAside() (files []*pb.SetAsideFile) {
	if s.Volatile() {
		return nil
	}
	dir := filepath.Dir(s.path)
	entries, _ := os.ReadDir(dir) // A folder that is gone holds none.
	for _, entry := range entries {
		if at, err := time.Parse(asideLayout, entry.Name()); err == nil {
			files = append(files, &pb.SetAsideFile{Path: filepath.Join(dir, entry.Name()), Time: timestamppb.New(at)})
		}
	}
	return files
}

// swapIn puts the draft in the place of the file, which gets the name aside.
func swapIn(path, aside string) error {
	// With a link, no crash finds the history without a file. Not every volume has links.
	if os.Link(path, aside) != nil {
		if err := os.Rename(path, aside); err != nil {
			return err
		}
	}
	_ = os.Chmod(aside, private) // Some volumes have no modes to set.
	if err := os.Rename(draftPath(path), path); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

// copyTo gives the content of an open file a name in its folder, whole or not at all.
func (f *file) copyTo(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.OpenFile(draftPath(f.path), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, private)
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft.Name())
	_, err = io.Copy(draft, io.NewSectionReader(f.handle, 0, math.MaxInt64))
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}
