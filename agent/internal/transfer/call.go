package transfer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/rawsyscall"
	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// connectWait outlasts one lost SYN.
const connectWait = 2500 * time.Millisecond

// Bind begins a caller. It holds its source ports from now on, so no other client's flow can be taken for its own.
func Bind(call Call, host *topology.Host, streams int) (_ *End, sourcePorts []uint32, err error) {
	e := newEnd(call, host, !call.Pulled)
	e.unconnected = map[uint16]int{}
	for range min(streams, MostStreams) {
		source, err := e.bindOne()
		if err != nil {
			e.Close()
			return nil, nil, err
		}
		sourcePorts = append(sourcePorts, uint32(source))
	}
	e.watchCables(sourcePorts, true)
	return e, sourcePorts, nil
}

func (e *End) bindOne() (source uint16, err error) {
	family := unix.AF_INET6
	if e.call.Source.Is4() {
		family = unix.AF_INET
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer func() {
		if err != nil {
			unix.Close(fd)
		}
	}()
	if e.call.Pulled {
		// On a free port the greeting is guard enough.
		if err := tap.AttachFilter(fd, wire.SparingFilter()); err != nil && e.call.Served {
			return 0, fmt.Errorf("it takes CAP_NET_ADMIN to be sure of sparing the service on port %d: %w", e.call.Destination.Port(), err)
		}
	}
	if err := errors.Join(e.prepare(fd), rawsyscall.Bind(fd, netip.AddrPortFrom(e.call.Source, 0))); err != nil {
		return 0, fmt.Errorf("binding %s: %w", e.call.Source, err)
	}
	bound, err := rawsyscall.LocalAddress(fd)
	if err == nil {
		e.unconnected[bound.Port()] = fd
	}
	return bound.Port(), err
}

// Connect opens a caller's connections. It fails if none is greeted.
func (e *End) Connect() error {
	var all errgroup.Group
	deadline := time.Now().Add(connectWait)
	for source, fd := range e.unconnected {
		all.Go(func() error { return e.connect(source, fd, deadline) })
	}
	e.unconnected = nil
	if err := all.Wait(); len(e.conns) == 0 {
		return fmt.Errorf("no connection to %s reached the test listener: %w", e.call.Destination, err)
	}
	return nil
}

func (e *End) connect(source uint16, fd int, deadline time.Time) error {
	file := os.NewFile(uintptr(fd), "connection")
	defer file.Close()
	if err := unix.Connect(fd, rawsyscall.Sockaddr(e.call.Destination)); err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return err
	}
	conn, err := net.FileConn(file)
	if err != nil {
		return err
	}
	file.Close() // The connection has a descriptor of its own.
	if err := e.awaitGreeting(conn, deadline); err != nil {
		conn.Close()
		return err
	}
	e.add(source, conn.(*net.TCPConn))
	return nil
}

func (e *End) awaitGreeting(conn net.Conn, deadline time.Time) error {
	heard := make([]byte, len(e.call.greeting()))
	if err := conn.SetReadDeadline(deadline); err != nil {
		return err
	}
	if _, err := io.ReadFull(conn, heard); err != nil {
		if failed, ok := errors.AsType[*net.OpError](err); ok {
			return failed.Err // without the source port, so that failures can be told alike
		}
		return err
	}
	if !bytes.Equal(heard, e.call.greeting()) {
		return errors.New("something else answered")
	}
	return nil
}
