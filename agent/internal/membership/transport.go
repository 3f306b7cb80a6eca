package membership

import (
	"errors"
	"net"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/probemesh/probemesh/internal/lobby"
)

// An encrypted datagram begins with the version of its encryption. On a stream, the message's type
// and four bytes of length come before that.
const (
	encryptedType     = 10
	versionInStream   = 5
	encryptionVersion = 1
)

// transport guards memberlist against what it does before it has authenticated a message:
//   - It takes any number of streams, and buffers up to 20 MiB from each.
//   - It believes the version byte, which the cipher does not cover. A genuine message that is
//     marked as version 0 has padding removed that it never had, and that can panic.
type transport struct {
	*memberlist.NetTransport
	packets chan *memberlist.Packet
	streams chan net.Conn
	stopped chan struct{}
}

// create is memberlist.Create with a guarded transport.
func create(settings *memberlist.Config) (*memberlist.Memberlist, error) {
	inner, err := memberlist.NewNetTransport(&memberlist.NetTransportConfig{
		BindAddrs: []string{settings.BindAddr}, BindPort: settings.BindPort, Logger: settings.Logger,
	})
	if err != nil {
		return nil, err
	}
	t := &transport{inner, make(chan *memberlist.Packet), make(chan net.Conn), make(chan struct{})}
	var waiting lobby.Lobby // Streams are brief, so none needs to be admitted.
	go forward(inner.StreamCh(), t.streams, t.stopped, func(conn net.Conn) (net.Conn, bool) {
		return &stream{Conn: waiting.Enter(conn)}, true
	})
	go forward(inner.PacketCh(), t.packets, t.stopped, func(packet *memberlist.Packet) (*memberlist.Packet, bool) {
		return packet, len(packet.Buf) > 0 && packet.Buf[0] == encryptionVersion
	})
	settings.Transport = t
	return memberlist.Create(settings)
}

func forward[T any](from <-chan T, to chan<- T, stopped <-chan struct{}, screen func(T) (T, bool)) {
	for {
		select {
		case item := <-from:
			if item, ok := screen(item); ok {
				select {
				case to <- item:
				case <-stopped:
				}
			}
		case <-stopped:
			return
		}
	}
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }
func (t *transport) StreamCh() <-chan net.Conn           { return t.streams }

func (t *transport) DialAddressTimeout(address memberlist.Address, timeout time.Duration) (net.Conn, error) {
	conn, err := t.NetTransport.DialAddressTimeout(address, timeout)
	if err != nil {
		return nil, err
	}
	return &stream{Conn: conn}, nil
}

func (t *transport) Shutdown() error {
	defer close(t.stopped)
	return t.NetTransport.Shutdown()
}

var errNotGossip = errors.New("it is not an agent's gossip")

// stream checks the header of the one message that memberlist reads from a connection.
type stream struct {
	net.Conn
	offset  int
	refused bool
}

func (s *stream) Read(buffer []byte) (int, error) {
	n, err := s.Conn.Read(buffer)
	differs := func(at int, want byte) bool { return at >= s.offset && at < s.offset+n && buffer[at-s.offset] != want }
	if s.refused = s.refused || differs(0, encryptedType) || differs(versionInStream, encryptionVersion); s.refused {
		return 0, errNotGossip
	}
	s.offset += n
	return n, err
}
