package rpc

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/probemesh/probemesh/internal/transport/connlimit"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

const (
	handshakeTimeout = 20 * time.Second
	largestHeaders   = 16 << 10
	// streamWorkers is the goroutines that wait for calls. A new one would first have to grow its stack.
	streamWorkers = 2
	// stopGrace is how long a stopping server lets calls finish.
	stopGrace = 2 * time.Second
)

// NewServer returns a server that only the operator may call, with health and reflection.
// Interceptors among outer see each call first, and a panic as the error that it becomes.
func NewServer(identity trust.Identity, log *slog.Logger, outer ...grpc.ServerOption) *grpc.Server {
	logger := logging.LoggerFunc(func(ctx context.Context, level logging.Level, message string, fields ...any) {
		log.Log(ctx, slog.Level(level), message, fields...)
	})
	logged := []logging.Option{logging.WithLogOnEvents(logging.FinishCall), logging.WithLevels(levelOf)}
	recovered := recovery.WithRecoveryHandler(func(value any) error {
		log.Error("panic in a call", "panic", value, "stack", string(debug.Stack()))
		return status.Error(codes.Internal, "internal error; see the log on that host")
	})

	waits := []grpc.ServerOption{ // outer may change them.
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: keepaliveTime, Timeout: keepaliveTimeout}),
	}
	server := grpc.NewServer(append(slices.Concat(waits, outer),
		grpc.Creds(doorkeeper{credentials.NewTLS(identity.Serve()), identity}),
		grpc.InTapHandle(operatorOnly(identity, log)),
		grpc.MaxHeaderListSize(largestHeaders),
		grpc.MaxRecvMsgSize(largestMessage),
		grpc.WriteBufferSize(writeBuffer),
		grpc.StaticConnWindowSize(window), grpc.StaticStreamWindowSize(window),
		grpc.NumStreamWorkers(streamWorkers),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: keepaliveTime / 2, PermitWithoutStream: true}),
		grpc.ChainUnaryInterceptor(
			logging.UnaryServerInterceptor(logger, logged...),
			recovery.UnaryServerInterceptor(recovered),
			answerWithProtocol,
		),
		grpc.ChainStreamInterceptor(
			logging.StreamServerInterceptor(logger, logged...),
			recovery.StreamServerInterceptor(recovered),
		),
	)...)
	healthpb.RegisterHealthServer(server, health.NewServer())
	reflection.Register(server)
	return server
}

// levelOf keeps routine calls out of the log: a run makes several on every agent.
func levelOf(code codes.Code) logging.Level {
	if code == codes.OK || code == codes.Canceled {
		return logging.LevelDebug
	}
	return logging.DefaultServerCodeToLevel(code)
}

// ErrInUse is in the error of Listen if another program has the address.
var ErrInUse = errors.New("in use")

// Listen opens a TCP listener whose connections wait in a lobby until they prove to be the
// operator's. flag is the way to choose another address, for the error to name.
func Listen(ctx context.Context, address, flag string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is %w, perhaps by another copy of this program; stop that, or choose another port with %s", address, ErrInUse, flag)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; check %s", err, flag)
	}
	return connlimit.Listener(listener), nil
}

// Serve runs server until ctx ends, then gives its calls a moment to finish.
func Serve(ctx context.Context, server *grpc.Server, listener net.Listener) error {
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	defer time.AfterFunc(stopGrace, server.Stop).Stop()
	server.GracefulStop()
	return nil
}
