package history

import (
	"os"

	"golang.org/x/sys/unix"
)

// memoryFile needs no writable directory, which a hardened service lacks.
func memoryFile() (*os.File, error) {
	fd, err := unix.MemfdCreate(fileName, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), fileName), nil
}
