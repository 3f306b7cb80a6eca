package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
)

// ContactTimeout is how long a peer gets to answer its first call. One that does not even
// complete a TCP handshake is given up sooner.
const ContactTimeout = 20 * time.Second

// Pause waits between two attempts to reach a peer that may yet come up. It fails if ctx ends.
func Pause(ctx context.Context) error {
	select {
	case <-time.After(200 * time.Millisecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ErrNoAnswer means that the peer did not answer in time.
var ErrNoAnswer = errors.New("no answer")

// Conn is a control connection that remembers why it could not connect. gRPC itself flattens the
// reason into text.
type Conn struct {
	*grpc.ClientConn
	failure atomic.Pointer[error]
}

// Dial returns a connection to host:port, which is made on its first call. It never goes through
// a proxy from the environment.
func Dial(address string, config *tls.Config) (*Conn, error) {
	return DialVia(func(ctx context.Context) (net.Conn, error) { return Connect(ctx, address) }, config)
}

// DialVia is Dial over any carrier of bytes. TLS runs end to end, so the carrier is not trusted.
// The context that dial gets bounds only the dialling: what dial returns must outlive it.
func DialVia(dial func(context.Context) (net.Conn, error), config *tls.Config, options ...grpc.DialOption) (*Conn, error) {
	conn := new(Conn)
	var err error
	conn.ClientConn, err = grpc.NewClient("passthrough:///probemesh", append([]grpc.DialOption{
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			socket, err := dial(ctx)
			conn.failure.Store(&err)
			return socket, err
		}),
		grpc.WithTransportCredentials(recordingCredentials{credentials.NewTLS(config), conn}),
		WithProtocol(),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: keepaliveTime, Timeout: keepaliveTimeout}),
		grpc.WithReadBufferSize(0), // TLS has one.
		grpc.WithWriteBufferSize(writeBuffer),
		grpc.WithStaticConnWindowSize(window), grpc.WithStaticStreamWindowSize(window),
		grpc.WithIdleTimeout(0), // An SSH session cannot be dialled again, however long --wait keeps it idle.
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(largestMessage)),
	}, options...)...)
	return conn, err
}

type recordingCredentials struct {
	credentials.TransportCredentials
	conn *Conn
}

func (c recordingCredentials) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	secured, info, err := c.TransportCredentials.ClientHandshake(ctx, authority, raw)
	c.conn.failure.Store(&err)
	return secured, info, err
}

// Cause returns the short reason behind a failed call, which errors.Is can examine.
func (c *Conn) Cause(err error) error {
	switch failure := c.failure.Load(); {
	case status.Code(err) == codes.DeadlineExceeded:
		return ErrNoAnswer
	case status.Code(err) != codes.Unavailable:
		return errors.New(status.Convert(err).Message())
	case failure == nil || *failure == nil:
		return errors.New("the connection was lost")
	default:
		return shorten(*failure)
	}
}

func shorten(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("the name does not resolve: " + dns.Err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return errors.New("it does not speak TLS, so it is not a control port")
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return ErrNoAnswer
	}
	return err
}
