package drops

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/rawsyscall"
	"github.com/probemesh/probemesh/internal/model/port"
)

// readEvery is the least time between two readings, so that a burst of drops costs one wake-up.
const readEvery = 20 * time.Millisecond

// portSet has a bit for each port number, and from protocolsAt on for each protocol without ports.
type portSet [(protocolsAt + 1<<8) / 8]byte

const protocolsAt = 1 << 16

func (s *portSet) add(p port.Port) {
	bits := []int{int(p.Number)}
	if p.Number == 0 {
		bits = []int{protocolsAt + int(p.IPProtocol(true)), protocolsAt + int(p.IPProtocol(false))}
	}
	for _, bit := range bits {
		s[bit/8] |= 1 << (bit % 8)
	}
}

// Watch is one run's interest in drops.
type Watch struct {
	tracepoint *Tracepoint
	ports      []port.Port
	handle     func(Drop)
}

type attachment struct {
	link   link.Link
	reader *ringbuf.Reader
	bell   *os.File // The ring buffer again, for Go's poller to wait on.
}

// Watch passes handle the drops on some ports, and on those of other watches. No two calls overlap.
// Its error is a clause, like that of Err.
func (t *Tracepoint) Watch(ports []port.Port, handle func(Drop)) (*Watch, error) {
	if err := t.Err(); err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	w := &Watch{t, ports, handle}
	t.watches[w] = true
	err := t.updatePorts()
	if err == nil && t.attached == nil {
		err = t.attach()
	}
	if err != nil {
		delete(t.watches, w)
		return nil, refusal(err)
	}
	return w, nil
}

func (t *Tracepoint) updatePorts() error {
	set := new(portSet)
	for w := range t.watches {
		for _, p := range w.ports {
			set.add(p)
		}
	}
	return t.maps.ports.Put(uint32(0), set[:])
}

func (t *Tracepoint) attach() error {
	reader, err := ringbuf.NewReader(t.maps.records)
	if err != nil {
		return err
	}
	reader.SetDeadline(time.Now()) // It never waits.
	bell, err := pollable(t.maps.records.FD())
	if err != nil {
		reader.Close()
		return err
	}
	attached, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: "kfree_skb", Program: t.program})
	if err != nil {
		reader.Close()
		bell.Close()
		return err
	}
	t.attached = &attachment{attached, reader, bell}
	go t.keepReading(bell)
	return nil
}

func pollable(fd int) (*os.File, error) {
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, err
	}
	twin, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(twin), "drops"), nil
}

// keepReading returns when the bell is closed.
func (t *Tracepoint) keepReading(bell *os.File) {
	conn, _ := bell.SyscallConn() // Only a nil file has none.
	hasRecords := func(fd uintptr) bool {
		ready, _ := rawsyscall.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}})
		return ready
	}
	for conn.Read(hasRecords) == nil {
		t.read()
		time.Sleep(readEvery)
	}
}

// read stops at a full buffer's worth, so that a flood cannot hold it.
func (t *Tracepoint) read() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.attached == nil {
		return
	}
	var next ringbuf.Record
	for range recordsSize / recordSize {
		if t.attached.reader.AvailableBytes() == 0 {
			return
		}
		if t.attached.reader.ReadInto(&next) != nil { // It has passed its deadline, and reads on all the same.
			continue
		}
		reason, drop := parseRecord(next.RawSample)
		drop.Reason = cmp.Or(t.reasons[reason], fmt.Sprintf("number %#x", reason)) // Modules have reasons of their own.
		if drop.Reason == unspecified && !drop.ByXDP() {
			continue
		}
		for w := range t.watches {
			w.handle(drop)
		}
	}
}

// Drain handles every drop so far.
func (w *Watch) Drain() { w.tracepoint.read() }

// Close ends the watch. The last one detaches the program.
func (w *Watch) Close() {
	t := w.tracepoint
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.watches, w)
	_ = t.updatePorts() // A port too many only costs a little.
	if len(t.watches) == 0 && t.attached != nil {
		t.attached.bell.Close()
		t.attached.link.Close()
		t.attached.reader.Close()
		t.attached = nil
	}
}
