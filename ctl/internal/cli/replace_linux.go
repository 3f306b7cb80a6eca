package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// createWhole names a file only once it is filled, so that a kill leaves no part of it. Where that
// cannot be done, as on NFS or without /proc, it returns errors.ErrUnsupported.
func createWhole(path string, fill func(*os.File) error) error {
	file, err := os.OpenFile(filepath.Dir(path), os.O_WRONLY|unix.O_TMPFILE, 0o666)
	if err != nil {
		return errors.ErrUnsupported
	}
	err = fill(file)
	if err == nil && unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", file.Fd()), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW) != nil {
		err = errors.ErrUnsupported
	}
	return errors.Join(err, file.Close())
}
