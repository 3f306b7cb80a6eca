package probe

import (
	"errors"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/brief"
	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/port"
)

// send starts a probe. It returns the socket to wait on, or -1 if the outcome is final.
//
// Sockets are bound to an address and never to a device: SO_BINDTODEVICE connects past a bad route
// that stops every application, and fails on a sound host with two cards in one subnet.
func (s Sender) send(p *Probe) int {
	fd, err := s.open(p)
	if err != nil {
		p.Outcome = p.setupOutcome(err)
		return -1
	}
	err = brief.Connect(fd, netip.AddrPortFrom(p.Flow.Destination, p.Flow.Port.Number))
	if err == nil && !p.Flow.Port.IsTCP() {
		err = unix.Sendto(fd, s.content(p), 0, nil)
	}
	if p.Outcome = sendOutcome(err); p.Outcome != pb.Outcome_OUTCOME_SENT || p.Flow.Port.IsOneWay() || p.Flow.Port.IsTCP() && p.connected(fd) {
		call{Probe: p, fd: fd}.hangUp()
		return -1
	}
	return fd
}

func (s Sender) content(p *Probe) []byte {
	if p.Empty {
		return nil
	}
	p.Tag = newTag()
	switch {
	case p.Flow.Port.IsUDP():
		return s.Mark.Payload(p.Tag)
	case p.Flow.Port.IsTunnel():
		return s.Mark.Tunneled(p.Flow, p.Tag)
	default:
		return s.Mark.Echo(p.Flow, p.Tag)
	}
}

