package cli

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// replaceFile writes beside a file and renames, so that the file is whole at every moment. A new file
// gets the permissions of the model, if that exists.
func replaceFile(path, model string, write content) error {
	draft := filepath.Join(filepath.Dir(path), ".probemesh-"+rand.Text())
	defer os.RemoveAll(draft)
	fill := func(file *os.File) error {
		if err := inheritMode(file, path, model); err != nil {
			return err
		}
		return write(file)
	}
	err := createWhole(draft, fill)
	if errors.Is(err, errors.ErrUnsupported) {
		err = withFile(draft, os.O_CREATE|os.O_EXCL, fill)
	}
	if err != nil {
		return err
	}
	return os.Rename(draft, path)
}

// inheritMode gives a file the permissions of the first of the paths that exists.
func inheritMode(file *os.File, paths ...string) error {
	for _, path := range paths {
		if old, err := os.Stat(path); err == nil {
			return file.Chmod(old.Mode().Perm())
		}
	}
	return nil
}

func writeFile(path string, flags int, write content) error {
	return withFile(path, flags, func(file *os.File) error { return write(file) })
}

func withFile(path string, flags int, fill func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|flags, 0o666)
	if err != nil {
		return err
	}
	return errors.Join(fill(file), file.Close())
}

func copyOf(path string) content {
	return func(w io.Writer) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(w, file)
		return err
	}
}
