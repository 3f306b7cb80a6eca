package e2e

import (
	"context"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

func TestMain(m *testing.M) { lab.Main(m) }

// The exit statuses, written out because scripts depend on the numbers.
const (
	pass         = 0
	fail         = 1
	badUsage     = 2
	inconclusive = 3
)

func operator(t *testing.T, l *lab.Lab) trust.Operator {
	t.Helper()
	token, err := trust.LoadOperator(filepath.Join(l.Dir, trust.OperatorFile))
	if err != nil {
		t.Fatal(err)
	}
	return token
}

// dial connects to a control port from the operator's workstation.
func dial(t *testing.T, l *lab.Lab, address string, port int, secure credentials.TransportCredentials) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+net.JoinHostPort(address, strconv.Itoa(port)),
		grpc.WithTransportCredentials(secure), rpc.WithProtocol(),
		grpc.WithContextDialer(func(ctx context.Context, target string) (net.Conn, error) { return l.Operator.Dial(ctx, "tcp", target) }))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func dialAgent(t *testing.T, l *lab.Lab, address string) *grpc.ClientConn {
	t.Helper()
	return dial(t, l, address, rpc.AgentPort, credentials.NewTLS(operator(t, l).Identity().DialAgent()))
}

// gossip is one agent's own view of the mesh, which probemeshctl improves on by dialling members.
type gossip struct {
	t     *testing.T
	agent pb.AgentServiceClient
}

func gossipAt(t *testing.T, l *lab.Lab, address string) gossip {
	t.Helper()
	return gossip{t, pb.NewAgentServiceClient(dialAgent(t, l, address))}
}

// members returns those that have a name: two, if it is contested.
func (g gossip) members(name string) []*pb.Member {
	g.t.Helper()
	response, err := g.agent.ListMembers(g.t.Context(), new(pb.ListMembersRequest))
	if err != nil {
		g.t.Fatalf("listing members: %v", err)
	}
	return slices.DeleteFunc(response.GetMembers(), func(m *pb.Member) bool { return m.GetName() != name })
}

func (g gossip) alive(name string) bool {
	g.t.Helper()
	return slices.ContainsFunc(g.members(name), func(m *pb.Member) bool { return !m.GetFailed() })
}
