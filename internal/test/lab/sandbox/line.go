package sandbox

import (
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// Line returns a connection that needs no network, and its far end as a file for a child to inherit.
func Line() (near net.Conn, far *os.File, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	own, far := os.NewFile(uintptr(ends[0]), "line"), os.NewFile(uintptr(ends[1]), "line")
	defer own.Close()
	if near, err = net.FileConn(own); err != nil {
		return nil, nil, errors.Join(err, far.Close())
	}
	return near, far, nil
}
