package rpc

import (
	"context"
	"errors"
	"net"
	"syscall"
	"time"
)

const (
	connectTimeout = 6 * time.Second
	// newFlowEvery is how long a handshake has before another is tried beside it.
	newFlowEvery = 300 * time.Millisecond
	// segmentSize keeps both ends' packets small enough to pass an MTU black hole.
	segmentSize = 1024
)

// Connect opens a TCP connection across a network that may be the patient.
//
// A dead bond slave or equal-cost path swallows the same flow every time, so retransmission does
// not help. Each further attempt has a new source port, and so a new chance.
func Connect(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, segmentSize) // It is only a precaution.
		})
	}}

	type attempt struct {
		conn net.Conn
		err  error
	}
	first := make(chan attempt)
	ticker := time.NewTicker(newFlowEvery)
	defer ticker.Stop()
	for {
		go func() {
			conn, err := dialer.DialContext(ctx, "tcp", address)
			select {
			case first <- attempt{conn, err}:
			case <-ctx.Done():
				if err == nil {
					conn.Close()
				}
			}
		}()
		select {
		case result := <-first:
			if timeout, ok := errors.AsType[net.Error](result.err); ok && timeout.Timeout() {
				return nil, ErrNoAnswer
			}
			return result.conn, result.err
		case <-ctx.Done():
			return nil, ErrNoAnswer
		case <-ticker.C:
		}
	}
}
