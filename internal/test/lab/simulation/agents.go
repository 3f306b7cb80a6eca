package simulation

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"google.golang.org/grpc/peer"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// agents is every node's service. The address that a call came to says whose it is.
type agents struct {
	pb.UnimplementedAgentServiceServer
	Network
	members   []*pb.Member
	byControl map[string]int
	byName    map[string]int
	sessions  sync.Map // of *session, by sessionKey
}

// Serve starts the agents, each on a loopback address of its own, and returns the first one's. They
// stop when ctx ends. Each takes one file descriptor, and another for each connection.
func (n Network) Serve(ctx context.Context, identity trust.Identity, log *slog.Logger) (seed string, err error) {
	if err := n.check(); err != nil {
		return "", err
	}
	a := &agents{Network: n, byControl: map[string]int{}, byName: map[string]int{}}
	listeners := make([]net.Listener, n.Nodes)
	for node := range listeners {
		b := addrOf(node).As4()
		loopback := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, b[1], b[2], b[3]}), 0)
		if listeners[node], err = rpc.Listen(ctx, loopback.String(), "`ulimit -n`"); err != nil {
			for _, opened := range listeners[:node] {
				opened.Close()
			}
			return "", err
		}
		control := listeners[node].Addr().String()
		a.byControl[control], a.byName[Name(node)] = node, node
		a.members = append(a.members, &pb.Member{Name: Name(node), ControlAddresses: []string{control}})
	}
	server := rpc.NewServer(identity, log)
	pb.RegisterAgentServiceServer(server, a)
	context.AfterFunc(ctx, server.Stop)
	for _, listener := range listeners {
		go server.Serve(listener) //nolint:errcheck // The coordinator reports an agent that has stopped.
	}
	return listeners[0].Addr().String(), nil
}

func (a *agents) called(ctx context.Context) (node int) {
	caller, _ := peer.FromContext(ctx)
	return a.byControl[caller.LocalAddr.String()]
}

func (a *agents) ListMembers(ctx context.Context, _ *pb.ListMembersRequest) (*pb.ListMembersResponse, error) {
	self := a.members[a.called(ctx)]
	return &pb.ListMembersResponse{Members: each.Map(a.members, func(m *pb.Member) *pb.Member {
		return &pb.Member{Name: m.GetName(), ControlAddresses: m.GetControlAddresses(), Self: m == self}
	})}, nil
}

func (a *agents) DescribeHost(ctx context.Context, _ *pb.DescribeHostRequest) (*pb.DescribeHostResponse, error) {
	host := describe(a.called(ctx))
	host.ControlPort = rpc.AgentPort
	return &pb.DescribeHostResponse{Host: host}, nil
}

func (a *agents) LookUpRoutes(ctx context.Context, request *pb.LookUpRoutesRequest) (*pb.LookUpRoutesResponse, error) {
	from, response := a.called(ctx), new(pb.LookUpRoutesResponse)
	for _, destination := range request.GetDestinations() {
		to, err := a.nodeNamedBy(destination)
		if err != nil {
			return nil, err
		}
		response.Hops = append(response.Hops, route(from, to))
	}
	return response, nil
}

// InspectPorts finds none in use: the hosts run no services.
func (*agents) InspectPorts(context.Context, *pb.InspectPortsRequest) (*pb.InspectPortsResponse, error) {
	return new(pb.InspectPortsResponse), nil
}

func (*agents) ReadClock(context.Context, *pb.ReadClockRequest) (*pb.ReadClockResponse, error) {
	return &pb.ReadClockResponse{UnixNanos: time.Now().UnixNano(), Sync: pb.ClockSync_CLOCK_SYNC_SYNCHRONIZED}, nil
}

func (*agents) ReadProxies(context.Context, *pb.ReadProxiesRequest) (*pb.ReadProxiesResponse, error) {
	return new(pb.ReadProxiesResponse), nil
}

// ResolveNames answers as if every host's /etc/hosts listed the nodes.
func (a *agents) ResolveNames(_ context.Context, request *pb.ResolveNamesRequest) (*pb.ResolveNamesResponse, error) {
	return &pb.ResolveNamesResponse{Resolutions: each.Map(request.GetNames(), func(name string) *pb.Resolution {
		node, known := a.byName[name]
		if !known {
			return &pb.Resolution{Outcome: pb.NameOutcome_NAME_OUTCOME_UNKNOWN}
		}
		return &pb.Resolution{Outcome: pb.NameOutcome_NAME_OUTCOME_FOUND, Addresses: []string{addrOf(node).String()},
			Source: pb.NameSource_NAME_SOURCE_HOSTS_FILE, Origin: "/etc/hosts"}
	})}, nil
}
