package standin

import (
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/probemesh/probemesh/agent/internal/wire"
)

// The bounds on an Echo's callers, who may be anyone in the cluster.
const (
	mostEchoCalls = 256
	echoPatience  = 10 * time.Second
)

// Echo is a probe pod's end of the pod network. It acknowledges one run's requests, with less than it was sent.
type Echo struct {
	mark    wire.Mark
	sockets []io.Closer
	serving sync.WaitGroup
}

// ListenEcho binds TCP and UDP at each address.
func ListenEcho(mark wire.Mark, addresses []netip.AddrPort) (*Echo, error) {
	e := &Echo{mark: mark}
	for _, address := range addresses {
		if err := e.listen(address); err != nil {
			e.Close()
			return nil, err
		}
	}
	return e, nil
}

func (e *Echo) listen(address netip.AddrPort) error {
	streams, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
	if err != nil {
		return err
	}
	limited := netutil.LimitListener(streams, mostEchoCalls)
	e.sockets = append(e.sockets, limited)
	e.serving.Go(func() { e.accept(limited) })

	datagrams, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(address))
	if err != nil {
		return err
	}
	e.sockets = append(e.sockets, datagrams)
	e.serving.Go(func() { e.answerDatagrams(datagrams) })
	return nil
}

func (e *Echo) accept(listener net.Listener) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		go e.answerStream(conn)
	}
}

func (e *Echo) answerStream(conn net.Conn) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(echoPatience)) // It fails only on a closed connection.
	header := make([]byte, wire.EchoHeader)
	if _, err := io.ReadFull(conn, header); err != nil {
		return
	}
	answer, padding, ok := e.mark.ParseEchoRequest(header)
	if !ok {
		return
	}
	if _, err := io.CopyN(io.Discard, conn, int64(padding)); err != nil {
		return
	}
	if _, err := conn.Write(answer); err == nil {
		_, _ = conn.Read(header) // The caller resets the connection, which leaves the port free.
	}
}

func (e *Echo) answerDatagrams(conn *net.UDPConn) {
	header := make([]byte, wire.EchoHeader)
	for {
		n, from, err := conn.ReadFromUDPAddrPort(header)
		if err != nil {
			return
		}
		if answer, _, ok := e.mark.ParseEchoRequest(header[:n]); ok {
			_, _ = conn.WriteToUDPAddrPort(answer, from) // The witnesses tell what became of it.
		}
	}
}

// Close frees the ports.
func (e *Echo) Close() {
	for _, socket := range e.sockets {
		socket.Close()
	}
	e.serving.Wait()
}
