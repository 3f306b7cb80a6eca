package rpc

import (
	"context"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/probemesh/probemesh/internal/transport/connlimit"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// refusalsLoggedEvery keeps a caller who insists from filling the log.
const refusalsLoggedEvery = time.Minute

// doorkeeper lets the operator's connections out of the lobby, and closes any connection whose
// token is dropped.
type doorkeeper struct {
	credentials.TransportCredentials
	identity trust.Identity
}

func (d doorkeeper) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	secured, info, err := d.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		return nil, nil, err
	}
	state := info.(credentials.TLSInfo).State
	if waiting, ok := raw.(*connlimit.Conn); ok && d.identity.IsOperator(state) {
		waiting.Admit()
	}
	return watchedConn{secured, d.identity.WhenDropped(state, func() { raw.Close() })}, info, nil
}

type watchedConn struct {
	net.Conn
	stopWatching func() bool
}

func (c watchedConn) Close() error {
	c.stopWatching()
	return c.Conn.Close()
}

// operatorOnly judges a call by its headers: the key, then the protocol. An interceptor would run only
// once the request, of up to largestMessage, has been read and decoded.
func operatorOnly(identity trust.Identity, log *slog.Logger) tap.ServerInHandle {
	var quiet atomic.Bool
	return func(ctx context.Context, call *tap.Info) (context.Context, error) {
		if caller, ok := peer.FromContext(ctx); ok {
			if info, ok := caller.AuthInfo.(credentials.TLSInfo); ok && identity.IsOperator(info.State) {
				return ctx, checkCall(call)
			}
			if !quiet.Swap(true) {
				time.AfterFunc(refusalsLoggedEvery, func() { quiet.Store(false) })
				log.Warn("refused a call without the operator token", "from", caller.Addr)
			}
		}
		return ctx, status.Error(codes.PermissionDenied, "only the operator token may call this")
	}
}
