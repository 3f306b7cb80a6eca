package rpc

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
)

// Watch returns an error once the peer has answered nothing for silence, or nil when ctx ends.
//
// gRPC lets no client ping often enough for that, and the kernel of a frozen peer keeps its
// connection open. So Watch makes a call that a peer answers however busy its runs are.
func Watch(ctx context.Context, conn grpc.ClientConnInterface, silence time.Duration) error {
	// Beats are counted, and not the time, so that a pause of this process is not held against the peer.
	const beats = 4
	ticker := time.NewTicker(silence / beats)
	defer ticker.Stop()
	// A deadline would be another header in each call, and both ends keep a hundred of those for a connection.
	calls, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()

	answered, unanswered := make(chan struct{}, 1), 0
	for unanswered <= beats {
		select {
		case <-ctx.Done():
			return nil
		case <-answered:
			unanswered = 0
		case <-ticker.C:
			if unanswered++; unanswered == 1 {
				go func() {
					TimeAnswer(calls, conn)
					answered <- struct{}{}
				}()
			}
		}
	}
	return fmt.Errorf("it answered nothing for %s", silence)
}

// TimeAnswer returns how long the peer takes to answer a call that costs it nothing. An error is an
// answer too, or else it ends the caller's own calls.
func TimeAnswer(ctx context.Context, conn grpc.ClientConnInterface) time.Duration {
	asked := time.Now()
	_, _ = healthpb.NewHealthClient(conn).Check(ctx, new(healthpb.HealthCheckRequest))
	return time.Since(asked)
}
