package rpc

import (
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"
)

// ExecSilence replaces LongestSilence for an agent in a pod. Its bytes pass through an API server, a
// kubelet and a container runtime, any of which may stall on a cluster that is in trouble.
const ExecSilence = 45 * time.Second

// execPingTime is long, since the pings of every pod pass through the API server.
const execPingTime = 15 * time.Second

// OverExec makes a client wait that long.
func OverExec() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: ExecSilence}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: execPingTime, Timeout: ExecSilence}),
	}
}

// ServeOverExec makes a server wait that long.
func ServeOverExec() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ConnectionTimeout(ExecSilence),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: execPingTime, Timeout: ExecSilence}),
	}
}
