package e2e

import (
	"slices"
	"testing"

	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/rpc"
)

const serverNumber = 250

// startServer starts a server on a host of its own, and returns probemeshctl for it.
func startServer(l *lab.Lab) (*lab.Process, lab.Ctl) {
	host := l.NewHost("server")
	host.Plug("mgmt0", l.Mgmt, lab.Mgmt(serverNumber)+"/24")
	return host.StartServer(), l.Operator.Ctl("--server", lab.Mgmt(serverNumber))
}

func TestServerGivesTheSameResult(t *testing.T) {
	l := lab.NewPlain(t, 3)
	l.Node(3).Firewall(lab.Input).Drop(lab.TCP(6443))
	l.Node(2).Port("eth0").ToHost().Drop(lab.From(lab.Data(1)), lab.UDP(8472))
	matrix := func(ctl lab.Ctl) lab.Report {
		return ctl.Report("matrix", "--port", "6443/tcp,8472/udp").WantErrors(
			lab.Finding{Code: "firewall-block", Node: "n3", Direction: lab.Ingress, Port: "6443/tcp"},
			lab.Finding{Code: "network-block", Node: "n1", Peer: "n2", Port: "8472/udp"})
	}
	direct := matrix(l.StartMesh())

	_, ctl := startServer(l)
	l.Operator.Firewall(lab.Output).Reject(lab.TCP(rpc.AgentPort)) // The server must do the work.
	served := matrix(ctl)

	if !proto.Equal(direct.GetSummary(), served.GetSummary()) ||
		!slices.EqualFunc(direct.GetVerdicts(), served.GetVerdicts(), func(a, b *pb.PathVerdict) bool { return proto.Equal(a, b) }) {
		t.Errorf("the verdicts differ:\n%s\n%s", direct, served)
	}
}

func TestServerPassesErrorsOn(t *testing.T) {
	l := lab.NewPlain(t, 2)
	_, ctl := startServer(l)
	ctl.Run("matrix", "--wait", "0s").WantComplaint(inconclusive, "no mesh", l.Seed)

	l.StartMesh()
	ctl.Run("probe", "n1", "n9", "--wait", "0s").WantComplaint(badUsage, "n9")
}

func TestServerAnswersHealthAndStopsCleanly(t *testing.T) {
	l := lab.NewPlain(t, 0)
	server, _ := startServer(l)

	conn := dial(t, l, lab.Mgmt(serverNumber), rpc.ServerPort, credentials.NewTLS(operator(t, l).Identity().DialServer()))
	wantServing(t, conn, pb.CoordinatorService_ServiceDesc.ServiceName)
	conn.Close()
	server.Stop().WantStatus(0)
}
