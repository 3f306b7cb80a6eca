package membership

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/probemesh/probemesh/internal/transport/connlimit"
)

// An encrypted datagram begins with the version of its encryption. On a stream, the message's type
// and four bytes of length come before that.
const (
	encryptedType     = 10
	versionInStream   = 5
	encryptionVersion = 1
)

// transport carries memberlist's messages. Its own allocates 64 KiB for each datagram, which keeps
// an idle agent collecting garbage. This one also guards it against what it does before it has
// authenticated a message:
//   - It takes any number of streams, and buffers up to 20 MiB from each.
//   - It believes the version byte, which the cipher does not cover. A genuine message that is
//     marked as version 0 has padding removed that it never had, and that can panic.
type transport struct {
	advertised netip.AddrPort
	tcp        *net.TCPListener
	udp        *net.UDPConn
	packets    chan *memberlist.Packet
	streams    chan net.Conn
	stopped    chan struct{}
}

const (
	// longestDatagram is well above what any release sends.
	longestDatagram = 4096
	receiveBuffer   = 2 << 20
	// retryPause keeps an error that lasts, such as a lack of descriptors, from taking a whole core.
	retryPause = 100 * time.Millisecond
)

// listen opens the advertised port on bind, or on every address if that is invalid.
func listen(bind netip.Addr, advertised netip.AddrPort) (*transport, error) {
	t := &transport{advertised: advertised, packets: make(chan *memberlist.Packet), streams: make(chan net.Conn), stopped: make(chan struct{})}
	local := netip.AddrPortFrom(bind, advertised.Port())
	var err error
	if t.tcp, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(local)); err != nil {
		return nil, err
	}
	if t.udp, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(local)); err != nil {
		return nil, errors.Join(err, t.tcp.Close())
	}
	_ = t.udp.SetReadBuffer(receiveBuffer) // A smaller one only loses gossip sooner.
	go t.accept()
	go t.receive()
	return t, nil
}

func (t *transport) accept() {
	var waiting connlimit.Lobby // Streams are brief, so none needs to be admitted.
	for {
		conn, err := t.tcp.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(retryPause)
			continue
		}
		select {
		case t.streams <- &stream{Conn: waiting.Enter(conn)}:
		case <-t.stopped:
			conn.Close()
		}
	}
}

func (t *transport) receive() {
	buffer := make([]byte, longestDatagram)
	for {
		n, from, err := t.udp.ReadFrom(buffer)
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(retryPause)
		case n > 0 && buffer[0] == encryptionVersion:
			select {
			case t.packets <- &memberlist.Packet{Buf: slices.Clone(buffer[:n]), From: from, Timestamp: time.Now()}:
			case <-t.stopped:
			}
		}
	}
}

// The rest implements memberlist.Transport.

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }
func (t *transport) StreamCh() <-chan net.Conn           { return t.streams }

func (t *transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return t.advertised.Addr().Unmap().AsSlice(), int(t.advertised.Port()), nil
}

func (t *transport) WriteTo(datagram []byte, address string) (time.Time, error) {
	to, err := netip.ParseAddrPort(address)
	if to == nowhere {
		err = discard(datagram)
	} else if err == nil {
		_, err = t.udp.WriteToUDPAddrPort(datagram, to)
	}
	return time.Now(), err
}

func (*transport) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	conn, err := net.DialTimeout("tcp", address, timeout)
	if err != nil {
		return nil, err
	}
	return &stream{Conn: conn}, nil
}

func (t *transport) Shutdown() error {
	close(t.stopped)
	return errors.Join(t.tcp.Close(), t.udp.Close())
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
