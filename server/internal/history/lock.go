package history

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// private is the mode of every history file, since reports hold routes and firewall rules.
const private = 0o600

// lockTimeout outlasts a server that was killed a moment ago.
const lockTimeout, lockRetry = time.Second, 50 * time.Millisecond

var errLocked = errors.New("is locked")

// openLocked takes the lock that bbolt would, but before anything is read: a file that another
// server is writing would look damaged.
func openLocked(path string) (handle *os.File, isNew bool, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, false, err
	}
	for deadline := time.Now().Add(lockTimeout); time.Now().Before(deadline); time.Sleep(lockRetry) {
		_, err := os.Stat(path)
		isNew = errors.Is(err, fs.ErrNotExist)
		if handle, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, private); err != nil {
			return nil, false, err
		}
		err = unix.Flock(int(handle.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil && names(path, handle) { // The last holder may have set it aside.
			return handle, isNew, nil
		}
		handle.Close()
		if err != nil && !errors.Is(err, unix.EWOULDBLOCK) {
			return nil, false, os.NewSyscallError("flock", err)
		}
	}
	return nil, false, errLocked
}

// names reports whether the path leads to the open file.
func names(path string, handle *os.File) bool {
	named, namedErr := os.Stat(path)
	held, heldErr := handle.Stat()
	return namedErr == nil && heldErr == nil && os.SameFile(named, held)
}
