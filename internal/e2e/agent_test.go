package e2e

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/lab"
	"github.com/probemesh/probemesh/internal/rpc"
)

func TestAgentWithoutRawSocketsStillSweeps(t *testing.T) {
	l := lab.NewPlain(t, 3)
	l.Node(2).Withhold(lab.NetRaw)
	ctl := l.StartMesh("--state", "candidate")

	report := ctl.Report("matrix", "--port", "6443/tcp,8472/udp").WantPass().WantPaths(lab.Paths{Passed: 24})
	if !slices.ContainsFunc(report.GetNotes(), func(note string) bool {
		return strings.Contains(note, "n2") && strings.Contains(note, "CAP_NET_RAW")
	}) {
		t.Errorf("want a note that n2 lacks CAP_NET_RAW:\n%s", report)
	}

	// Only a witness could tell whether a datagram reached a real service.
	l.Node(2).ServeUDP(8472)
	report = ctl.Report("matrix", "--port", "8472/udp").WantPaths(lab.Paths{Passed: 8, Unchecked: 4})
	report.Run.WantStatus(inconclusive)
}

func TestAgentAnswersHealthAndReflection(t *testing.T) {
	l := lab.NewPlain(t, 1)
	l.Node(1).StartAgent()

	wantServing(t, dialAgent(t, l, l.Seed), pb.AgentService_ServiceDesc.ServiceName)
}

func TestAgentTokenCannotOrderProbes(t *testing.T) {
	l := lab.NewPlain(t, 1)
	l.Node(1).StartAgent()
	conn := dial(t, l, l.Seed, rpc.AgentPort, credentials.NewTLS(operator(t, l).Agent().Identity().DialAgent()))

	session, err := pb.NewAgentServiceClient(conn).Session(t.Context())
	if err == nil {
		_ = session.CloseSend() // Recv has the verdict.
		_, err = session.Recv()
	}
	if status.Code(err) != codes.PermissionDenied {
		t.Errorf("a session under the agent token ended with %v, want a refusal", err)
	}
}

func wantServing(t *testing.T, conn *grpc.ClientConn, service string) {
	t.Helper()
	health, err := healthpb.NewHealthClient(conn).Check(t.Context(), new(healthpb.HealthCheckRequest))
	if health.GetStatus() != healthpb.HealthCheckResponse_SERVING {
		t.Errorf("health is %v, %v", health, err)
	}

	stream, err := reflectionpb.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	list := &reflectionpb.ServerReflectionRequest{MessageRequest: new(reflectionpb.ServerReflectionRequest_ListServices)}
	if err := stream.Send(list); err != nil {
		t.Fatal(err)
	}
	listed, err := stream.Recv()
	if !slices.ContainsFunc(listed.GetListServicesResponse().GetService(), func(s *reflectionpb.ServiceResponse) bool { return s.GetName() == service }) {
		t.Errorf("reflection lists %v, %v; want %s", listed, err, service)
	}
}
