package hosts

import (
	"context"
	"errors"
	"io"
	"net"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// clockFace stands before a real agent, and passes on every call. Namespaces share one wall clock,
// so it is the agent's reading that gets shifted, on its way out.
type clockFace struct {
	agent        *grpc.ClientConn
	shift, delay atomic.Int64
	broken       atomic.Bool
}

func newClockFace(t *testing.T, l *lab.Lab, node *lab.Host) *clockFace {
	t.Helper()
	operator, err := trust.LoadOperator(filepath.Join(l.Dir, trust.OperatorFile))
	if err != nil {
		t.Fatal(err)
	}
	token, err := trust.LoadAgent(filepath.Join(l.Dir, trust.AgentFile))
	if err != nil {
		t.Fatal(err)
	}
	conn, err := grpc.NewClient("passthrough:///127.0.0.1:9047", grpc.WithTransportCredentials(credentials.NewTLS(operator.Identity().DialAgent())),
		rpc.WithProtocol(), grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return node.Dial(ctx, "tcp", address) }))
	if err != nil {
		t.Fatal(err)
	}
	face := &clockFace{agent: conn}
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(token.Identity().Serve())), grpc.UnknownServiceHandler(face.serve))
	listener := node.Listen("", 9147)
	go func() { _ = server.Serve(listener) }() // It ends with the test.
	t.Cleanup(func() { server.Stop(); conn.Close() })
	node.Nft("table ip face { chain pre { type nat hook prerouting priority -100; tcp dport 9047 redirect to :9147; }; }")
	return face
}

func (f *clockFace) serve(_ any, caller grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(caller)
	if method == pb.AgentService_ReadClock_FullMethodName {
		return f.readClock(caller)
	}
	if err := caller.SetHeader(metadata.Pairs(rpc.ProtocolHeader, strconv.Itoa(rpc.Protocol))); err != nil {
		return err
	}
	agent, err := f.agent.NewStream(caller.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return err
	}
	go func() {
		// An empty message keeps the fields that it does not know.
		for request := new(emptypb.Empty); caller.RecvMsg(request) == nil && agent.SendMsg(request) == nil; {
			request = new(emptypb.Empty)
		}
		_ = agent.CloseSend() // RecvMsg has any error.
	}()
	for {
		response := new(emptypb.Empty)
		if err := agent.RecvMsg(response); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := caller.SendMsg(response); err != nil {
			return err
		}
	}
}

func (f *clockFace) readClock(caller grpc.ServerStream) error {
	if f.broken.Load() {
		return status.Error(codes.Internal, "no clock")
	}
	reading, err := pb.NewAgentServiceClient(f.agent).ReadClock(caller.Context(), new(pb.ReadClockRequest))
	if err != nil {
		return err
	}
	reading.UnixNanos += f.shift.Load()
	time.Sleep(time.Duration(f.delay.Load())) // A slow way back.
	return caller.SendMsg(reading)
}

func TestClocks(t *testing.T) {
	l := plainLab(t, 1, 2, 3)
	ctl := l.StartMesh()
	face := newClockFace(t, l, l.Node(3))
	flags := []string{"--port", "6443", "--network", lab.DataNetwork}

	face.shift.Store(int64(-3 * time.Hour))
	report := ctl.Report("matrix", flags...).WantErrors(lab.Finding{Code: "clock-skew", Node: "n3", Text: "3 hours behind the others"})
	t.Log(l.Operator.Run(l.CtlPath(), "explain", l.WriteFile("report.json", report.Run.Stdout)).WantStatus(1).WantOutput("The kernel says").Stdout)
	ctl.Run("matrix", append(flags, "-o", "junit")...).WantOutput("<failure", "clock-skew")
	ctl.Report("probe", append(flags, "n1", "n3")...).WantErrors(lab.Finding{Code: "clock-skew", Text: "cannot be told which"})
	ctl.Report("check", check(l, "{clockSkew: 4h}")...).WantPass()

	// An answer that comes late looks like a clock that is behind.
	face.shift.Store(0)
	face.delay.Store(int64(200 * time.Millisecond))
	ctl.Run("check", check(l, "{clockSkew: 20ms}")...).WantStatus(inconclusive).WantOutput("known to agree only")

	face.broken.Store(true)
	ctl.Run("matrix", flags...).WantStatus(0).WantOutput("The clock was not checked on n3: no clock")
	ctl.Run("check", check(l, "{clockSkew: 2s}")...).WantStatus(inconclusive)
}
