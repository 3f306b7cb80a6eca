package connlimit

import (
	"net"
	"testing"
)

// endless is a connection that always has more to read.
type endless struct {
	net.Conn
	source string
	closed bool
}

func (e *endless) RemoteAddr() net.Addr          { return &net.TCPAddr{IP: net.ParseIP(e.source)} }
func (*endless) Read(buffer []byte) (int, error) { return len(buffer), nil }

func (e *endless) Close() error {
	e.closed = true
	return nil
}

func TestAFloodDisplacesOnlyItself(t *testing.T) {
	var l Lobby
	slow, admitted := &endless{source: "192.0.2.1"}, &endless{source: "192.0.2.2"}
	l.Enter(slow)
	l.Enter(admitted).Admit()
	flood := make([]*endless, 3*MostConnections)
	for i := range flood {
		flood[i] = &endless{source: admitted.source}
		l.Enter(flood[i])
	}
	if slow.closed || admitted.closed {
		t.Errorf("closed: the other source's %t, the admitted one %t", slow.closed, admitted.closed)
	}
	for i, conn := range flood {
		if old := i <= len(flood)-MostConnections; conn.closed != old {
			t.Fatalf("connection %d of the flood: closed is %t", i, conn.closed)
		}
	}
}

func TestTheLargestSenderGoesWhenBytesRunOut(t *testing.T) {
	var l Lobby
	send := func(conn *Conn, size int) { _, _ = conn.Read(make([]byte, size)) }
	gone, admitted, small, large := new(endless), new(endless), new(endless), new(endless)

	conn := l.Enter(gone)
	send(conn, MostBytes)
	conn.Close()
	conn = l.Enter(admitted)
	conn.Admit()
	send(conn, MostBytes+1)
	conn = l.Enter(small)
	send(l.Enter(large), MostBytes)
	if large.closed {
		t.Error("bytes were counted that are no longer the lobby's")
	}
	if send(conn, 1); !large.closed || small.closed || admitted.closed {
		t.Errorf("closed: large %t, small %t, admitted %t", large.closed, small.closed, admitted.closed)
	}
}
