package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/run"
	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// server has a probemesh-server carry out the run.
type server struct {
	address  string
	identity trust.Identity
	// otherwise ends the advice for a server that is not there.
	otherwise string
	// warn, if it is set, hears of the server's own trouble with a run.
	warn func(string)
}

func (s server) Run(ctx context.Context, request *pb.Request, progress func(*pb.Progress)) (*pb.Report, error) {
	report := new(pb.Report)
	err := follow(ctx, s, request, pb.CoordinatorServiceClient.Run, &pb.RunRequest{Request: request}, func(event *pb.RunResponse) {
		switch {
		case event.GetProgress() != nil:
			progress(event.GetProgress())
		case event.GetReportPart() != nil:
			proto.Merge(report, event.GetReportPart())
		case event.GetWarning() != "" && s.warn != nil:
			s.warn(event.GetWarning())
		}
	})
	return report, err
}

func (s server) Plan(ctx context.Context, request *pb.Request) (*pb.Plan, error) {
	plan := new(pb.Plan)
	err := follow(ctx, s, request, pb.CoordinatorServiceClient.Plan, &pb.PlanRequest{Request: request},
		func(event *pb.PlanResponse) { proto.Merge(plan, event.GetPlanPart()) })
	return plan, err
}

// follow makes a streaming call to the coordinator, and hands on each event until it ends.
func follow[Order, Event any](ctx context.Context, s server, request *pb.Request,
	call func(pb.CoordinatorServiceClient, context.Context, *Order, ...grpc.CallOption) (grpc.ServerStreamingClient[Event], error),
	order *Order, handle func(*Event),
) error {
	return s.call(ctx, request.GetWait().AsDuration(), func(ctx context.Context, conn *rpc.Conn) error {
		stream, err := call(pb.NewCoordinatorServiceClient(conn), ctx, order)
		if err != nil {
			return err
		}
		return receive(stream, handle)
	})
}

func receive[Event any](stream grpc.ServerStreamingClient[Event], handle func(*Event)) error {
	for {
		event, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		handle(event)
	}
}

// call connects within wait, and ends the exchange if the server falls silent.
func (s server) call(ctx context.Context, wait time.Duration, exchange func(context.Context, *rpc.Conn) error) error {
	conn, err := s.connect(ctx, time.Now().Add(wait))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() { cancel(rpc.Watch(ctx, conn, rpc.LongestSilence)) }()
	switch err := exchange(ctx, conn); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("the server at %s: %w", s.address, context.Cause(ctx))
	default:
		return s.failure(conn, err)
	}
}

func (s server) failure(conn *rpc.Conn, err error) error {
	switch status.Code(err) {
	case codes.InvalidArgument:
		return run.RequestError{Err: conn.Cause(err)}
	case codes.NotFound:
		return run.RequestError{Err: fmt.Errorf("%w; `probemeshctl runs` lists what the server holds", conn.Cause(err))}
	default:
		return fmt.Errorf("the server at %s: %w", s.address, conn.Cause(err))
	}
}

// connect returns a connection that has answered in this protocol, trying again until the deadline.
func (s server) connect(ctx context.Context, deadline time.Time) (*rpc.Conn, error) {
	for {
		conn, err := rpc.Dial(s.address, s.identity.DialServer())
		if err != nil {
			return nil, err
		}
		attempt, cancel := context.WithTimeout(ctx, rpc.ContactTimeout)
		var header metadata.MD
		_, err = healthpb.NewHealthClient(conn).Check(attempt, new(healthpb.HealthCheckRequest), grpc.Header(&header))
		cancel()
		mismatch := rpc.ToServer.CheckAnswer(header)
		if err == nil && mismatch == nil {
			return conn, nil
		}
		conn.Close()
		if err == nil {
			return nil, fmt.Errorf("the server at %s: %w", s.address, mismatch)
		}
		switch err = conn.Cause(err); {
		case errors.Is(err, trust.ErrOtherMesh):
			return nil, run.RequestError{Err: fmt.Errorf("wrong token: the server at %s belongs to another mesh; use the operator.token that it was started with", s.address)}
		case errors.Is(err, trust.ErrIsAgent):
			return nil, run.RequestError{Err: fmt.Errorf("%s: %w; name it with --mesh", s.address, err)}
		case !time.Now().Before(deadline):
			return nil, fmt.Errorf("no server at %s (%w); start probemesh-server there and open its port%s", s.address, err, s.otherwise)
		}
		if err := rpc.Pause(ctx); err != nil {
			return nil, err
		}
	}
}
