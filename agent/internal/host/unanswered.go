package host

import (
	"fmt"
	"net/netip"
	"sync"

	"github.com/vishvananda/netlink"
)

// Unanswered notes the neighbours that the kernel has asked for in vain. It may drop their entries
// at any moment after that, and a packet that waited for one then looks as if it had been filtered.
type Unanswered struct {
	failed sync.Map // by netip.Addr
	done   chan struct{}
}

// WatchUnanswered begins to listen.
func WatchUnanswered() (*Unanswered, error) {
	u, updates := &Unanswered{done: make(chan struct{})}, make(chan netlink.NeighUpdate)
	if err := netlink.NeighSubscribe(updates, u.done); err != nil {
		return nil, fmt.Errorf("watching the neighbours: %w", err)
	}
	go func() {
		for update := range updates {
			if update.State == netlink.NUD_FAILED {
				u.failed.Store(addrOf(update.IP), true)
			}
		}
	}()
	return u, nil
}

// Has reports whether the kernel has given up on an address since the watch began.
func (u *Unanswered) Has(addr netip.Addr) bool {
	_, failed := u.failed.Load(addr)
	return failed
}

// Close ends the watch.
func (u *Unanswered) Close() { close(u.done) }
