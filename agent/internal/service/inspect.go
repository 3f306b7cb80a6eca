package service

import (
	"context"
	"os"
	"time"

	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/proxies"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
)

// FindOwners implements pb.AgentServiceServer.
func (*Agent) FindOwners(ctx context.Context, request *pb.FindOwnersRequest) (*pb.FindOwnersResponse, error) {
	ports, err := parsePorts(request.GetPorts())
	if err != nil {
		return nil, err
	}
	owners, err := host.Owners(ctx, each.Map(ports, port.Port.Carrier))
	if err != nil {
		return nil, internal(err)
	}
	return &pb.FindOwnersResponse{Owners: owners}, nil
}

// ReadClock implements pb.AgentServiceServer.
func (*Agent) ReadClock(context.Context, *pb.ReadClockRequest) (*pb.ReadClockResponse, error) {
	return &pb.ReadClockResponse{Sync: host.ClockSync(), UnixNanos: time.Now().UnixNano()}, nil
}

// ReadProxies implements pb.AgentServiceServer.
func (a *Agent) ReadProxies(context.Context, *pb.ReadProxiesRequest) (*pb.ReadProxiesResponse, error) {
	if a.HostEtc != "" { // The container's own settings would pass for the host's.
		return &pb.ReadProxiesResponse{Proxies: &pb.Proxies{Unread: []string{"an agent in a container does not see the host's"}}}, nil
	}
	return &pb.ReadProxiesResponse{Proxies: proxies.Read(os.DirFS("/"), os.Environ())}, nil
}
