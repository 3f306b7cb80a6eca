package history

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/server/internal/history/boltfile"
)

const fileName = "history.db"

// file is a bbolt database whose errors say what to do. It is not safe for concurrent use.
type file struct {
	path     string // empty if it is in memory
	handle   *os.File
	db       *bbolt.DB
	written  fs.FileInfo // as this process left it
	unusable error
}

func (f *file) String() string {
	if f.path == "" {
		return "the history in memory"
	}
	return "the history " + f.path
}

// openFile returns a file and its runs, the oldest first. It creates one that is missing, and
// changes none that it refuses.
func openFile(path string) (f *file, runs []*pb.RunEntry, err error) {
	f = &file{path: path}
	if err := guard(func() error { runs, err = f.open(); return err }); err != nil {
		f.Close()
		return nil, nil, f.explain(err)
	}
	return f, runs, nil
}

func (f *file) open() (runs []*pb.RunEntry, err error) {
	isNew := true
	if f.path == "" {
		f.handle, err = memoryFile()
	} else {
		f.handle, isNew, err = openLocked(f.path)
	}
	if err != nil {
		return nil, err
	}
	if !isNew {
		if err := checkPages(f.handle); err != nil {
			return nil, err
		}
	}
	f.db, err = bbolt.Open(f.handle.Name(), 0, &bbolt.Options{
		FreelistType: bbolt.FreelistMapType,
		OpenFile:     func(string, int, os.FileMode) (*os.File, error) { return f.handle, nil },
	})
	if err != nil {
		if isNew { // Half of a first write would be taken for damage the next time.
			_ = os.Remove(f.path)
		}
		return nil, err
	}

	blank := false
	err = f.db.View(func(tx *bbolt.Tx) error {
		if blank = isBlank(tx); blank {
			return nil
		}
		if err := checkFormat(tx); err != nil {
			return err
		}
		runs, err = readEntries(tx)
		return err
	})
	if err == nil && blank {
		err = f.layOut()
	}
	if err != nil {
		return nil, err
	}
	_ = f.handle.Chmod(private) // A restored copy may be open to all. Some volumes have no modes to set.
	f.written, err = f.handle.Stat()
	return runs, err
}

func checkPages(handle *os.File) error {
	info, err := handle.Stat()
	if err != nil {
		return err
	}
	if info.Size() == 0 {
		return damage("it is empty")
	}
	if err := boltfile.New(handle, info.Size()).Check(); err != nil {
		return damage(err.Error())
	}
	return nil
}

func (f *file) layOut() error {
	if err := f.db.Update(layOut); err != nil || f.path == "" {
		return err
	}
	return syncDir(filepath.Dir(f.path))
}

// syncDir makes the name of a new file as durable as its content.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

func (f *file) view(read func(*bbolt.Tx) error) error {
	return f.use(func() error { return f.db.View(read) })
}

func (f *file) update(write func(*bbolt.Tx) error) error {
	err := f.use(func() error { return f.db.Update(write) })
	if info, statErr := f.handle.Stat(); statErr == nil {
		f.written = info
	}
	return err
}

// isOverwritten reports whether another program has written to the file, so that bbolt must not trust it.
func (f *file) isOverwritten() bool {
	now, err := f.handle.Stat()
	return f.unusable == nil && f.path != "" && err == nil && (now.Size() != f.written.Size() || !now.ModTime().Equal(f.written.ModTime()))
}

func (f *file) use(transact func() error) error {
	if f.unusable != nil {
		return f.unusable
	}
	err := guard(transact)
	if _, panicked := errors.AsType[panicError](err); panicked {
		f.db, f.unusable = nil, f.explain(err) // bbolt may hold its locks still.
	}
	return f.explain(err)
}

func (f *file) explain(err error) error {
	switch _, newer := errors.AsType[newerError](err); {
	case err == nil:
		return nil
	case newer:
		return fmt.Errorf("%s %w; run a newer probemesh-server, or give another --data-dir", f, err)
	case errors.Is(err, errForeign):
		return fmt.Errorf("%s %w; move it away, or give another --data-dir", f.path, err)
	case errors.Is(err, ErrDamaged):
		return fmt.Errorf("%s %w", f, err)
	case errors.Is(err, errLocked):
		return fmt.Errorf("%s is locked by another process; stop that probemesh-server, or give each its own --data-dir", f)
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		return fmt.Errorf("the disk of %s is full; make room there, or lower --keep-size", f)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, unix.EROFS), errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.EISDIR):
		return fmt.Errorf("%s cannot be written (%w); give --data-dir a directory that the server may write to", f, err)
	default:
		return fmt.Errorf("%s: %w", f, err)
	}
}

func (f *file) Close() error {
	db := f.db
	f.db, f.unusable = nil, fmt.Errorf("%s is closed", f)
	if db != nil {
		return db.Close()
	}
	if f.handle != nil { // After a panic, bbolt's mapping would keep the lock.
		_ = unix.Flock(int(f.handle.Fd()), unix.LOCK_UN)
		f.handle.Close()
	}
	return nil
}
