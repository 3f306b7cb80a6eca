// Package neighbor tells what a packet to each of a run's peers would cost in ARP or neighbour
// discovery, and spares the kernel the questions whose answers are known.
//
// Five seconds after it has used an old entry, the kernel checks it with a question, unless a
// program has confirmed it. A peer's own agent has just named its MAC, so an entry that agrees is
// confirmed here. That takes no privilege and sends nothing.
package neighbor

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/rawsyscall"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/run/onlink"
)

const (
	// confirmEvery is well within the five seconds.
	confirmEvery = 2 * time.Second
	// timerSlack is how late the kernel may look. A confirmation that comes sooner after the entry's
	// use is by then too old.
	timerSlack = time.Second
	// usualTrust is how long an entry stays reachable by default, at the least.
	usualTrust = 15 * time.Second
	// recentUse is how long before its time is up an entry must have been used, for the kernel to check it.
	recentUse = 5 * time.Second
)

// Peer is an address that may be on one of the host's links.
type Peer struct {
	Source, Addr netip.Addr
	MACs         []byte // as its own agent gives them, joined
}

func (p Peer) has(mac net.HardwareAddr) bool {
	const length = 6
	for own := range slices.Chunk(p.MACs, length) {
		if bytes.Equal(own, mac) {
			return true
		}
	}
	return false
}

// Keeper looks after the entries for one run's peers.
type Keeper struct {
	peers []Peer
	free  atomic.Bool // Every peer has been found to cost nothing, which confirming keeps so.
	stop  chan struct{}
	// restUntil is how long the last confirmation holds for every entry.
	restUntil time.Time
}

// Keep confirms the entries until the Keeper is closed, and for a moment more if they need it.
// That work is counted in running.
func Keep(peers []Peer, running *sync.WaitGroup) *Keeper {
	k := &Keeper{peers: peers, stop: make(chan struct{})}
	k.free.Store(len(peers) == 0)
	if len(peers) > 0 {
		running.Go(k.keepConfirming)
	}
	return k
}

// keepConfirming passes over errors. The kernel then asks, as it does for any program.
func (k *Keeper) keepConfirming() {
	ticker := time.NewTicker(confirmEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_, _ = k.confirm()
		case <-k.stop:
			if pending, _ := k.confirm(); pending {
				time.Sleep(timerSlack)
				_, _ = k.confirm()
			}
			return
		}
	}
}

// Close says that the run has sent its last packet.
func (k *Keeper) Close() { close(k.stop) }

// Costs sorts the peers, by their positions.
func (k *Keeper) Costs() (*pb.NeighborCosts, error) {
	costs := new(pb.NeighborCosts)
	if k.free.Load() {
		return costs, nil
	}
	table, err := onlink.Read()
	if err != nil {
		return nil, err
	}
	defer table.Close()
	for i, peer := range k.peers {
		switch entry, position := table.Entry(peer.Addr), uint32(i); {
		case entry.State == netlink.NUD_STALE && !peer.has(entry.HardwareAddr):
			costs.Stale = append(costs.Stale, position)
		case onlink.Resolved(entry) || table.Device(peer.Source, peer.Addr) == 0:
		case entry.State == netlink.NUD_NONE:
			costs.Missing = append(costs.Missing, position)
		default:
			costs.Unanswered = append(costs.Unanswered, position)
		}
	}
	k.free.Store(len(costs.Missing)+len(costs.Stale)+len(costs.Unanswered) == 0 && !k.anyUnconfirmable(table))
	return costs, nil
}

// anyUnconfirmable reports whether an entry may come to cost something again.
func (k *Keeper) anyUnconfirmable(table *onlink.Table) bool {
	return slices.ContainsFunc(k.peers, func(peer Peer) bool {
		entry := table.Entry(peer.Addr)
		return onlink.Resolved(entry) && !peer.has(entry.HardwareAddr)
	})
}

// confirm reports whether the kernel is about to look at any of the entries.
func (k *Keeper) confirm() (pending bool, err error) {
	now := time.Now()
	if now.Before(k.restUntil) {
		return false, nil
	}
	table, err := onlink.Read()
	if err != nil {
		return false, err
	}
	defer table.Close()
	due := map[netip.Addr][]netip.Addr{}
	for _, peer := range k.peers {
		// One that is reachable now is checked too, if it was used shortly before its time is up.
		entry := table.Entry(peer.Addr)
		if entry.State&(netlink.NUD_DELAY|netlink.NUD_REACHABLE) != 0 && peer.has(entry.HardwareAddr) {
			due[peer.Source] = append(due[peer.Source], peer.Addr)
			pending = pending || entry.State == netlink.NUD_DELAY
		}
	}
	for source, addrs := range due {
		err = errors.Join(err, confirmFrom(source, addrs))
	}
	if err == nil && k.free.Load() {
		k.restUntil = now.Add(k.leastTrust(table) - recentUse - timerSlack)
	}
	return pending, err
}

// leastTrust returns how long every entry stays reachable, now that it has been confirmed.
func (k *Keeper) leastTrust(table *onlink.Table) time.Duration {
	least := usualTrust
	for _, peer := range k.peers {
		switch entry := table.Entry(peer.Addr); {
		case entry.State == netlink.NUD_NONE || entry.State&(netlink.NUD_PERMANENT|netlink.NUD_NOARP) != 0:
		case entry.State == netlink.NUD_REACHABLE && peer.has(entry.HardwareAddr):
			least = min(least, table.Trust(entry))
		default:
			return 0
		}
	}
	return least
}

func confirmFrom(source netip.Addr, addrs []netip.Addr) error {
	// With MSG_PROBE, which has MSG_PROXY's number, the kernel finds the route and sends nothing.
	const confirmOnly, anyPort = unix.MSG_CONFIRM | unix.MSG_PROXY, 9
	family := unix.AF_INET6
	if source.Is4() {
		family = unix.AF_INET
	}
	fd, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("confirming neighbours: %w", err)
	}
	defer unix.Close(fd)
	if err := rawsyscall.Bind(fd, netip.AddrPortFrom(source, 0)); err != nil {
		return fmt.Errorf("confirming the neighbours of %s: %w", source, err)
	}
	for _, addr := range addrs {
		err = errors.Join(err, unix.Sendto(fd, nil, confirmOnly, rawsyscall.Sockaddr(netip.AddrPortFrom(addr, anyPort))))
	}
	return err
}
