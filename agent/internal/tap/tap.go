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
	// Every, if set, is how often to read, which saves a wake-up for each packet. It is done more
	// often if the kernel grants only small buffers.
	Every time.Duration
	// OnDemand leaves all reading to Drain.
	OnDemand bool
}

// Tap reads from its points until it is closed.
type Tap struct {
	config        Config
	wake          int // an eventfd, which ends a poll
	stop, stopped chan struct{}

	mu      sync.Mutex // held while reading, so that Drain leaves no packet half handled
	sockets []socket
	inbox   inbox
	brimmed bool // A raw IP socket has been nearly full since the last Drain.
}

type socket struct {
	Point
	fd int
}

// Open starts a Tap. It passes over points of an address family that the kernel lacks.
func Open(config Config) (*Tap, error) {
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("opening an eventfd: %w", err)
	}
	t := &Tap{config: config, wake: wake, stop: make(chan struct{}), stopped: make(chan struct{})}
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
	switch {
	case config.OnDemand:
		close(t.stopped)
	case config.Every > 0:
		go t.readEvery(min(config.Every, t.timeToFill()))
	default:
		go t.readAtOnce()
	}
	return t, nil
}

// Polls returns what to poll for a packet to read.
func (t *Tap) Polls() (polls []unix.PollFd) {
	for _, socket := range t.sockets {
		polls = append(polls, unix.PollFd{Fd: int32(socket.fd), Events: unix.POLLIN})
	}
	return polls
}

// timeToFill is how long the smallest of the buffers lasts in a quick sweep.
func (t *Tap) timeToFill() time.Duration {
	const bytesPerMillisecond = 40 << 10 // a SYN and a reset for each of 20 handshakes, as the kernel counts them
	shortest := time.Second
	for _, socket := range t.sockets {
		size, _ := unix.GetsockoptInt(socket.fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
		shortest = min(shortest, time.Duration(max(size/bytesPerMillisecond, 1))*time.Millisecond)
	}
	return shortest
}

func (t *Tap) readEvery(period time.Duration) {
	defer close(t.stopped)
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-t.stop:
			return
		case <-ticker.C:
		}
		t.mu.Lock()
		for _, socket := range t.sockets {
			t.read(socket)
		}
		t.mu.Unlock()
	}
}

func (t *Tap) readAtOnce() {
	defer close(t.stopped)
	watched := append([]unix.PollFd{{Fd: int32(t.wake), Events: unix.POLLIN}}, t.Polls()...)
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
	}
}

// read empties a socket. It stops at a full buffer's worth, so that a flood cannot hold it.
func (t *Tap) read(socket socket) {
	const smallestCharge = 256 // what the kernel counts for a packet, at the least
	for range 2 * receiveBuffer / smallestCharge / inboxSize {
		count, err := t.inbox.fill(socket.fd)
		if errors.Is(err, unix.EAGAIN) { // Other errors, such as a device going down, are reported once.
			return
		}
		if count == inboxSize && socket.brimming(socket.fd) {
			t.brimmed = true
		}
		for i := range count {
			t.config.Handle(t.inbox.packet(i, socket.Point))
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
	complete, t.brimmed = complete && !t.brimmed, false
	return complete
}

// Close stops the Tap. Handle is not called afterwards.
func (t *Tap) Close() {
	close(t.stop)
	_, _ = unix.Write(t.wake, []byte{1, 0, 0, 0, 0, 0, 0, 0}) // An eventfd that is not full takes any count.
	<-t.stopped
	t.release()
}

func (t *Tap) release() {
	for _, socket := range t.sockets {
		unix.Close(socket.fd)
	}
	unix.Close(t.wake)
}
