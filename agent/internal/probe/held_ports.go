package probe

import (
	"errors"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"
)

// heldPorts binds the source ports of crafted probes, so that their packets can never be taken for
// those of a real connection. Probes to several destinations that ask for one port share it.
type heldPorts struct {
	mu    sync.Mutex
	holds map[heldPort]*hold
}

type heldPort struct {
	source netip.AddrPort
	tcp    bool
}

type hold struct{ fd, probes int }

func (h *heldPorts) reserve(s Sender, p *Probe) (release func(), err error) {
	if p.AsAnswer { // Its port is a service's to hold.
		return func() {}, nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	key := heldPort{p.Flow.Source, p.Flow.Port.IsTCP()}
	if h.holds[key] == nil {
		fd, err := openReservingSocket(p)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(p.enterVRF(fd), s.bind(fd, p)); err != nil {
			unix.Close(fd)
			return nil, err
		}
		key.source = p.Flow.Source
		h.holds[key] = &hold{fd: fd}
	}
	h.holds[key].probes++
	return func() { h.release(key) }, nil
}

func (h *heldPorts) release(key heldPort) {
	h.mu.Lock()
	defer h.mu.Unlock()
	held := h.holds[key]
	if held.probes--; held.probes == 0 {
		unix.Close(held.fd)
		delete(h.holds, key)
	}
}

func openReservingSocket(p *Probe) (int, error) {
	kind := unix.SOCK_DGRAM // Identifiers need no reserving, but the address must be checked.
	if p.Flow.Port.IsTCP() {
		kind = unix.SOCK_STREAM
	}
	return openSocket(p.Flow.Destination, kind, 0)
}
