package compat

import (
	"context"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

const healthCheck = "/grpc.health.v1.Health/Check"

// releases has the headers of other programs than ours. The first release gave no protocol.
var releases = map[string]metadata.MD{
	"older": {},
	"newer": metadata.Pairs(rpc.ProtocolHeader, strconv.Itoa(rpc.Protocol+1)),
}

func operator(t *testing.T, l *lab.Lab) trust.Identity {
	t.Helper()
	token, err := trust.LoadOperator(filepath.Join(l.Dir, trust.OperatorFile))
	if err != nil {
		t.Fatal(err)
	}
	return token.Identity()
}

// dialBare connects to a port of the host itself, and gives no protocol.
func dialBare(t *testing.T, host *lab.Host, port int, secure credentials.TransportCredentials) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///127.0.0.1:"+strconv.Itoa(port), grpc.WithTransportCredentials(secure),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return host.Dial(ctx, "tcp", address) }))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// disguise passes other hosts' calls on to a program, and answers with the header of another
// release. The function that it returns lists the methods that were called, but for some.
func disguise(t *testing.T, host *lab.Host, port int, as trust.Identity, program *grpc.ClientConn, header metadata.MD) func(but ...string) []string {
	t.Helper()
	var mu sync.Mutex
	var called []string
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(as.Serve())), grpc.UnknownServiceHandler(func(_ any, caller grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(caller)
		mu.Lock()
		called = append(called, method)
		mu.Unlock()
		request, answer := new(emptypb.Empty), new(emptypb.Empty) // They keep the fields that they do not know.
		if err := caller.RecvMsg(request); err != nil {
			return err
		}
		if err := program.Invoke(caller.Context(), method, request, answer); err != nil {
			return err
		}
		if err := caller.SetHeader(header); err != nil {
			return err
		}
		return caller.SendMsg(answer)
	}))
	listener := host.Listen("", 9147)
	go func() { _ = server.Serve(listener) }() // It ends with the test.
	t.Cleanup(server.Stop)
	host.Nft("table ip disguise { chain pre { type nat hook prerouting priority -100; tcp dport " + strconv.Itoa(port) + " redirect to :9147; }; }")
	return func(but ...string) []string {
		mu.Lock()
		defer mu.Unlock()
		return without(slices.Clone(called), but)
	}
}

func TestAnAgentOfAnotherProtocolGetsNoOrder(t *testing.T) {
	t.Parallel()
	for release, advice := range map[string]string{"older": "probemesh-agent must be upgraded", "newer": "the coordinator (probemeshctl or probemesh-server) must be upgraded"} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			l.Routed(1, 2, 3)
			l.Node(1).ServeTCP(8080)
			ctl := l.StartMesh()
			spec := l.WriteFile("spec.yaml", "version: 1\nrules: [{from: all, to: all, ports: [6443]}]\nendpoints: [{url: 'tcp://"+lab.Mgmt(1)+":8080'}]\n")
			ctl.Report("check", "-f", spec).WantPass().WantPaths(lab.Paths{Passed: 15})

			token, err := trust.LoadAgent(filepath.Join(l.Dir, trust.AgentFile))
			if err != nil {
				t.Fatal(err)
			}
			agent := dialBare(t, l.Node(3), rpc.AgentPort, credentials.NewTLS(operator(t, l).DialAgent()))
			called := disguise(t, l.Node(3), rpc.AgentPort, token.Identity(), agent, releases[release])

			report := ctl.Report("check", "-f", spec).WantPaths(lab.Paths{Passed: 6, Unchecked: 9})
			report.Run.WantStatus(command.StatusInconclusive).WantOutput("n3 dropped out of the run: " + advice)
			if len(report.GetFindings()) > 0 {
				t.Errorf("the network is sound:\n%s", report)
			}
			ctl.Run("nodes").WantStatus(command.StatusInconclusive).WantOutput("dropped out of the run")
			if orders := called(healthCheck, pb.AgentService_DescribeHost_FullMethodName, pb.AgentService_ListMembers_FullMethodName, pb.AgentService_LookUpRoutes_FullMethodName); len(orders) > 0 {
				t.Errorf("the agent was sent %v", orders)
			}
		})
	}
}

func TestAServerOfAnotherProtocolGetsNoOrder(t *testing.T) {
	t.Parallel()
	for release, advice := range map[string]string{"older": "probemesh-server must be upgraded", "newer": "probemeshctl must be upgraded"} {
		t.Run(release, func(t *testing.T) {
			l := lab.NewPlain(t, 1)
			l.Node(1).StartServer()
			ctl := l.Operator.Ctl("--server", lab.Mgmt(1))
			ctl.Run("runs").WantStatus(0)

			server := dialBare(t, l.Node(1), rpc.ServerPort, credentials.NewTLS(operator(t, l).DialServer()))
			called := disguise(t, l.Node(1), rpc.ServerPort, operator(t, l), server, releases[release])
			for _, line := range [][]string{{"matrix"}, {"plan", "--profile", "etcd"}, {"runs"}, {"forget", "n2"}} {
				ctl.Run(line[0], line[1:]...).WantComplaint(command.StatusInconclusive, advice)
			}
			if orders := called(healthCheck); len(orders) > 0 {
				t.Errorf("the server was sent %v", orders)
			}
		})
	}
}

func TestACallerOfAnotherProtocolIsRefused(t *testing.T) {
	l := lab.NewPlain(t, 1)
	l.Node(1).StartAgent()
	l.Node(1).StartServer()
	agent := dialBare(t, l.Node(1), rpc.AgentPort, credentials.NewTLS(operator(t, l).DialAgent()))
	server := dialBare(t, l.Node(1), rpc.ServerPort, credentials.NewTLS(operator(t, l).DialServer()))
	for _, c := range []struct {
		to                    *grpc.ClientConn
		method, release, want string
	}{
		{agent, pb.AgentService_Session_FullMethodName, "older", "the coordinator (probemeshctl or probemesh-server) must be upgraded to the release of probemesh-agent"},
		{agent, pb.AgentService_CheckEndpoints_FullMethodName, "newer", "probemesh-agent must be upgraded to the release of the coordinator (probemeshctl or probemesh-server)"},
		{agent, pb.AgentService_DescribeHost_FullMethodName, "older", ""},
		{server, pb.CoordinatorService_Run_FullMethodName, "older", "probemeshctl must be upgraded to the release of probemesh-server"},
		{server, pb.HistoryService_ListRuns_FullMethodName, "newer", "probemesh-server must be upgraded to the release of probemeshctl"},
		{server, healthCheck, "older", ""},
	} {
		err := c.to.Invoke(metadata.NewOutgoingContext(t.Context(), releases[c.release]), c.method, new(emptypb.Empty), new(emptypb.Empty))
		if got := status.Convert(err).Message(); got != c.want {
			t.Errorf("%s from a caller that is %s: got %q, want %q", c.method, c.release, got, c.want)
		}
	}
}
