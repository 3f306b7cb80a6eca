package probe

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Echo has probe pods acknowledge data, through ordinary sockets, so that the kernel's offloads are
// at work. It returns when all probes have an outcome, or ctx ends.
func (s Sender) Echo(ctx context.Context, probes []*Probe) {
	var group errgroup.Group
	group.SetLimit(mostOpen)
	for _, p := range probes {
		if !s.Pace.Await(ctx) || s.Sockets.Acquire(ctx, 1) != nil {
			break
		}
		group.Go(func() error {
			defer s.Sockets.Release(1)
			p.Outcome = echoOutcome(s.echo(ctx, p))
			return nil
		})
	}
	_ = group.Wait() // Each reports through its outcome.
}

var errStranger = errors.New("the answer is not a probe pod's")

func (s Sender) echo(ctx context.Context, p *Probe) error {
	dialer := net.Dialer{Timeout: s.Patience, KeepAlive: -1, Control: func(_, _ string, raw syscall.RawConn) (err error) {
		visitErr := raw.Control(func(fd uintptr) { err = s.prepareEcho(int(fd), p) })
		return errors.Join(visitErr, err)
	}}
	dialer.SetMultipathTCP(false)
	network := "udp"
	if p.Flow.Port.IsTCP() {
		network = "tcp"
	}
	conn, err := dialer.DialContext(ctx, network, netip.AddrPortFrom(p.Flow.Destination, p.Flow.Port.Number).String())
	if err != nil {
		return err
	}
	defer conn.Close()

	p.Tag = newTag()
	request := s.Mark.EchoRequest(p.Tag, p.Size-p.Flow.Headers())
	if stream, isTCP := conn.(*net.TCPConn); isTCP {
		p.Connected = true
		segment, err := segmentSize(stream)
		if err := errors.Join(err, stream.SetLinger(0)); err != nil {
			return err
		}
		if p.Size > 0 { // Two whole segments, so that the kernel segments them, and no short one gets through alone.
			request = s.Mark.EchoRequest(p.Tag, 2*segment)
		}
	}
	if err := conn.SetDeadline(time.Now().Add(s.Patience)); err != nil {
		return err
	}
	if _, err := conn.Write(request); err != nil {
		return err
	}
	want := s.Mark.Payload(p.Tag)
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return errStranger
	}
	return nil
}

// prepareEcho binds the socket, so that its port is known even if it never connects, and forbids fragments.
func (s Sender) prepareEcho(fd int, p *Probe) error {
	return errors.Join(setMTUDiscovery(fd, p.Flow.Destination, unix.IP_PMTUDISC_DO), s.bind(fd, p))
}

func segmentSize(conn *net.TCPConn) (size int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	visitErr := raw.Control(func(fd uintptr) { size, err = unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG) })
	return size, errors.Join(visitErr, err)
}

func echoOutcome(err error) pb.Outcome {
	switch {
	case err == nil:
		return pb.Outcome_OUTCOME_ANSWERED
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return pb.Outcome_OUTCOME_TIMEOUT
	case errors.Is(err, unix.ECONNREFUSED), errors.Is(err, unix.ECONNRESET), errors.Is(err, io.EOF), errors.Is(err, errStranger):
		return pb.Outcome_OUTCOME_REFUSED
	case errors.Is(err, unix.EHOSTUNREACH), errors.Is(err, unix.ENETUNREACH), errors.Is(err, unix.EACCES), errors.Is(err, unix.EMSGSIZE):
		return pb.Outcome_OUTCOME_UNREACHABLE
	case errors.Is(err, unix.EPERM):
		return pb.Outcome_OUTCOME_DENIED
	default:
		return pb.Outcome_OUTCOME_NOT_SENT
	}
}
