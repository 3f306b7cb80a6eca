// Package service is the agent's gRPC service: it checks each order, and has the other packages
// carry it out.
package service

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/probemesh/probemesh/agent/internal/drops"
	"github.com/probemesh/probemesh/agent/internal/firewall"
	"github.com/probemesh/probemesh/agent/internal/guard"
	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/linkpartner"
	"github.com/probemesh/probemesh/agent/internal/standin"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/version"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// Agent implements pb.AgentServiceServer.
type Agent struct {
	pb.UnimplementedAgentServiceServer

	Name     string
	Instance string
	Port     uint16
	Roles    []string
	State    pb.NodeState // unspecified to go by whether a kubelet runs
	Policy   guard.Policy
	MaxRate  uint32 // in probes a second, for all runs together; zero for no cap
	HostEtc  string // in a container, where the host's name files are; otherwise empty
	Members  func() []*pb.Member
	Forget   func(names []string) error
	Tokens   func() []string // their fingerprints; nil for a token that cannot be rotated
	Switches *linkpartner.Listener
	Drops    *drops.Tracepoint // nil if it was not loaded
	Log      *slog.Logger

	rules     firewall.Cache
	divide    sync.Once
	resources *resources
	relays    atomic.Int32
	measuring sync.Mutex // held by the transfer under way
	tidying   sync.WaitGroup
	lost      sync.Map // the *probe.Lost of each trace order under way, by its wire.Mark
}

// Wait returns when the runs that have ended need nothing more of the agent, which is within a second.
func (a *Agent) Wait() { a.tidying.Wait() }

// ListMembers implements pb.AgentServiceServer.
func (a *Agent) ListMembers(context.Context, *pb.ListMembersRequest) (*pb.ListMembersResponse, error) {
	return &pb.ListMembersResponse{Members: a.Members()}, nil
}

// DescribeHost implements pb.AgentServiceServer.
func (a *Agent) DescribeHost(_ context.Context, request *pb.DescribeHostRequest) (*pb.DescribeHostResponse, error) {
	a.rules.BeginRun() // Each run begins with a description.
	described, err := host.Describe()
	if err != nil {
		return nil, internal(err)
	}
	described.Name, described.Instance, described.Version = a.Name, a.Instance, version.String()
	described.Roles, described.ControlPort = a.Roles, uint32(a.Port)
	if !request.GetWithoutState() {
		described.State, described.StateDeclared = a.state(), a.State != pb.NodeState_NODE_STATE_UNSPECIFIED
		described.Steers = standin.CanSteer()
		described.Hostname, described.MachineId = host.Hostname(), host.MachineID(a.HostEtc)
	}
	if a.Tokens != nil {
		described.TokenFingerprints = a.Tokens()
	}
	a.Switches.Annotate(described.GetLinks())
	return &pb.DescribeHostResponse{Host: described}, nil
}

func (a *Agent) state() pb.NodeState {
	switch {
	case a.State != pb.NodeState_NODE_STATE_UNSPECIFIED:
		return a.State
	case host.RunsKubelet():
		return pb.NodeState_NODE_STATE_JOINED
	default:
		return pb.NodeState_NODE_STATE_CANDIDATE
	}
}

// LookUpRoutes implements pb.AgentServiceServer.
func (a *Agent) LookUpRoutes(_ context.Context, request *pb.LookUpRoutesRequest) (*pb.LookUpRoutesResponse, error) {
	source, err := parseAddr(request.GetSource())
	if err != nil {
		return nil, err
	}
	destinations, err := parseAddrs(request.GetDestinations())
	if err != nil {
		return nil, err
	}
	_, router, err := openRouter()
	if err != nil {
		return nil, internal(err)
	}
	defer router.Close()
	if request.GetNeighbors() {
		if err := router.ReadNeighbors(); err != nil {
			return nil, internal(err)
		}
	}

	response := &pb.LookUpRoutesResponse{Hops: make([]*pb.Hop, len(destinations))}
	for i, destination := range destinations {
		if err := sameFamily(source, destination); err != nil {
			return nil, err
		}
		if response.Hops[i], err = router.Hop(source, destination); err != nil {
			return nil, internal(err)
		}
	}
	return response, nil
}

// openRouter returns the host's links as they are now, and a router for them, which the caller closes.
func openRouter() (*topology.Host, *host.Router, error) {
	links, err := host.Links()
	if err != nil {
		return nil, nil, err
	}
	router, err := host.NewRouter(links)
	return topology.NewHost(&pb.Host{Links: links}), router, err
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func parseAddr(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(text)
	if err != nil || addr.Is4In6() || addr.Zone() != "" {
		return netip.Addr{}, invalid("%q is not a plain IP address", text)
	}
	return addr, nil
}

func parseAddrs(texts []string) ([]netip.Addr, error) {
	addrs := make([]netip.Addr, len(texts))
	for i, text := range texts {
		var err error
		if addrs[i], err = parseAddr(text); err != nil {
			return nil, err
		}
	}
	return addrs, nil
}

func sameFamily(source, destination netip.Addr) error {
	if source.BitLen() != destination.BitLen() || destination.Is4In6() {
		return invalid("%s and %s are not of one address family", source, destination)
	}
	return nil
}
