package exchange

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// call is one connection, which takes notes of what is read from it.
type call struct {
	net.Conn
	request Request
	begun   time.Time
	account *pb.Exchange
	opening []byte // the first bytes of the answer
	broken  error  // the socket's first error, which the layers above it may disguise
}

// attempt connects, has talk use the connection, and hangs up. A segment size of zero is the path's own.
func (r Request) attempt(ctx context.Context, segment uint16, talk func(*call) error) *pb.Exchange {
	c := &call{request: r, begun: time.Now(), account: &pb.Exchange{
		Speech: r.Speech, Step: pb.ExchangeStep_EXCHANGE_STEP_CONNECT, PatienceMicros: micros(r.connectPatience()),
	}}
	conn, err := r.connect(ctx, segment)
	if err == nil {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		c.Conn, c.account.LocalAddress, c.account.ConnectMicros = conn, conn.LocalAddr().String(), c.elapsed()
		c.account.PatienceMicros = micros(r.Patience)
		// Closing with a reset leaves no TIME_WAIT at either end.
		if err = errors.Join(conn.SetLinger(0), conn.SetDeadline(c.begun.Add(r.Patience))); err == nil {
			err = talk(c)
		}
		c.askKernel(conn)
	}
	if err == nil {
		c.account.End, c.account.ReplyMicros = pb.ExchangeEnd_EXCHANGE_END_ANSWERED, c.elapsed()
		return c.account
	}
	if c.account.Error = clip(innermost(err).Error()); ctx.Err() == nil {
		c.account.End = endOf(err)
	}
	return c.account
}

func (r Request) connectPatience() time.Duration {
	const beforeSecondSYN = 900 * time.Millisecond
	if r.Attempts == pb.Attempts_ATTEMPTS_ONCE {
		return min(r.Patience, beforeSecondSYN)
	}
	return r.Patience
}

func (r Request) connect(ctx context.Context, segment uint16) (*net.TCPConn, error) {
	ports := []uint16{0}
	if len(r.SourcePorts) > 0 && segment == 0 {
		ports = r.SourcePorts
	}
	dialer := net.Dialer{Timeout: r.connectPatience(), KeepAlive: -1, Control: func(_, _ string, raw syscall.RawConn) error {
		var optionErr error
		err := raw.Control(func(fd uintptr) {
			optionErr = errors.Join(
				unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG, int(segment)),
				// One source port serves any number of destinations.
				unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
				unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1))
			if r.VRF != "" {
				optionErr = errors.Join(optionErr, unix.BindToDevice(int(fd), r.VRF))
			}
			if r.Attempts == pb.Attempts_ATTEMPTS_ONCE {
				optionErr = errors.Join(optionErr, unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_SYNCNT, 1))
			}
		})
		return cmp.Or(err, optionErr)
	}}
	for tried, start := 1, rand.N(len(ports)); ; tried++ {
		if r.Source.IsValid() {
			dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(r.Source, ports[(start+tried)%len(ports)]))
		}
		conn, err := dialer.DialContext(ctx, "tcp", r.Address.String())
		if err == nil {
			return conn.(*net.TCPConn), nil
		}
		if taken := errors.Is(err, unix.EADDRINUSE) || errors.Is(err, unix.EADDRNOTAVAIL); !taken || tried == len(ports) {
			return nil, err
		}
	}
}

var errTooLong = errors.New("the answer is too long")

func (c *call) Read(buffer []byte) (int, error) {
	if c.account.GetBytesReceived() >= mostBytes {
		return 0, errTooLong
	}
	n, err := c.Conn.Read(buffer)
	if n > 0 && c.account.GetBytesReceived() == 0 {
		c.account.FirstByteMicros = c.elapsed()
	}
	c.opening = append(c.opening, buffer[:min(n, len("HTTP/")-len(c.opening))]...)
	c.account.BytesReceived += uint32(n)
	c.broken = cmp.Or(c.broken, err)
	return n, err
}

func (c *call) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	c.broken = cmp.Or(c.broken, err)
	return n, err
}

// keepSilent fails if the peer hangs up on a client that says nothing.
func (c *call) keepSilent() error {
	const moment = 200 * time.Millisecond
	if err := c.SetDeadline(time.Now().Add(moment + 2*time.Since(c.begun))); err != nil {
		return err
	}
	if _, err := c.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return nil
}

func (c *call) askKernel(conn *net.TCPConn) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) { // It fails only if the exchange was called off.
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			c.account.OutOfOrder, c.account.SegmentSize = info.Rcv_ooopack, info.Snd_mss
		}
		// Unlike TCP_INFO's count of segments in flight, this outlasts a reset.
		unacknowledged, err := unix.IoctlGetInt(int(fd), unix.SIOCOUTQ)
		c.account.Acknowledged = err == nil && unacknowledged == 0
	})
}

func (c *call) elapsed() uint32 { return max(micros(time.Since(c.begun)), 1) }

func micros(d time.Duration) uint32 { return uint32(d.Microseconds()) }

func endOf(err error) pb.ExchangeEnd {
	switch errno, _ := errors.AsType[unix.Errno](err); errno {
	case unix.ECONNREFUSED:
		return pb.ExchangeEnd_EXCHANGE_END_REFUSED
	case unix.ECONNRESET, unix.EPIPE:
		return pb.ExchangeEnd_EXCHANGE_END_RESET
	case unix.ENETUNREACH, unix.EHOSTUNREACH, unix.ENETDOWN, unix.EACCES, unix.EPERM, unix.EINVAL:
		return pb.ExchangeEnd_EXCHANGE_END_UNREACHABLE
	}
	switch timeout, ok := errors.AsType[net.Error](err); {
	case ok && timeout.Timeout():
		return pb.ExchangeEnd_EXCHANGE_END_TIMEOUT
	case errors.Is(err, io.EOF):
		return pb.ExchangeEnd_EXCHANGE_END_CLOSED
	case errors.Is(err, errForeign):
		return pb.ExchangeEnd_EXCHANGE_END_FOREIGN
	default:
		return pb.ExchangeEnd_EXCHANGE_END_UNSPECIFIED
	}
}

// innermost leaves out the addresses, which the account has elsewhere.
func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
