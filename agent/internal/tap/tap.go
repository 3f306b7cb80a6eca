// Package tap copies packets from points in the kernel's network stack, and puts frames on devices.
// It needs CAP_NET_RAW.
package tap

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Config describes a Tap.
type Config struct {
	Points []Point
	// Handle gets each packet. No two calls overlap.
	Handle func(Packet)
	// Batch is how long to let packets gather, to save a wake-up for each.
	Batch time.Duration
}

// Tap reads from its points until it is closed.
type Tap struct {
	config  Config
	stop    int // an eventfd
	stopped chan struct{}

	mu              sync.Mutex // held while reading, so that Drain leaves no packet half handled
	sockets         []socket
	buffer, control []byte
}

type socket struct {
	Point
	fd int
}

// snapLength covers an ICMP error with the headers that it quotes, and a switch's LLDP frame.
const snapLength = 1500

// Open starts a Tap. It passes over points of an address family that the kernel lacks.
func Open(config Config) (*Tap, error) {
	stop, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("opening an eventfd: %w", err)
	}
	t := &Tap{config: config, stop: stop, stopped: make(chan struct{}), buffer: make([]byte, snapLength), control: make([]byte, 64)}
	for _, point := range config.Points {
		fd, err := point.open()
		if errors.Is(err, unix.EAFNOSUPPORT) && point.family == unix.AF_INET6 {
			continue
		}
		if err != nil {
			t.release()
			return nil, err
		}
		t.sockets = append(t.sockets, socket{point, fd})
	}
	go t.run()
	return t, nil
}

func (t *Tap) run() {
	defer close(t.stopped)
	watched := []unix.PollFd{{Fd: int32(t.stop), Events: unix.POLLIN}}
	for _, socket := range t.sockets {
		watched = append(watched, unix.PollFd{Fd: int32(socket.fd), Events: unix.POLLIN})
	}
	for {
		if _, err := unix.Poll(watched, -1); err != nil {
			continue // interrupted by a signal
		}
		if watched[0].Revents != 0 {
			return
		}
		t.mu.Lock()
		for i, socket := range t.sockets {
			if watched[i+1].Revents != 0 {
				t.read(socket)
			}
		}
		t.mu.Unlock()
		time.Sleep(t.config.Batch)
	}
}

// read empties a socket. It stops at a full buffer's worth, so that a flood cannot hold it.
func (t *Tap) read(socket socket) {
	const smallestCharge = 256 // what the kernel counts for a packet, at the least
	for range 2 * receiveBuffer / smallestCharge {
		packet, err := socket.receive(socket.fd, t.buffer, t.control)
		if errors.Is(err, unix.EAGAIN) {
			return
		}
		if err == nil { // Other errors, such as a device going down, are reported once.
			t.config.Handle(packet)
		}
	}
}

// Drain handles every packet that the kernel has copied so far, and reports whether none was lost
// since the last Drain.
func (t *Tap) Drain() (complete bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	complete = true
	for _, socket := range t.sockets {
		t.read(socket)
		complete = !socket.overflowed(socket.fd) && complete
	}
	return complete
}

// Close stops the Tap. Handle is not called afterwards.
func (t *Tap) Close() {
	_, _ = unix.Write(t.stop, []byte{1, 0, 0, 0, 0, 0, 0, 0}) // An eventfd that is not full takes any count.
	<-t.stopped
	t.release()
}

func (t *Tap) release() {
	for _, socket := range t.sockets {
		unix.Close(socket.fd)
	}
	unix.Close(t.stop)
}
