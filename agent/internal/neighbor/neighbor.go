// Package neighbor tells what a packet to each of a run's peers would cost in ARP or neighbour
// discovery, and spares the kernel the questions whose answers are known.
//
// Five seconds after it has used an old entry, the kernel checks it with a question, unless a
// program has confirmed it. A peer's own agent has just named its MAC, so an entry that agrees is
// confirmed here. That takes no privilege and sends nothing.
package neighbor

import (
	"bytes"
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
	// rereadEvery is within the 15 seconds for which a new entry is reachable at the least. Reading costs
	// several times what confirming does, since the kernel walks the entries of every namespace.
	rereadEvery = 10 * time.Second
	// timerSlack is how late the kernel may look. A confirmation that comes sooner after the entry's
	// use is by then too old.
	timerSlack = time.Second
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
	peers  []Peer
	free   bool // Every peer has been found to cost nothing, which confirming keeps so.
	stop   chan struct{}
	onLink map[int]bool // by position, for the peers whose routes have been looked up
	// settled says that every entry was also reachable, so that the kernel is about to check none.
	settled atomic.Bool

	mu   sync.Mutex
	read time.Time
	// agreeing is the peers whose entries then had the right MACs, by their sources.
	agreeing map[netip.Addr][]netip.Addr
}

// Keep confirms the entries until the Keeper is closed, and for a moment more if they need it.
// That work is counted in running.
func Keep(peers []Peer, running *sync.WaitGroup) *Keeper {
	k := &Keeper{peers: peers, free: len(peers) == 0, stop: make(chan struct{}), onLink: map[int]bool{}}
	if len(peers) > 0 {
		running.Go(k.keepConfirming)
	}
	return k
}

func (k *Keeper) keepConfirming() {
	ticker := time.NewTicker(confirmEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if k.outdated() {
				k.reread()
			}
			k.confirm()
		case <-k.stop:
			pending := false
			if k.outdated() || !k.settled.Load() {
				pending = k.reread()
			}
			if k.confirm(); pending {
				time.Sleep(timerSlack)
				k.confirm()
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
	if k.free {
		return costs, nil
	}
	table, err := onlink.Read()
	if err != nil {
		return nil, err
	}
	defer table.Close()
	if k.outdated() { // The oldest entries may not last until the next turn.
		defer k.confirm()
	}
	k.learn(table)
	for i, peer := range k.peers {
		switch entry, position := table.Entry(peer.Addr), uint32(i); {
		case entry.State == netlink.NUD_STALE && !peer.has(entry.HardwareAddr):
			costs.Stale = append(costs.Stale, position)
		case onlink.Resolved(entry) || !k.isOnLink(table, i):
		case entry.State == netlink.NUD_NONE:
			costs.Missing = append(costs.Missing, position)
		default:
			costs.Unanswered = append(costs.Unanswered, position)
		}
	}
	k.free = len(costs.Missing)+len(costs.Stale)+len(costs.Unanswered) == 0 && !k.anyUnconfirmable(table)
	k.settled.Store(k.free && !slices.ContainsFunc(k.peers, func(peer Peer) bool {
		return table.Entry(peer.Addr).State&(netlink.NUD_STALE|netlink.NUD_DELAY|netlink.NUD_PROBE) != 0
	}))
	return costs, nil
}

func (k *Keeper) isOnLink(table *onlink.Table, position int) bool {
	if _, known := k.onLink[position]; !known {
		k.onLink[position] = table.Device(k.peers[position].Source, k.peers[position].Addr) != 0
	}
	return k.onLink[position]
}

// anyUnconfirmable reports whether an entry may come to cost something again.
func (k *Keeper) anyUnconfirmable(table *onlink.Table) bool {
	return slices.ContainsFunc(k.peers, func(peer Peer) bool {
		entry := table.Entry(peer.Addr)
		return onlink.Resolved(entry) && !peer.has(entry.HardwareAddr)
	})
}

func (k *Keeper) outdated() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return time.Since(k.read) >= rereadEvery
}

// reread reports whether the kernel is about to look at any of the entries.
func (k *Keeper) reread() (pending bool) {
	table, err := onlink.Read()
	if err != nil {
		return false
	}
	defer table.Close()
	return k.learn(table)
}

// learn takes in the entries to confirm. One that is reachable now is checked too, if it is used
// shortly before its time is up. One that is old would be evicted before a long sweep came to it.
func (k *Keeper) learn(table *onlink.Table) (pending bool) {
	agreeing := map[netip.Addr][]netip.Addr{}
	for _, peer := range k.peers {
		entry := table.Entry(peer.Addr)
		if entry.State&(netlink.NUD_REACHABLE|netlink.NUD_STALE|netlink.NUD_DELAY) != 0 && peer.has(entry.HardwareAddr) {
			agreeing[peer.Source] = append(agreeing[peer.Source], peer.Addr)
			pending = pending || entry.State == netlink.NUD_DELAY
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.read, k.agreeing = time.Now(), agreeing
	return pending
}

// confirm passes over errors. The kernel then asks, as it does for any program.
func (k *Keeper) confirm() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for source, addrs := range k.agreeing {
		confirmFrom(source, addrs)
	}
}

func confirmFrom(source netip.Addr, addrs []netip.Addr) {
	// With MSG_PROBE, which has MSG_PROXY's number, the kernel finds the route and sends nothing.
	const confirmOnly, anyPort = unix.MSG_CONFIRM | unix.MSG_PROXY, 9
	family := unix.AF_INET6
	if source.Is4() {
		family = unix.AF_INET
	}
	fd, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	if rawsyscall.Bind(fd, netip.AddrPortFrom(source, 0)) != nil {
		return
	}
	for _, addr := range addrs {
		_ = unix.Sendto(fd, nil, confirmOnly, rawsyscall.Sockaddr(netip.AddrPortFrom(addr, anyPort)))
	}
}
