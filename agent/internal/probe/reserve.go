package probe

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/rawsyscall"
)

// Reservation holds source ports on every address, so that the kernel gives them to no other client.
type Reservation struct {
	Ports []uint16
	held  []int
}

// Reserve takes as many as count TCP ports. The probes' own sockets may still bind them.
func Reserve(count int, pick func() uint16) Reservation {
	return reserve(unix.SOCK_STREAM, count, pick)
}

func reserve(kind, count int, pick func() uint16) Reservation {
	const attempts = 4
	var r Reservation
	for attempt := 0; attempt < attempts*count && len(r.Ports) < count; attempt++ {
		number := pick()
		if fd, err := holdPort(kind, number); err == nil {
			r.Ports, r.held = append(r.Ports, number), append(r.held, fd)
		}
	}
	return r
}

func holdPort(kind int, number uint16) (int, error) {
	every := netip.IPv6Unspecified()
	fd, err := openSocket(every, kind, 0)
	if errors.Is(err, unix.EAFNOSUPPORT) {
		every = netip.IPv4Unspecified()
		fd, err = openSocket(every, kind, 0)
	}
	if err != nil {
		return -1, err
	}
	if every.Is6() {
		err = rawsyscall.SetOption(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, int32(0))
	}
	// It is bound alone, which shows that the port is free, and only then shared with the probes.
	if err = errors.Join(err, rawsyscall.Bind(fd, netip.AddrPortFrom(every, number))); err == nil && kind == unix.SOCK_STREAM {
		err = sharePort(fd)
	}
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func sharePort(fd int) error {
	return rawsyscall.SetOption(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, int32(1))
}

// Release frees the ports.
func (r *Reservation) Release() {
	for _, fd := range r.held {
		unix.Close(fd)
	}
	*r = Reservation{}
}
