package rpc

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Protocol must be equal in two programs that work together. Raise it with any change to the calls
// that a program without the change would misread or pass over.
const Protocol = 1

// ProtocolHeader carries the sender's Protocol in every call, and in every answer that is no stream.
const ProtocolHeader = "probemesh-protocol"

// Parties names the two ends of a connection for the operator.
type Parties struct{ caller, callee string }

// The two kinds of connection.
var (
	ToAgent  = Parties{"the coordinator (probemeshctl or probemesh-server)", "probemesh-agent"}
	ToServer = Parties{"probemeshctl", "probemesh-server"}
)

// CheckAnswer says which program to upgrade, unless an answer's header has this program's Protocol.
func (p Parties) CheckAnswer(header metadata.MD) error {
	return p.compare(Protocol, protocolIn(header))
}

func (p Parties) compare(caller, callee int) error {
	const advice = "%s must be upgraded to the release of %s"
	switch {
	case caller < callee:
		return fmt.Errorf(advice, p.caller, p.callee)
	case callee < caller:
		return fmt.Errorf(advice, p.callee, p.caller)
	default:
		return nil
	}
}

// protocolIn is zero for a program that gives none.
func protocolIn(header metadata.MD) int {
	number, _ := strconv.Atoi(strings.Join(header.Get(ProtocolHeader), ""))
	return number
}

// introductions work between any two protocols, so that a report can name a node's unchecked paths.
// They only read, and must never change their meaning.
var introductions = []string{
	pb.AgentService_ListMembers_FullMethodName, pb.AgentService_DescribeHost_FullMethodName, pb.AgentService_LookUpRoutes_FullMethodName,
}

// Mismatched is a connection to an agent of another protocol. It sends only introductions.
type Mismatched struct {
	Conn   *Conn
	Reason error
}

// Invoke implements grpc.ClientConnInterface.
func (m Mismatched) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	if !slices.Contains(introductions, method) {
		return refusal(m.Reason)
	}
	return m.Conn.Invoke(ctx, method, request, response, options...)
}

// NewStream implements grpc.ClientConnInterface.
func (m Mismatched) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, refusal(m.Reason)
}

func refusal(mismatch error) error { return status.Error(codes.FailedPrecondition, mismatch.Error()) }

// checkCall refuses a caller of another protocol. Health and reflection are gRPC's own, and have none.
func checkCall(call *tap.Info) error {
	if !strings.HasPrefix(call.FullMethodName, "/probemesh.") || slices.Contains(introductions, call.FullMethodName) {
		return nil
	}
	parties := ToServer
	if strings.Contains(call.FullMethodName, pb.AgentService_ServiceDesc.ServiceName) {
		parties = ToAgent
	}
	if err := parties.compare(protocolIn(call.Header), Protocol); err != nil {
		return refusal(err)
	}
	return nil
}

func answerWithProtocol(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	_ = grpc.SetHeader(ctx, metadata.Pairs(ProtocolHeader, strconv.Itoa(Protocol))) // It fails only if the caller has gone.
	return handle(ctx, request)
}

// WithProtocol has every call of a client give its Protocol.
func WithProtocol() grpc.DialOption { return grpc.WithPerRPCCredentials(callWithProtocol{}) }

// callWithProtocol implements credentials.PerRPCCredentials, which is how gRPC adds a header to every call.
type callWithProtocol struct{}

func (callWithProtocol) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{ProtocolHeader: strconv.Itoa(Protocol)}, nil
}

func (callWithProtocol) RequireTransportSecurity() bool { return false }
