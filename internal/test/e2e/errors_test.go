package e2e

import (
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/rpc"
)

// Each mistake gets one line, which names it and says what to do.

func TestTokenMistakes(t *testing.T) {
	l := lab.NewPlain(t, 1)
	ctl := l.StartMesh()
	l.Operator.Must(l.CtlPath(), "init", "other")

	l.Operator.Run(l.CtlPath(), "matrix", "--mesh", l.Seed, "--token-file", "").WantComplaint(badUsage, "token", "probemeshctl init")
	ctl.Run("matrix", "--token-file", "absent.token").WantComplaint(badUsage, "absent.token", "probemeshctl init")
	ctl.Run("matrix", "--token-file", "other/operator.token").WantComplaint(badUsage, "wrong token", "operator.token")
	ctl.Run("matrix", "--token-file", "agent.token").WantComplaint(badUsage, "agent token", "operator.token")

	l.Operator.Run(l.AgentPath()).WantComplaint(badUsage, "--token-file")
	l.Operator.Run(l.AgentPath(), "--token-file", "operator.token").WantComplaint(badUsage, "operator token", "agent.token")
	l.Operator.Run(l.ServerPath(), "--mesh", l.Seed, "--token-file", "agent.token").WantComplaint(badUsage, "agent token", "operator.token")
}

func TestAgentOfAnotherMeshStaysOut(t *testing.T) {
	l := lab.NewPlain(t, 2)
	l.Operator.Must(l.CtlPath(), "init", "other")
	l.Node(1).StartAgent()

	l.Node(2).StartAgent("--token-file", "other/agent.token").AwaitLog("same agent.token")
	l.Ctl().Report("nodes", "--expect-nodes", "n1,n2", "--wait", "0s").WantErrors(lab.Finding{Code: "node-missing", Node: "n2"})
}

func TestUnknownNode(t *testing.T) {
	l := lab.NewPlain(t, 2)

	l.StartMesh().Run("probe", "n1", "n9", "--wait", "0s").WantComplaint(badUsage, "n9", "probemeshctl nodes")
}

// No agent runs: a bad port must be found before the mesh is looked for.
func TestBadPort(t *testing.T) {
	l := lab.NewPlain(t, 0)
	for port, advice := range map[string]string{"70000": "65535", "6443/quic": "tcp", "2380-2379": "2379-2380"} {
		l.Ctl().Run("matrix", "--port", port).WantComplaint(badUsage, port, advice)
	}
}

func TestBusyPort(t *testing.T) {
	l := lab.NewPlain(t, 3)
	l.Node(1).ServeTCP(rpc.AgentPort)
	l.Node(2).ServeUDP(rpc.GossipPort)
	l.Node(3).ServeTCP(rpc.ServerPort)

	l.Node(1).Run(l.AgentPath(), "--token-file", "agent.token").WantComplaint(badUsage, "9047", "in use", "--control-port")
	l.Node(2).Run(l.AgentPath(), "--token-file", "agent.token").WantComplaint(badUsage, "9046", "in use", "--gossip-port")
	l.Node(3).Run(l.ServerPath(), "--token-file", "operator.token", "--mesh", l.Seed).WantComplaint(badUsage, "9048", "in use")
}

func TestNoMesh(t *testing.T) {
	l := lab.NewPlain(t, 1)

	l.Ctl().Run("matrix", "--wait", "0s").WantComplaint(inconclusive, "no mesh", l.Seed, "probemesh-agent")
	l.Operator.Ctl("--server", l.Seed).Run("matrix", "--wait", "0s").WantComplaint(inconclusive, l.Seed, "probemesh-server")
	l.Operator.Ctl().Run("matrix").WantComplaint(badUsage, "--mesh", "--server")
}
