package httpauth

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// OwnPasswordName is the file in which the server keeps a password of its own making.
const OwnPasswordName = "http-password"

const private = 0o600

// KeepOwnPassword sees to it that the folder has a password which no other user knows, and returns its file.
func KeepOwnPassword(dir string) (path string, err error) {
	path = filepath.Join(dir, OwnPasswordName)
	if info, err := os.Lstat(path); err == nil && info.Size() > 0 && isOurs(info) {
		_ = os.Chmod(path, private) // A kubelet opens it to the pod's group at each mount. Some volumes have no modes to set.
		return path, nil
	}
	draft, err := os.CreateTemp(dir, OwnPasswordName+".")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(draft.Name())
	_, err = fmt.Fprintln(draft, rand.Text())
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return "", err
	}
	return path, os.Rename(draft.Name(), path)
}

// isOurs is false of a file that another user may have put there, or may have read.
func isOurs(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid() && info.Mode().IsRegular() && info.Mode().Perm()&0o007 == 0
}
