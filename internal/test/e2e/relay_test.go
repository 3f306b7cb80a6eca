package e2e

import (
	"fmt"
	"net"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/rpc"
)

// behindBastion lets a host reach no control port but n1's.
func behindBastion(host *lab.Host) {
	output := host.Firewall(lab.Output)
	output.Accept(lab.To(lab.Mgmt(1)))
	output.Drop(lab.TCP(rpc.AgentPort))
}

func wantRelays(t *testing.T, report lab.Report, name string, relays ...string) {
	t.Helper()
	if contacts := report.Node(name).GetContacts(); len(contacts) != 1 || !slices.Equal(contacts[0].GetRelays(), relays) {
		t.Errorf("want %s reached through %q, got %v", name, relays, contacts)
	}
}

func TestRelayThroughABastion(t *testing.T) {
	l := lab.NewPlain(t, 3)
	l.Node(3).Firewall(lab.Input).Drop(lab.TCP(6443))
	ctl := l.StartMesh()
	behindBastion(l.Operator)
	server := l.NewHost("server")
	server.Plug("mgmt0", l.Mgmt, lab.Mgmt(serverNumber)+"/24")
	behindBastion(server)
	server.StartServer()
	l.Node(3).Firewall(lab.Input).Drop(lab.From(lab.Mgmt(2)), lab.TCP(rpc.AgentPort)) // On a slow machine n2 could win the race.

	for _, ctl := range []lab.Ctl{ctl, l.Node(1).Ctl("--server", lab.Mgmt(serverNumber))} {
		report := ctl.Report("matrix", "--port", "6443").
			WantErrors(lab.Finding{Code: "firewall-block", Node: "n3", Direction: lab.Ingress}).WantPaths(lab.Paths{Passed: 8, Failed: 4})
		wantRelays(t, report, "n1")
		wantNote(t, report, "n2", "through n1")
		wantNote(t, report, "n3", "through n1")
	}
	l.Node(1).Agent().AwaitLog("msg=relaying member=n3")

	// The bastion relays even when it takes no part.
	wantNote(t, ctl.Report("probe", "n2", "n3", "--port", "2379").WantPass(), "through n1")
}

func TestRelayOverTwoHops(t *testing.T) {
	l := lab.NewPlain(t, 3)
	ctl := l.StartMesh()
	l.Operator.Ctl("--mesh", lab.Mgmt(2)).AwaitNodes(3) // It relays only to members that it has heard of.
	behindBastion(l.Operator)
	input := l.Node(3).Firewall(lab.Input)
	door := input.Accept(lab.From(lab.Mgmt(2)))
	input.Reject(lab.TCP(rpc.AgentPort))

	report := ctl.Report("matrix", "--port", "6443").WantPass().WantPaths(lab.Paths{Passed: 12})
	wantRelays(t, report, "n3", "n1", "n2")

	door.Remove()
	report = ctl.Report("nodes", "--wait", "0s")
	for _, way := range []string{lab.Mgmt(3) + ":9047: no answer", lab.Data(3) + ":9047 through n1", "n1 then n2: connection refused"} {
		report.WantErrors(lab.Finding{Code: "node-unreachable", Node: "n3", Text: way})
	}
}

func TestRelayDyingPassesNothing(t *testing.T) {
	l := lab.NewPlain(t, 3)
	ctl := l.StartMesh()
	behindBastion(l.Operator)
	lost := l.Node(3).Port("eth0").ToHost().Drop(lab.From(lab.Data(2)), lab.TCP(6443)) // This keeps the sweep waiting.

	running := ctl.Start("matrix", "--port", "6443", "--probe-timeout", "5s", "-o", "json")
	l.Await("the sweep to begin", func() bool { return lost.Packets() > 0 })
	l.Node(1).Agent().Kill()

	report := running.Wait().WantStatus(inconclusive).Report().WantPaths(lab.Paths{Unchecked: 12})
	wantNote(t, report, "n3", "dropped out")
	l.Await("the relayed nodes to let go", func() bool { return !l.Node(2).Listening("tcp", 6443) && !l.Node(3).Listening("tcp", 6443) })
}

