package standin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	"github.com/probemesh/probemesh/internal/model/port"
)

// listener is a filtered socket on every address of both families.
type listener struct {
	io.Closer
	port   port.Port // its own
	raw    syscall.RawConn
	expiry *time.Timer

	speaks atomic.Bool
	talks  chan struct{} // holds one for each connection that is being spoken on
	life   context.Context
	hangUp context.CancelFunc // ends life, and every connection with it
}

// option is a TCP socket option with its value.
type option struct{ name, value int }

var (
	// signed makes a listener's SYN-ACK one to which probes complete their handshake.
	signed = option{syscall.TCP_WINDOW_CLAMP, wire.StandInWindow}
	// lazy has the kernel make no socket for a connection until it brings data. While one exists, a
	// service that does not set SO_REUSEADDR cannot bind the port that it came to.
	lazy = option{syscall.TCP_DEFER_ACCEPT, 1}
	// oneRepeat is the fewest of an unanswered SYN-ACK that the kernel allows. Otherwise a SYN with a
	// forged source would draw six.
	oneRepeat = option{syscall.TCP_SYNCNT, 1}
)

func (l *listener) admit(runs audience) error {
	filter := wire.StandInFilter(l.port.Protocol, runs.marks, runs.speaking...)
	if len(runs.steeredFrom) > 0 {
		filter = wire.SteeredFilter(runs.steeredFrom)
	}
	l.speaks.Store(len(runs.speaking) > 0)
	var attachErr error
	err := l.raw.Control(func(fd uintptr) { attachErr = tap.AttachFilter(int(fd), filter) })
	return cmp.Or(err, attachErr)
}

func (l *listener) set(options []option) error {
	var optionErr error
	err := l.raw.Control(func(fd uintptr) {
		for _, o := range options {
			optionErr = errors.Join(optionErr, syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, o.name, o.value))
		}
	})
	return cmp.Or(err, optionErr)
}

func (l *listener) close() {
	l.Close()
	l.hangUp()
}

// listen binds a port, or any port if its number is zero. The options are for TCP.
func listen(p port.Port, runs audience, talks chan struct{}, arrived func(wire.Flow), options ...option) (*listener, error) {
	s := &listener{port: p, talks: talks}
	s.life, s.hangUp = context.WithCancel(context.Background())
	config := net.ListenConfig{KeepAlive: -1, Control: func(_, _ string, raw syscall.RawConn) error {
		s.raw = raw
		if p.IsTCP() {
			if err := s.set(append(options, oneRepeat)); err != nil {
				return err
			}
		}
		return s.admit(runs) // before the bind, so that no stranger slips in
	}}
	config.SetMultipathTCP(false) // A multipath listener's subflows would not get the filter.
	address := fmt.Sprintf(":%d", p.Number)

	var conn syscall.Conn
	switch {
	case p.IsTCP():
		opened, err := config.Listen(context.Background(), "tcp", address)
		if err != nil {
			return nil, err
		}
		tcp := opened.(*net.TCPListener)
		s.Closer, s.port.Number, conn = tcp, tcp.Addr().(*net.TCPAddr).AddrPort().Port(), tcp
		go s.acceptAll(tcp, arrived)
	case p.IsUDP():
		opened, err := config.ListenPacket(context.Background(), "udp", address)
		if err != nil {
			return nil, err
		}
		udp := opened.(*net.UDPConn)
		s.Closer, s.port.Number, conn = udp, udp.LocalAddr().(*net.UDPAddr).AddrPort().Port(), udp
		// A socket of both families reports every destination by IPv6's option.
		if ipv6.NewPacketConn(udp).SetControlMessage(ipv6.FlagDst, true) != nil {
			if err := ipv4.NewPacketConn(udp).SetControlMessage(ipv4.FlagDst, true); err != nil {
				return nil, errors.Join(err, udp.Close())
			}
		}
		go readAll(udp, p, arrived)
	default:
		return nil, fmt.Errorf("%s cannot be listened on", p)
	}
	var err error
	if s.raw, err = conn.SyscallConn(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (l *listener) acceptAll(tcp *net.TCPListener, arrived func(wire.Flow)) {
	for {
		conn, err := tcp.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors
			time.Sleep(10 * time.Millisecond)
			continue
		}
		local, remote := conn.LocalAddr().(*net.TCPAddr), conn.RemoteAddr().(*net.TCPAddr)
		arrived(flowOf(remote.AddrPort(), local.IP, l.port))
		_ = conn.SetLinger(0) // A reset leaves no TIME_WAIT on the service's port.
		if !l.speaks.Load() {
			conn.Close()
			continue
		}
		stop := context.AfterFunc(l.life, func() { conn.Close() })
		l.talks <- struct{}{}
		go func() {
			speak(conn)
			stop()
			conn.Close()
			<-l.talks
		}()
	}
}

func readAll(conn *net.UDPConn, p port.Port, arrived func(wire.Flow)) {
	data, control := make([]byte, 1), make([]byte, 128)
	for {
		_, n, _, remote, err := conn.ReadMsgUDPAddrPort(data, control)
		if err != nil {
			return
		}
		var info4 ipv4.ControlMessage
		var info6 ipv6.ControlMessage
		if info6.Parse(control[:n]) == nil && info6.Dst != nil {
			arrived(flowOf(remote, info6.Dst, p))
		} else if info4.Parse(control[:n]) == nil && info4.Dst != nil {
			arrived(flowOf(remote, info4.Dst, p))
		}
	}
}

func flowOf(remote netip.AddrPort, local net.IP, p port.Port) wire.Flow {
	destination, _ := netip.AddrFromSlice(local)
	return wire.Flow{Source: netip.AddrPortFrom(remote.Addr().Unmap(), remote.Port()), Destination: destination.Unmap(), Port: p}
}
