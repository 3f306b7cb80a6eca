package probe

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/rawsyscall"
	"github.com/probemesh/probemesh/agent/internal/tap"
)

// socket is a descriptor, with what the next call on it must know.
type socket struct {
	fd       int
	filtered bool   // It cannot complete a handshake with a service.
	drops    uint32 // its count of them before the call
}

var unopened = socket{fd: -1}

// open returns a probe's socket.
//
// It is bound to an address and to no device but a VRF: SO_BINDTODEVICE connects past a bad route
// that stops every application, and fails on a sound host with two cards in one subnet.
func (s Sender) open(p *Probe) (opened socket, err error) {
	switch {
	case p.Flow.Port.IsTCP():
		opened.fd, err = openSocket(p.Flow.Destination, unix.SOCK_STREAM, 0)
	case p.Flow.Port.Carrier().IsUDP():
		opened.fd, err = openSocket(p.Flow.Destination, unix.SOCK_DGRAM, 0)
	case p.Flow.Port.IsBare():
		opened.fd, err = p.openRawSocket(int(p.Flow.IPProtocol()))
	default:
		opened.fd, err = openEchoSocket(p.Flow.Destination, int(p.Flow.IPProtocol()))
	}
	if err != nil {
		return unopened, err
	}
	if err := s.configure(&opened, p); err != nil {
		unix.Close(opened.fd)
		return unopened, err
	}
	return opened, nil
}

// openRawSocket fails rather than let an ESP probe into a live IPsec association.
func (p *Probe) openRawSocket(protocol int) (int, error) {
	fd, err := openSocket(p.Flow.Destination, unix.SOCK_RAW, protocol)
	if err != nil || !p.Flow.Port.IsIPsec() {
		return fd, err
	}
	if err := tap.BypassIPsec(fd, p.Flow.Destination.Is4()); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// openEchoSocket falls back on the ping socket that net.ipv4.ping_group_range may allow to anyone.
func openEchoSocket(addr netip.Addr, protocol int) (int, error) {
	fd, err := openSocket(addr, unix.SOCK_RAW, protocol)
	if errors.Is(err, unix.EPERM) {
		return openSocket(addr, unix.SOCK_DGRAM, protocol)
	}
	return fd, err
}

func (s Sender) configure(opened *socket, p *Probe) error {
	fd := opened.fd
	if err := p.enterVRF(fd); err != nil {
		return err
	}
	if p.Flow.Port.IsTCP() {
		if err := opened.prepareTCP(s.Mark, p); err != nil {
			return err
		}
	}
	if p.Once { // The socket is closed before its first repeat. This bounds them if the agent is late.
		if err := rawsyscall.SetOption(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int32(beforeRepeat.Milliseconds())); err != nil {
			return err
		}
	}
	switch {
	case p.Unbound:
		return nil
	case p.ThroughProxy: // No other port will do.
		return errors.Join(sharePort(fd), rawsyscall.Bind(fd, p.Flow.Source))
	case p.Flow.Port.IsTCP() && p.Flow.Source.Port() == 0:
		// As for an application, connect picks the port, and can reuse it for each destination.
		if err := rawsyscall.SetOption(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, int32(1)); err != nil {
			return err
		}
		return rawsyscall.Bind(fd, p.Flow.Source)
	default:
		return s.bind(fd, p)
	}
}