// orderRelay returns the agent's verdict on an order to relay.
func orderRelay(t *testing.T, conn *grpc.ClientConn, host, port string) codes.Code {
	t.Helper()
	stream, err := pb.NewAgentServiceClient(conn).Relay(t.Context())
	if err == nil {
		_ = stream.Send(&pb.RelayRequest{Part: &pb.RelayRequest_Address{Address: net.JoinHostPort(host, port)}}) // Recv has the verdict.
		_, err = stream.Recv()
	}
	return status.Code(err)
}

func TestRelayServesOnlyTheOperatorAndOnlyControlPorts(t *testing.T) {
	l := lab.NewPlain(t, 2)
	l.Node(1).StartAgent("--allow-cidr", lab.DataNetwork)
	l.StartMesh()
	stranger := l.NewHost("stranger")
	stranger.Plug("eth0", l.Data, lab.Data(77)+"/24")
	services := []*lab.Service{stranger.ServeTCP(rpc.AgentPort), l.Node(2).ServeTCP(22)}
	asOperator := dialAgent(t, l, l.Seed)
	asAgent := dial(t, l, l.Seed, rpc.AgentPort, credentials.NewTLS(operator(t, l).Agent().Identity().DialAgent()))

	if code := orderRelay(t, asOperator, lab.Data(2), "9047"); code != codes.OK {
		t.Errorf("a relay to a member ended with %v", code)
	}
	for what, code := range map[string]codes.Code{
		"under the agent token": orderRelay(t, asAgent, lab.Data(2), "9047"),
		"to no member":          orderRelay(t, asOperator, lab.Data(77), "9047"),
		"to another port":       orderRelay(t, asOperator, lab.Data(2), "22"),
		"outside --allow-cidr":  orderRelay(t, asOperator, lab.Mgmt(2), "9047"),
	} {
		if code != codes.PermissionDenied {
			t.Errorf("a relay %s ended with %v, want a refusal", what, code)
		}
	}
	for _, service := range services {
		if clients := service.Clients(); len(clients) > 0 {
			t.Errorf("a refused relay connected from %v", clients)
		}
	}
}

func TestAgentsBeyondGossipAreDialled(t *testing.T) {
	l := lab.NewPlain(t, 1)
	ctl := l.StartMesh()
	l.Plain(2, 3)
	l.Node(1).Firewall(lab.Input).Reject(lab.TCP(rpc.GossipPort))
	l.Node(2).StartAgent()
	l.Node(3).StartAgent("--join", lab.Mgmt(2))
	island := gossipAt(t, l, lab.Mgmt(2))
	l.Await("n3 to join n2", func() bool { return island.alive("n3") })

	// The inventory has no address for n3, which only n2 knows.
	hosts := l.WriteFile("hosts.ini", fmt.Sprintf("[all]\nn1\nn2 ansible_host=%s\nn3\n", lab.Mgmt(2)))
	report := ctl.Report("check", "-i", hosts, "--port", "6443", "--expect-nodes", "3", "--wait", "1m").WantPass().WantPaths(lab.Paths{Passed: 12})
	wantNote(t, report, "Gossip from n1 does not reach n2 and n3")

	report = ctl.Report("matrix", "--mesh", lab.Mgmt(2), "--port", "6443", "--expect-nodes", "3").WantPass().WantPaths(lab.Paths{Passed: 12})
	wantNote(t, report, "does not reach n1")
}

func TestDialledAgentMustMatchItsRecord(t *testing.T) {
	l := lab.NewPlain(t, 1)
	ctl := l.StartMesh()
	l.Plain(2)
	l.Node(1).Firewall(lab.Input).Reject(lab.TCP(rpc.GossipPort))
	l.Node(2).StartAgent()
	// The address of the record leads to n2, which does not have it.
	l.Operator.Nft(fmt.Sprintf("table ip detour { chain out { type nat hook output priority -100; ip daddr %s dnat to %s; }; }", lab.Mgmt(9), lab.Mgmt(2)))
	hosts := l.WriteFile("hosts.ini", fmt.Sprintf("[all]\nn1\nn9 ansible_host=%s\n", lab.Mgmt(9)))

	report := ctl.Report("check", "-i", hosts, "--port", "6443", "--wait", "0s").
		WantErrors(lab.Finding{Code: "node-missing", Node: "n9", Text: "the agent there is n2"})
	if len(report.GetNodes()) != 2 {
		t.Errorf("n2 took part:\n%s", report)
	}
}
