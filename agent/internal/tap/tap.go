// Package tap copies packets from points in the kernel's network stack, and puts frames on devices.
// It needs CAP_NET_RAW.
package tap

import (
	"errors"
	"os"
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

func (c Config) receiveBuffer() int {
	if c.Every > 0 {
		return deepBuffer
	}
	return usualBuffer
}

// Tap reads from its points until it is closed.
type Tap struct {
	config  Config
	stop    chan struct{}
	readers sync.WaitGroup

	mu      sync.Mutex // held while reading, so that Drain leaves no packet half handled
	sockets []socket
	inbox   inbox
	brimmed bool // A raw IP socket has been nearly full since the last Drain.
}

type socket struct {
	Point
	fd int
	// file owns fd if the socket is read at once. Go's poller would wake for each packet of the others too.
	file *os.File
}

// Open starts a Tap. It passes over points of an address family that the kernel lacks.
func Open(config Config) (*Tap, error) {
	t := &Tap{config: config, stop: make(chan struct{})}
	for _, point := range config.Points {
		fd, err := point.open(config.receiveBuffer())
		if errors.Is(err, unix.EAFNOSUPPORT) && point.family == unix.AF_INET6 {
			continue
		}
		if err != nil {
			t.Close()
			return nil, err
		}
		t.sockets = append(t.sockets, socket{Point: point, fd: fd})
	}
	switch {
	case config.OnDemand:
	case config.Every > 0:
		period := min(config.Every, t.timeToFill())
		t.readers.Go(func() { t.readEvery(period) })
	default:
		for i := range t.sockets {
			t.sockets[i].file = os.NewFile(uintptr(t.sockets[i].fd), "tap")
		}
		for _, socket := range t.sockets {
			t.readers.Go(func() { t.readAtOnce(socket) })
		}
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

// readAtOnce reads until the socket is closed.
func (t *Tap) readAtOnce(socket socket) {
	conn, _ := socket.file.SyscallConn() // Only a nil file has none.
	for {
		err := conn.Read(func(uintptr) (done bool) {
			t.mu.Lock()
			defer t.mu.Unlock()
			return !t.read(socket)
		})
		if err != nil {
			return
		}
	}
}

// read reports whether it has emptied a socket. It stops at a full buffer's worth, so that a flood cannot hold it.
func (t *Tap) read(socket socket) (emptied bool) {
	const smallestCharge = 256 // what the kernel counts for a packet, at the least
	for range 2 * t.config.receiveBuffer() / smallestCharge / inboxSize {
		count, err := t.inbox.fill(socket.fd)
		if errors.Is(err, unix.EAGAIN) { // Other errors, such as a device going down, are reported once.
			return true
		}
		if count == inboxSize && socket.brimming(socket.fd) {
			t.brimmed = true
		}
		for i := range count {
			t.config.Handle(t.inbox.packet(i, socket.Point))
		}
	}
	return false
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
	for _, socket := range t.sockets {
		if socket.file != nil {
			socket.file.Close()
		}
	}
	t.readers.Wait()
	for _, socket := range t.sockets {
		if socket.file == nil {
			unix.Close(socket.fd)
		}
	}
}
