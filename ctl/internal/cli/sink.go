package cli

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// sinkKind is how an output is written. They are written in this order, since a stream can block,
// and a closed standard output ends the program.
type sinkKind int

const (
	regularFile sinkKind = iota
	stream               // a pipe, a device or an inherited descriptor
	standardOutput
)

// sink is a target that has been found writable.
type sink struct {
	target
	kind sinkKind
	path string // absolute, and for a regular file without links
}

// content writes one form of a report.
type content func(io.Writer) error

func writeString(text string) content {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	}
}

// newSink changes nothing. It opens no stream, which a pipe's reader would take for the whole output.
func newSink(t target, stdout io.Writer) (sink, error) {
	path, err := filepath.Abs(t.file)
	if err != nil {
		return sink{}, err
	}
	info, err := os.Stat(path)
	switch {
	case t.plain(), t.file == "-", path == "/dev/stdout", path == "/dev/fd/1", err == nil && isRedirected(stdout, info):
		return sink{target: t, kind: standardOutput}, nil
	case err == nil && info.IsDir(), strings.HasSuffix(t.file, "/"):
		return sink{}, errors.New("it is a folder")
	case errors.Is(err, fs.ErrNotExist):
		path = followLinks(path)
		return sink{t, regularFile, path}, unix.Access(filepath.Dir(path), unix.W_OK)
	case err != nil:
		return sink{}, err
	case !info.Mode().IsRegular(), path == "/dev/stderr", filepath.Dir(path) == "/dev/fd", filepath.Dir(path) == "/proc/self/fd":
		return sink{t, stream, path}, unix.Access(path, unix.W_OK)
	default:
		return sink{t, regularFile, followLinks(path)}, unix.Access(path, unix.W_OK)
	}
}

func isRedirected(stdout io.Writer, to fs.FileInfo) bool {
	file, isFile := stdout.(*os.File)
	if !isFile || !to.Mode().IsRegular() {
		return false
	}
	info, err := file.Stat()
	return err == nil && os.SameFile(info, to)
}

// followLinks returns the file that an absolute path leads to, which need not exist yet.
func followLinks(path string) string {
	const mostLinks = 40
	for range mostLinks {
		if folder, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
			path = filepath.Join(folder, filepath.Base(path))
		}
		next, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(next) {
			next = filepath.Join(filepath.Dir(path), next)
		}
		path = next
	}
	return path
}

// holds reports whether writing the sink would replace a file.
func (s sink) holds(file string) bool {
	path, err := filepath.Abs(file)
	return err == nil && s.kind == regularFile && s.path == followLinks(path)
}

func (s sink) write(stdout io.Writer, write content) error {
	switch s.kind {
	case standardOutput:
		return write(stdout)
	case stream:
		return writeFile(s.path, os.O_APPEND, write)
	}
	err := replaceFile(s.path, s.path+staleSuffix, write)
	// A writable file in a folder that is not, or one mounted into a container, cannot be replaced.
	if slices.ContainsFunc([]error{fs.ErrPermission, syscall.EROFS, syscall.EBUSY}, func(cause error) bool { return errors.Is(err, cause) }) {
		if err = writeFile(s.path, os.O_TRUNC, write); err != nil {
			return errors.Join(err, os.Truncate(s.path, 0))
		}
	}
	return err
}
