package cli

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/probemesh/probemesh/internal/report/render"
)

// staleSuffix marks where an earlier result is kept until a new one is written.
const staleSuffix = ".stale"

// holdsResult reports whether the file has anything that is worth keeping, or could pass for this run's.
func (s sink) holdsResult() bool {
	if s.kind != regularFile {
		return false
	}
	file, err := os.Open(s.path)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer file.Close()
	const enough = 1024
	head, err := io.ReadAll(io.LimitReader(file, enough))
	return err != nil || len(head) > 0 && !render.SaysNoReport(string(head))
}

// retire moves an earlier run's file out of the way. One that cannot be moved is emptied, after a
// copy if its folder takes one.
func (s sink) retire() error {
	if !s.holdsResult() || os.Rename(s.path, s.path+staleSuffix) == nil {
		return nil
	}
	_ = replaceFile(s.path+staleSuffix, s.path, copyOf(s.path)) // The run was told to replace it, so it goes either way.
	return os.Truncate(s.path, 0)
}
