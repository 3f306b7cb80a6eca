package lab

import (
	"context"
	"net"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

func (l *Lab) writeTokens() {
	l.t.Helper()
	_, _, err := trust.Init(l.Dir)
	l.check(err, "writing tokens")
}

// StartAgent starts an agent that has the host's name and joins the lab's Seed, and waits until it
// serves. flags come last, so they override those.
func (h *Host) StartAgent(flags ...string) *Process {
	h.lab.t.Helper()
	h.launchAgent(flags)
	h.agent.AwaitLog(agentStarted)
	return h.agent
}

const agentStarted = "msg=started"

func (h *Host) launchAgent(flags []string) {
	h.lab.t.Helper()
	h.agent = h.Start(h.lab.AgentPath(), slices.Concat([]string{"--token-file", trust.AgentFile, "--join", h.lab.Seed}, flags)...)
	h.agent.daemon = true
}

// Agent returns the agent that was started last on the host.
func (h *Host) Agent() *Process {
	h.lab.t.Helper()
	if h.agent == nil {
		h.lab.t.Fatalf("%s has had no agent", h.Name)
	}
	return h.agent
}

// StartAgents starts an agent with flags on each node that has had none, and waits until all serve.
func (l *Lab) StartAgents(flags ...string) {
	l.t.Helper()
	for _, node := range l.nodes {
		if node.agent == nil {
			node.launchAgent(flags)
		}
	}
	for _, node := range l.nodes {
		node.agent.AwaitLog(agentStarted)
	}
}

// DialAgent connects from the workstation to the agent at an address, with the operator's token.
func (l *Lab) DialAgent(address string) *rpc.Conn {
	l.t.Helper()
	token, err := trust.LoadOperator(filepath.Join(l.Dir, trust.OperatorFile))
	l.check(err, "reading the operator's token")
	conn, err := rpc.DialVia(func(ctx context.Context) (net.Conn, error) {
		return l.Operator.Dial(ctx, "tcp", net.JoinHostPort(address, strconv.Itoa(rpc.AgentPort)))
	}, token.Identity().DialAgent())
	l.check(err, "dialling %s", address)
	l.t.Cleanup(func() { conn.Close() })
	return conn
}

// StartMesh is StartAgents, and waits until the seed knows every node.
func (l *Lab) StartMesh(flags ...string) Ctl {
	l.t.Helper()
	l.StartAgents(flags...)
	ctl := l.Ctl()
	ctl.AwaitNodes(len(l.nodes))
	return ctl
}

// Ctl is probemeshctl with the flags that lead it to a mesh.
type Ctl struct {
	host  *Host
	flags []string
}

// Ctl returns probemeshctl on the operator's workstation, asking the Seed.
func (l *Lab) Ctl() Ctl { return l.Operator.Ctl("--mesh", l.Seed) }

// Ctl returns probemeshctl on the host, with the operator's token and flags such as --server.
func (h *Host) Ctl(flags ...string) Ctl {
	return Ctl{h, slices.Concat([]string{"--token-file", trust.OperatorFile}, flags)}
}

// Start starts a command. args come after the Ctl's own flags, so they override those.
func (c Ctl) Start(command string, args ...string) *Process {
	c.host.lab.t.Helper()
	return c.host.Start(c.host.lab.CtlPath(), slices.Concat([]string{command}, c.flags, args)...)
}

// Run runs a command to its end.
func (c Ctl) Run(command string, args ...string) Result {
	c.host.lab.t.Helper()
	return c.Start(command, args...).Wait()
}

// Report runs a command with -o json, and returns its report.
func (c Ctl) Report(command string, args ...string) Report {
	c.host.lab.t.Helper()
	return c.Run(command, slices.Concat(args, []string{"-o", "json"})...).Report()
}

// AwaitNodes waits until the mesh has at least count nodes, and all of its nodes answer.
func (c Ctl) AwaitNodes(count int) {
	c.host.lab.t.Helper()
	c.Run("nodes", "--expect-nodes", strconv.Itoa(count), "--wait", (patience * 3 / 4).String()).mustSucceed()
}
