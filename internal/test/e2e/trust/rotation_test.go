package trust

import (
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// hangUp sends SIGHUP, and waits for one more line with text in the program's log.
func hangUp(l *lab.Lab, p *lab.Process, text string) {
	before := strings.Count(p.Log(), text)
	p.Signal(unix.SIGHUP)
	l.Await(p.String()+" to log "+text, func() bool { return strings.Count(p.Log(), text) > before })
}

const reloaded = "read the tokens again"

func TestRollingRotation(t *testing.T) {
	const nodeCount = 2
	l := lab.NewPlain(t, nodeCount)
	ctl := l.StartMesh("--log-level", "debug")
	daemons := []*lab.Process{l.Node(1).Agent(), l.Node(1).StartServer(), l.Node(2).Agent()}
	served := l.Operator.Ctl("--server", l.Seed)
	oldAgent, oldOperator := l.WriteFile("old-agent", read(l, trust.AgentFile)), l.WriteFile("old-operator", read(l, trust.OperatorFile))
	watches := map[int]healthpb.Health_WatchClient{}
	for _, port := range []int{rpc.AgentPort, rpc.ServerPort} {
		conn := dial(t, l, port, trusting(operator(l).Identity().DialAgent()))
		watches[port] = must(healthpb.NewHealthClient(conn).Watch(t.Context(), new(healthpb.HealthCheckRequest)))
		must(watches[port].Recv())
	}

	var kept *grpc.ClientConn
	for i, step := range []string{"add", "use", "drop"} {
		sign := regexp.MustCompile(`shows "(.*)"`).FindStringSubmatch(l.Operator.Must(l.CtlPath(), "rotate", step))[1]
		for _, daemon := range daemons {
			if count := strings.Count(ctl.Run("nodes").Stdout, sign); count == nodeCount {
				t.Errorf("every node shows %q before the last has taken the step %s", sign, step)
			}
			hangUp(l, daemon, reloaded)
			served.Report("matrix", "--port", "6443").WantPass().WantPaths(lab.Paths{Passed: 4})
			if daemon == daemons[0] { // The two agents are a step apart. A newcomer gossips with both.
				visit(l, 10+i)
			}
		}
		if nodes := ctl.Run("nodes").WantStatus(0); strings.Count(nodes.Stdout, sign) != nodeCount {
			t.Errorf("want %q on every node:\n%s", sign, nodes)
		}
		if step == "use" {
			kept = dial(t, l, rpc.AgentPort, credentials.NewTLS(operator(l).Identity().DialAgent()))
			if err := checkHealth(t, kept); err != nil {
				t.Fatal(err)
			}
		}
	}
	for _, node := range l.Nodes()[:nodeCount] {
		if trouble := regexp.MustCompile(`(?i).*(decrypt|lost touch).*`).FindString(node.Agent().Log()); trouble != "" {
			t.Errorf("%s: gossip suffered: %s", node.Name, trouble)
		}
	}

	for port, watch := range watches {
		if update, err := watch.Recv(); err == nil {
			t.Errorf("the old token's connection to port %d still got %v", port, update)
		}
	}
	if state := kept.GetState(); state != connectivity.Ready {
		t.Errorf("the new token's connection is %v too", state)
	}
	ctl.Run("nodes", "--token-file", oldOperator).WantComplaint(2, "wrong token")
	served.Run("nodes", "--token-file", oldOperator).WantComplaint(2, "wrong token")
	l.Managed(20).StartAgent("--token-file", oldAgent).AwaitLog("same agent.token")
}

// visit has a new agent join through both of the others, and leave.
func visit(l *lab.Lab, k int) {
	host := l.Managed(k)
	agent := host.StartAgent("--join", lab.Mgmt(2))
	for _, node := range l.Nodes()[:2] {
		node.Agent().AwaitLog(`msg="member joined" name=` + host.Name)
	}
	agent.Stop()
}

func TestABadFileKeepsTheOldTokens(t *testing.T) {
	l := lab.NewPlain(t, 1)
	agent, server := l.Node(1).StartAgent(), l.Node(1).StartServer()
	ctl := l.Operator.Ctl("--server", l.Seed, "--token-file", l.WriteFile("mine", read(l, trust.OperatorFile)))
	stranger := trust.NewOperator()

	// The first line of each is sound, and must not be taken without the second.
	l.WriteFile(trust.AgentFile, stranger.Agent().Token()+"\n"+operator(l).Agent().Token()[:40])
	l.WriteFile(trust.OperatorFile, stranger.Token()+"\n"+operator(l).Token()[:40])
	hangUp(l, agent, "agent.token: line 2: the token is damaged")
	hangUp(l, server, "operator.token: line 2: the token is damaged")
	ctl.Run("nodes").WantStatus(0)
}
