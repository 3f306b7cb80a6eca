// Package stdioconn holds what probemeshctl and a guest agent agree on. A guest is an agent that SSH or
// an exec in a pod starts for one run. It reads a line with its token, and then serves gRPC on its standard streams.
package stdioconn

import (
	"io"
	"net"
	"sync"
)

const (
	// Argument makes probemesh-agent a guest.
	Argument = "guest"
	// FolderPrefix begins the name of the folder that a guest is copied to, and which it removes.
	FolderPrefix = "probemesh-guest-"
	// Ready is the line with which a guest says that it has its token. TLS follows.
	Ready = "probemesh guest ready"
)

// Conn makes a connection, with deadlines, of two streams. Closing it closes w. The channel is
// closed when either end has hung up.
func Conn(r io.Reader, w io.WriteCloser) (net.Conn, <-chan struct{}) {
	near, far := net.Pipe()
	conn := &conn{Conn: near, ended: make(chan struct{})}
	conn.end = sync.OnceFunc(func() {
		far.Close()
		w.Close()
		close(conn.ended)
	})
	// Whatever stops a copy, the connection is over.
	go func() { _, _ = io.Copy(far, r); conn.end() }()
	go func() { _, _ = io.Copy(w, far); conn.end() }()
	return conn, conn.ended
}

type conn struct {
	net.Conn
	end   func()
	ended chan struct{}
}

// Close does not wait for the copies, which a silent peer may have stalled.
func (c *conn) Close() error {
	defer c.end()
	return c.Conn.Close()
}
