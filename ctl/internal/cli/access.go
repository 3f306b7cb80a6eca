package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/command"
	"github.com/probemesh/probemesh/internal/coordinator"
	"github.com/probemesh/probemesh/internal/rpc"
	"github.com/probemesh/probemesh/internal/trust"
)

// runner is a coordinator, embedded or served.
type runner interface {
	Run(context.Context, *pb.Request, func(*pb.Progress)) (*pb.Report, error)
}

// access is how to reach the mesh.
type access struct {
	mesh              []string
	server, tokenFile string
}

func (a *access) addFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&a.mesh, "mesh", nil, "`address` of any agent; the coordinator then runs here")
	flags.StringVar(&a.server, "server", "", "`address` of a probemesh-server to coordinate instead")
	flags.StringVar(&a.tokenFile, "token-file", "", "`file` with the operator token, from probemeshctl init")
	command.Alternatives(flags, "mesh", "server")
}

func (a *access) runner() (runner, error) {
	if (len(a.mesh) > 0) == (a.server != "") {
		return nil, errors.New("give either --mesh with the address of any agent, or --server with that of a probemesh-server (or PROBEMESH_MESH, or PROBEMESH_SERVER)")
	}
	seeds, err := rpc.HostPorts("--mesh", a.mesh, rpc.AgentPort)
	if err != nil {
		return nil, err
	}
	operator, err := trust.LoadOperator(a.tokenFile)
	if err != nil {
		return nil, err
	}
	if a.server == "" {
		return &coordinator.Coordinator{Seeds: seeds, Identity: operator.Identity()}, nil
	}
	address, err := rpc.HostPort(a.server, rpc.ServerPort)
	if err != nil {
		return nil, fmt.Errorf("--server: %w", err)
	}
	return remote{address, operator.Identity()}, nil
}

// remote has a probemesh-server carry out the run.
type remote struct {
	address  string
	identity trust.Identity
}

func (r remote) Run(ctx context.Context, request *pb.Request, progress func(*pb.Progress)) (*pb.Report, error) {
	conn, err := r.connect(ctx, time.Now().Add(request.GetWait().AsDuration()))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	stream, err := pb.NewCoordinatorServiceClient(conn).Run(ctx, &pb.RunRequest{Request: request})
	report := new(pb.Report)
	for err == nil {
		var event *pb.RunResponse
		if event, err = stream.Recv(); event.GetProgress() != nil {
			progress(event.GetProgress())
		} else if event.GetReportPart() != nil {
			proto.Merge(report, event.GetReportPart())
		}
	}
	switch {
	case errors.Is(err, io.EOF):
		return report, nil
	case status.Code(err) == codes.InvalidArgument:
		return nil, coordinator.RequestError{Err: conn.Cause(err)}
	default:
		return nil, fmt.Errorf("the server at %s: %w", r.address, conn.Cause(err))
	}
}

// connect returns a connection that has answered, trying again until the deadline.
func (r remote) connect(ctx context.Context, deadline time.Time) (*rpc.Conn, error) {
	for {
		conn, err := rpc.Dial(r.address, r.identity.DialServer())
		if err != nil {
			return nil, err
		}
		attempt, cancel := context.WithTimeout(ctx, rpc.ContactTimeout)
		_, err = healthpb.NewHealthClient(conn).Check(attempt, new(healthpb.HealthCheckRequest))
		cancel()
		if err == nil {
			return conn, nil
		}
		conn.Close()
		switch err = conn.Cause(err); {
		case errors.Is(err, trust.ErrOtherMesh):
			return nil, coordinator.RequestError{Err: fmt.Errorf("wrong token: the server at %s belongs to another mesh; use the operator.token that it was started with", r.address)}
		case errors.Is(err, trust.ErrIsAgent):
			return nil, coordinator.RequestError{Err: fmt.Errorf("%s: %w; name it with --mesh", r.address, err)}
		case !time.Now().Before(deadline):
			return nil, fmt.Errorf("no server at %s (%w); start probemesh-server there and open its port, or use --mesh", r.address, err)
		}
		if err := rpc.Pause(ctx); err != nil {
			return nil, err
		}
	}
}
