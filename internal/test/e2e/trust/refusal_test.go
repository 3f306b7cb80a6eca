package trust

import (
	"crypto/tls"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// methods asks a program for its services, so that none which is added later can be missed.
func methods(t *testing.T, conn *grpc.ClientConn) (names []string) {
	t.Helper()
	stream := must(reflectionpb.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context()))
	_ = stream.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: new(reflectionpb.ServerReflectionRequest_ListServices)}) // Recv has the verdict.
	for _, service := range must(stream.Recv()).GetListServicesResponse().GetService() {
		all := must(protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service.GetName()))).(protoreflect.ServiceDescriptor).Methods()
		for i := range all.Len() {
			names = append(names, fmt.Sprintf("/%s/%s", service.GetName(), all.Get(i).Name()))
		}
	}
	if !strings.Contains(strings.Join(names, ""), "/probemesh.") {
		t.Fatalf("the program lists only %v", names)
	}
	return names
}

func call(t *testing.T, conn *grpc.ClientConn, method string) error {
	stream, err := conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return err
	}
	_, _ = stream.SendMsg(new(emptypb.Empty)), stream.CloseSend() // RecvMsg has the verdict.
	return stream.RecvMsg(new(emptypb.Empty))
}

// trusting returns a client that accepts any server, so that a refusal is the server's.
func trusting(config *tls.Config) credentials.TransportCredentials {
	config.VerifyConnection = nil
	return credentials.NewTLS(config)
}

func TestEveryCallNeedsTheOperatorToken(t *testing.T) {
	l := lab.NewPlain(t, 1)
	programs := map[int]*lab.Process{rpc.AgentPort: l.Node(1).StartAgent(), rpc.ServerPort: l.Node(1).StartServer()}
	ours, theirs := operator(l), trust.NewOperator()

	for port, program := range programs {
		served := methods(t, dial(t, l, port, trusting(ours.Identity().DialAgent())))
		for caller, c := range map[string]struct {
			secure credentials.TransportCredentials
			want   codes.Code
		}{
			"no TLS":                  {insecure.NewCredentials(), codes.Unavailable},
			"no token":                {trusting(&tls.Config{InsecureSkipVerify: true}), codes.Unavailable},
			"another mesh's operator": {trusting(theirs.Identity().DialAgent()), codes.Unavailable},
			"another mesh's agent":    {trusting(theirs.Agent().Identity().DialAgent()), codes.Unavailable},
			"a forged certificate":    {trusting(forged(ours, theirs)), codes.Unavailable},
			"the agent token":         {trusting(ours.Agent().Identity().DialAgent()), codes.PermissionDenied},
		} {
			conn := dial(t, l, port, c.secure)
			for _, method := range served {
				if err := call(t, conn, method); status.Code(err) != c.want {
					t.Errorf("%s on port %d with %s: got %v, want %v", method, port, caller, err, c.want)
				}
			}
		}
		if count := strings.Count(program.Log(), "refused a call"); count != 1 {
			t.Errorf("%s logged refusals %d times, want once", program, count)
		}
	}
}

// forged shows the operator's certificate, which is no secret, without the key to it.
func forged(victim, forger trust.Operator) *tls.Config {
	certificate := func(o trust.Operator) *tls.Certificate { return must(o.Identity().Serve().GetCertificate(nil)) }
	return &tls.Config{InsecureSkipVerify: true,
		Certificates: []tls.Certificate{{Certificate: certificate(victim).Certificate, PrivateKey: certificate(forger).PrivateKey}}}
}

func TestAClientWhoseClockIsYearsOff(t *testing.T) {
	l := lab.NewPlain(t, 1)
	l.Node(1).StartAgent()
	for _, years := range []int{-70, 70} {
		config := operator(l).Identity().DialAgent()
		config.Time = func() time.Time { return time.Now().AddDate(years, 0, 0) }
		if err := checkHealth(t, dial(t, l, rpc.AgentPort, credentials.NewTLS(config))); err != nil {
			t.Errorf("%+d years: %v", years, err)
		}
	}
}

func TestAgentSendsNothingOutsideItsLimits(t *testing.T) {
	l := lab.NewPlain(t, 2)
	l.Node(1).StartAgent("--allow-cidr", lab.DataNetwork, "--allow-port", "6443")
	sent := func(address string, port uint16) *lab.Rule {
		return l.Node(2).Firewall(lab.Input).Count(lab.To(address), lab.TCP(port))
	}
	allowed, wrongPort, wrongNetwork := sent(lab.Data(2), 6443), sent(lab.Data(2), 2379), sent(lab.Mgmt(2), 6443)

	// Of n1's four paths, three are outside its limits.
	l.StartMesh().Report("matrix", "--port", "6443,2379").WantPaths(lab.Paths{Passed: 5, Unchecked: 3}).Run.WantStatus(3)
	if allowed.Packets() == 0 || wrongPort.Packets() > 0 || wrongNetwork.Packets() > 0 {
		t.Errorf("n1 sent %d packets within its limits, %d to another port and %d to another network",
			allowed.Packets(), wrongPort.Packets(), wrongNetwork.Packets())
	}
}
