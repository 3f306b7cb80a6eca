// Package connlimit bounds what connections may hold while they have proved nothing.
//
// A full lobby closes a connection that waits, and never refuses the one that arrives. Otherwise
// whoever filled it would keep everyone else out.
//
// So a flood from a few addresses displaces only itself. One from more addresses than there is room
// for, or from the operator's own, can also close the operator's handshakes. Nothing bounds the
// processor time or the bandwidth that a flood takes.
package connlimit

import (
	"net"
	"net/netip"
	"slices"
	"sync"
)

// The limits of one lobby.
const (
	MostConnections = 128
	// MostBytes bounds what has been read from all of its connections together.
	MostBytes = 8 << 20
)

// Lobby holds connections until they are admitted or closed. The zero value is an empty one.
type Lobby struct {
	mu      sync.Mutex
	waiting []*Conn // the oldest first
	bytes   int
}

// Conn is a connection that came in through a lobby.
type Conn struct {
	net.Conn
	lobby  *Lobby
	source netip.Addr

	// The lobby's lock guards these.
	bytes int
	left  bool
}

// Enter adds a connection. If that is one too many, it closes the oldest of the source that has
// the most, so that a flood displaces only itself.
func (l *Lobby) Enter(conn net.Conn) *Conn {
	c := &Conn{Conn: conn, lobby: l}
	if remote, ok := conn.RemoteAddr().(*net.TCPAddr); ok {
		c.source = remote.AddrPort().Addr()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting = append(l.waiting, c); len(l.waiting) > MostConnections {
		counts := map[netip.Addr]int{}
		for _, other := range l.waiting {
			counts[other.source]++
		}
		l.evict(func(a, b *Conn) int { return counts[a.source] - counts[b.source] })
	}
	return c
}

// evict closes the oldest of the greatest.
func (l *Lobby) evict(compare func(a, b *Conn) int) {
	c := slices.MaxFunc(l.waiting, compare)
	l.remove(c)
	c.Conn.Close()
}

func (l *Lobby) remove(c *Conn) {
	if !c.left {
		c.left = true
		l.bytes -= c.bytes
		l.waiting = slices.DeleteFunc(l.waiting, func(other *Conn) bool { return other == c })
	}
}

// Read counts against the lobby's bytes. When they run out, the connection that sent the most is closed.
func (c *Conn) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	l := c.lobby
	l.mu.Lock()
	defer l.mu.Unlock()
	if !c.left {
		c.bytes += n
		for l.bytes += n; l.bytes > MostBytes; {
			l.evict(func(a, b *Conn) int { return a.bytes - b.bytes })
		}
	}
	return n, err
}

// Admit frees the connection from the lobby's limits.
func (c *Conn) Admit() {
	c.lobby.mu.Lock()
	defer c.lobby.mu.Unlock()
	c.lobby.remove(c)
}

// Close closes the connection, and gives up its place.
func (c *Conn) Close() error {
	c.Admit()
	return c.Conn.Close()
}

// Listener puts a lobby behind a listener. The connections that it accepts are of type *Conn.
func Listener(inner net.Listener) net.Listener { return &listener{Listener: inner} }

type listener struct {
	net.Listener
	lobby Lobby
}

func (l *listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.lobby.Enter(conn), nil
}