func (s Sender) open(p *Probe) (fd int, err error) {
	switch {
	case p.Flow.Port.IsTCP():
		fd, err = openSocket(p.Flow.Destination, unix.SOCK_STREAM, 0)
	case p.Flow.Port.Carrier().IsUDP():
		fd, err = openSocket(p.Flow.Destination, unix.SOCK_DGRAM, 0)
	case p.Flow.Port.IsBare():
		fd, err = p.openRawSocket(int(p.Flow.Port.IPProtocol(p.Flow.Destination.Is4())))
	default:
		fd, err = openEchoSocket(p.Flow.Destination)
	}
	if err != nil {
		return -1, err
	}
	if err := s.configure(fd, p); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// openRawSocket fails rather than let an ESP probe into a live IPsec association.
func (p *Probe) openRawSocket(protocol int) (int, error) {
	fd, err := openSocket(p.Flow.Destination, unix.SOCK_RAW, protocol)
	if err != nil || p.Flow.Port != port.ESP {
		return fd, err
	}
	if err := tap.BypassIPsec(fd, p.Flow.Destination.Is4()); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// openEchoSocket falls back on the ping socket that net.ipv4.ping_group_range may allow to anyone.
func openEchoSocket(addr netip.Addr) (int, error) {
	protocol := unix.IPPROTO_ICMPV6
	if addr.Is4() {
		protocol = unix.IPPROTO_ICMP
	}
	fd, err := openSocket(addr, unix.SOCK_RAW, protocol)
	if errors.Is(err, unix.EPERM) {
		return openSocket(addr, unix.SOCK_DGRAM, protocol)
	}
	return fd, err
}

func (s Sender) configure(fd int, p *Probe) error {
	if p.Flow.Port.IsTCP() {
		if err := errors.Join(
			brief.SetOption(fd, unix.IPPROTO_TCP, unix.TCP_MAXSEG, int32(s.Mark.MSS())),
			// Closing with a reset leaves no TIME_WAIT at either end.
			brief.SetOption(fd, unix.SOL_SOCKET, unix.SO_LINGER, unix.Linger{Onoff: 1}),
		); err != nil {
			return err
		}
	}
	switch {
	case p.Unbound:
		return nil
	case p.Flow.Port.IsTCP() && p.Flow.Source.Port() == 0:
		// As for an application, connect picks the port, and can reuse it for each destination.
		if err := brief.SetOption(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, int32(1)); err != nil {
			return err
		}
		return brief.Bind(fd, p.Flow.Source)
	default:
		return s.bind(fd, p)
	}
}

func (c call) awaitedEvent() int16 {
	if c.Flow.Port.IsTCP() {
		return unix.POLLOUT
	}
	return unix.POLLIN
}

// connected settles a handshake that has completed. One with a neighbour on the same machine does so
// within connect, and hanging up at once spares its service the work of closing.
func (p *Probe) connected(fd int) bool {
	info, err := brief.GetOption[unix.TCPInfo](fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return false
	}
	// The kernel's measurement leaves out the time that the agent waited for a CPU. It outlasts a
	// reset, and before the answer it may be an earlier connection's.
	if info.State != unix.BPF_TCP_SYN_SENT && info.Bytes_acked > 0 {
		p.RoundTrip = time.Duration(info.Rtt) * time.Microsecond
	}
	if info.State != unix.BPF_TCP_ESTABLISHED && info.State != unix.BPF_TCP_CLOSE_WAIT {
		return false
	}
	p.Outcome = pb.Outcome_OUTCOME_ANSWERED
	return true
}

// settle sets the outcome of a call whose socket is ready. It returns false if that was no answer.
func (s Sender) settle(c call) bool {
	if !c.Flow.Port.IsTCP() {
		return s.readEcho(c)
	}
	if c.connected(c.fd) {
		return true
	}
	errno, err := brief.GetOption[int32](c.fd, unix.SOL_SOCKET, unix.SO_ERROR)
	if err != nil {
		return false
	}
	switch unix.Errno(errno) {
	case 0, unix.ECONNRESET, unix.EPIPE: // The peer may have hung up already.
		c.Outcome = pb.Outcome_OUTCOME_ANSWERED
	case unix.ECONNREFUSED:
		c.Outcome, c.RoundTrip = pb.Outcome_OUTCOME_REFUSED, time.Since(c.sent)
	case unix.ETIMEDOUT:
		c.Outcome = pb.Outcome_OUTCOME_TIMEOUT
	default:
		c.Outcome = pb.Outcome_OUTCOME_UNREACHABLE
	}
	return true
}

// readEcho looks through what the socket holds: a raw one gets all the peer's ICMP.
func (s Sender) readEcho(c call) bool {
	buffer := make([]byte, 128)
	for {
		n, err := unix.Read(c.fd, buffer)
		if errors.Is(err, unix.EAGAIN) {
			return false
		}
		if err != nil {
			c.Outcome = pb.Outcome_OUTCOME_UNREACHABLE
			return true
		}
		reply, ok := s.Mark.Parse(buffer[:n]) // Only a raw IPv4 socket includes the IP header.
		if !ok {
			segment := wire.Segment{Protocol: unix.IPPROTO_ICMPV6, Source: c.Flow.Destination, Data: buffer[:n]}
			if c.Flow.Destination.Is4() {
				segment.Protocol = unix.IPPROTO_ICMP
			}
			reply, ok = s.Mark.ParseSegment(segment)
		}
		if ok && reply.Answer == pb.AnswerKind_ANSWER_KIND_ACCEPT && reply.Tag == c.Tag {
			c.Outcome, c.RoundTrip = pb.Outcome_OUTCOME_ANSWERED, time.Since(c.sent)
			return true
		}
	}
}

// hangUp notes the source that the kernel picked, and closes the socket.
func (c call) hangUp() {
	if c.Unbound || c.Flow.Source.Port() == 0 {
		switch local, _ := unix.Getsockname(c.fd); local := local.(type) {
		case *unix.SockaddrInet4:
			c.noteSource(netip.AddrFrom4(local.Addr), local.Port)
		case *unix.SockaddrInet6:
			c.noteSource(netip.AddrFrom16(local.Addr), local.Port)
		}
	}
	// A peer that has hung up already has had the handshake's last packet.
	c.FollowUp = c.FollowUp && c.Outcome == pb.Outcome_OUTCOME_ANSWERED && unix.Shutdown(c.fd, unix.SHUT_WR) == nil
	brief.Close(c.fd)
}

func (c call) noteSource(addr netip.Addr, number int) {
	if addr.IsUnspecified() { // The kernel forgets its choice when a connection fails.
		addr = c.Flow.Source.Addr()
	}
	c.Flow.Source = netip.AddrPortFrom(addr, uint16(number))
}
