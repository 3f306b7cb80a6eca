package transfer

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/steer"
	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// Listen begins a listener for the connections from some source ports. They are steered to it,
// whatever holds the port under test, unless it is to bind that.
func Listen(call Call, host *topology.Host, sourcePorts []uint32, bind bool) (*End, error) {
	e := newEnd(call, host, call.Pulled)
	config := net.ListenConfig{KeepAlive: -1, Control: func(_, _ string, raw syscall.RawConn) error {
		return control(raw, func(fd int) error { return e.prepareListener(fd, sourcePorts) })
	}}
	config.SetMultipathTCP(false) // The kernel steers to no such listener.
	address := call.Destination
	if !bind {
		address = netip.AddrPortFrom(address.Addr(), 0)
	}
	opened, err := config.Listen(context.Background(), "tcp", address.String())
	if err != nil {
		return nil, err
	}
	listener := opened.(*net.TCPListener)
	e.opening = append(e.opening, listener)
	if !bind {
		if err := e.steer(listener, sourcePorts); err != nil {
			e.Close()
			return nil, err
		}
	}
	e.watchCables(sourcePorts, false)
	go e.greetAll(listener)
	return e, nil
}

func (e *End) prepareListener(fd int, sourcePorts []uint32) error {
	err := errors.Join(e.prepare(fd), tap.AttachFilter(fd, wire.CallersFilter(sourcePorts)))
	if e.call.Pulled { // The small window that signs its SYN-ACK limits only what it receives.
		err = errors.Join(err, unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_WINDOW_CLAMP, wire.StandInWindow))
	}
	return err
}

// steered lets a Steering be closed among other things.
type steered struct{ *steer.Steering }

func (s steered) Close() error {
	s.Steering.Close()
	return nil
}

func (e *End) steer(listener *net.TCPListener, sourcePorts []uint32) error {
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	steering, err := steer.StartFlows(each.Map(sourcePorts, func(source uint32) wire.Flow {
		return wire.Flow{Source: netip.AddrPortFrom(e.call.Source, uint16(source)), Port: port.TCP(e.call.Destination.Port())}
	}), raw)
	if err == nil {
		e.opening = append(e.opening, steered{steering})
	}
	return err
}

// greetAll ends when the listener is closed.
func (e *End) greetAll(listener *net.TCPListener) {
	for {
		conn, err := listener.AcceptTCP()
		if err != nil {
			return
		}
		caller := conn.RemoteAddr().(*net.TCPAddr).AddrPort()
		if caller.Addr().Unmap() != e.call.Source {
			conn.Close()
			continue
		}
		e.add(caller.Port(), conn)
		_, _ = conn.Write(e.call.greeting()) // The caller does without a connection that was not greeted.
	}
}
