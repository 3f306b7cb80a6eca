package resolve

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// mountedEtc is the host as a container sees it: a folder that stands for /etc, and nothing else.
type mountedEtc string

func (folder mountedEtc) Open(path string) (fs.File, error) {
	name, inEtc := strings.CutPrefix(path, "etc/")
	if !inEtc {
		return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	}
	return os.DirFS(string(folder)).Open(name)
}

// CheckEtc refuses a folder without the files that every host has. Names would seem not to resolve.
func CheckEtc(folder string) error {
	for _, name := range []string{"hosts", "resolv.conf"} {
		if _, err := os.ReadFile(filepath.Join(folder, name)); err != nil {
			return err
		}
	}
	return nil
}
