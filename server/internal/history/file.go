package history

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"golang.org/x/sys/unix"
)

const fileName = "history.db"

// lockTimeout outlasts a server that was killed a moment ago. Without one, bbolt waits for ever.
const lockTimeout = time.Second

// file is a bbolt database whose errors say what to do. It is not safe for concurrent use.
type file struct {
	path     string // empty if it is in memory
	handle   *os.File
	db       *bbolt.DB
	unusable error
}

func (f *file) String() string {
	if f.path == "" {
		return "the history in memory"
	}
	return "the history " + f.path
}

func openFile(dir string) (*file, error) {
	f := new(file)
	if dir != "" {
		f.path = filepath.Join(dir, fileName)
	}
	if err := guard(f.open); err != nil {
		f.Close()
		return nil, f.explain(err)
	}
	return f, nil
}

func (f *file) open() (err error) {
	if f.handle, err = f.openHandle(); err != nil {
		return err
	}
	before, err := f.handle.Stat()
	if err != nil {
		return err
	}
	f.db, err = bbolt.Open(f.handle.Name(), 0, &bbolt.Options{
		Timeout: lockTimeout, FreelistType: bbolt.FreelistMapType,
		OpenFile: func(string, int, os.FileMode) (*os.File, error) { return f.handle, nil },
	})
	switch _, ofSystem := errors.AsType[unix.Errno](err); {
	case err == nil:
	case errors.Is(err, bolterrors.ErrTimeout):
		return err
	case before.Size() == 0: // Half of a first write would be refused as damaged the next time.
		_ = os.Remove(f.path)
		return err
	case ofSystem:
		return err
	case errors.Is(err, bolterrors.ErrInvalid):
		return errForeign
	default:
		return damage(err.Error())
	}

	blank := false
	err = f.db.View(func(tx *bbolt.Tx) error {
		if blank = isBlank(tx); blank {
			return nil
		}
		if err := checkFormat(tx); err != nil {
			return err
		}
		return checkPages(tx, f.handle)
	})
	if err != nil || !blank {
		return err
	}
	if err := f.db.Update(layOut); err != nil || f.path == "" {
		return err
	}
	return syncDir(filepath.Dir(f.path))
}

func (f *file) openHandle() (*os.File, error) {
	if f.path == "" {
		return memoryFile()
	}
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(f.path, os.O_RDWR|os.O_CREATE, 0o600)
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
	if f.path != "" && f.unusable == nil {
		named, err := os.Stat(f.path)
		if held, _ := f.handle.Stat(); errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(named, held) {
			return fmt.Errorf("%s was removed or replaced while it was open; restart the server", f)
		}
	}
	return f.use(func() error { return f.db.Update(write) })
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
		return fmt.Errorf("%s %w, or its start is overwritten; move it away, or give another --data-dir", f.path, err)
	case errors.Is(err, ErrDamaged):
		return fmt.Errorf("%s %w; restore a copy or move it away, then start the server again", f, err)
	case errors.Is(err, bolterrors.ErrTimeout):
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
