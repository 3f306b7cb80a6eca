package e2e

import (
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/lab"
)

func TestServicesAreHandedNoData(t *testing.T) {
	l := lab.NewPlain(t, 3)
	l.DualStack(1, 2, 3)
	services := map[string]*lab.Service{"tcp": l.Node(1).ServeTCP(8301), "udp": l.Node(1).ServeUDP(8301)}
	// A failed path is traced, which sends every kind of probe that there is.
	l.Node(2).Port("eth0").ToHost().Drop(lab.From(lab.Data(1)), lab.TCPReply(8301))

	l.StartMesh().Report("matrix", "--port", "8301/tcp,8301/udp").
		WantErrors(lab.Finding{Code: "network-block", Port: "8301/tcp"})

	for network, service := range services {
		// Once this has been read, so has whatever was queued before it.
		l.Operator.Send(network, lab.Mgmt(1), 8301, "last")
		l.Await("the service to read", func() bool { return strings.Contains(service.Received(), "last") })
		if got := service.Received(); got != "last" {
			t.Errorf("the %s service was handed %q", network, got)
		}
		if !slices.Contains(service.Clients(), lab.Data(3)) {
			t.Errorf("the %s service was not probed from n3: its clients were %v", network, service.Clients())
		}
	}
}

// It is not parallel, since a service that is starved of CPU overflows under any load.
func TestShortBacklogIsNotOverflowed(t *testing.T) {
	l := lab.New(t)
	l.Plain(1, 2, 3, 4, 5, 6, 7, 8)
	l.DualStack(1, 2, 3, 4, 5, 6, 7, 8)
	server := l.Node(1)
	service := server.ServeTCP(6443)

	ctl := l.StartMesh()
	overflows := func() int {
		return server.Counter("TcpExtListenOverflows") + server.Counter("TcpExtTCPReqQFullDrop") + server.Counter("TcpExtTCPReqQFullDoCookies")
	}

	// A flood would overflow it in every run; other packages' tests starve it only now and then.
	const runs = 4
	for range runs {
		before := overflows()
		ctl.Report("matrix", "--port", "6443").WantPass()
		l.Await("more clients than the backlog holds", func() bool { return len(service.Clients()) > lab.Backlog })
		if overflows() == before {
			return
		}
	}
	t.Errorf("the service's queue overflowed in each of %d runs, %d times in all", runs, overflows())
}

const standInPorts = "6443/tcp,8472/udp"

func holdsStandIns(node *lab.Host) bool {
	return node.Listening("tcp", 6443) && node.Listening("udp", 8472)
}

func holdsNothing(node *lab.Host) bool {
	return !node.Listening("tcp", 6443) && !node.Listening("udp", 8472) && node.RawSockets() == 0
}

// startSlowRun returns once n2 stands in, in a run that waits for an answer that never comes.
func startSlowRun(l *lab.Lab, ctl lab.Ctl) *lab.Process {
	l.Node(1).Port("eth0").ToHost().Drop(lab.TCP(6443))
	run := ctl.Start("matrix", "--port", standInPorts, "--probe-timeout", "30s")
	l.Await("n2 to stand in", func() bool { return holdsStandIns(l.Node(2)) })
	return run
}

func TestStandInsAreInvisible(t *testing.T) {
	l := lab.NewPlain(t, 2)
	ctl, n2 := l.StartMesh(), l.Node(2)
	accepted := n2.Firewall(lab.Output).Count(lab.To(lab.Mgmt(254)), lab.TCPReply(6443), lab.SYNACK)

	// A stand-in lasts only seconds, and an attempt that outlives it shows nothing.
	l.Await("an attempt while n2 stands in", func() bool {
		defer startSlowRun(l, ctl).Kill()
		if l.Operator.Connects(lab.Mgmt(2), 6443) || l.Node(1).Connects(lab.Data(2), 6443) || accepted.Packets() > 0 {
			t.Fatal("an ordinary client connected to a stand-in")
		}
		return holdsStandIns(n2)
	})
}

func TestStandInsEndWithTheRun(t *testing.T) {
	l := lab.NewPlain(t, 2)
	report := l.StartMesh().Report("matrix", "--port", standInPorts).WantPass()
	for _, node := range l.Nodes() {
		if !holdsNothing(node) {
			t.Errorf("%s still holds a port or a witness", node.Name)
		}
		if !stoodIn(report, node) {
			t.Errorf("%s never stood in", node.Name)
		}
	}
}

// Stand-ins would expire by themselves. The witness's sockets show that the lease has ended.
func TestStandInsEndWhenCtlIsKilled(t *testing.T) {
	l := lab.NewPlain(t, 2)
	run := startSlowRun(l, l.StartMesh())
	if l.Node(2).RawSockets() == 0 {
		t.Fatal("n2 has no witness")
	}

	run.Kill()
	for _, node := range l.Nodes() {
		l.Await(node.Name+" to let go", func() bool { return holdsNothing(node) })
	}
}

func TestJoinedNodeNeverBinds(t *testing.T) {
	l := lab.NewPlain(t, 2)
	candidate, joined := l.Node(1), l.Node(2)
	joined.StartAgent("--state", "joined")
	accepts := func(node *lab.Host) *lab.Rule { return node.Firewall(lab.Output).Count(lab.TCPReply(6443), lab.SYNACK) }
	byCandidate, byJoined := accepts(candidate), accepts(joined)

	report := l.StartMesh().Report("matrix", "--port", standInPorts).WantPass().WantPaths(lab.Paths{Passed: 8})

	if byCandidate.Packets() == 0 || !stoodIn(report, candidate) {
		t.Error("the candidate did not stand in")
	}
	if byJoined.Packets() > 0 || stoodIn(report, joined) || joined.Counter("UdpNoPorts") == 0 {
		t.Error("the joined node held a port")
	}
}

func stoodIn(report lab.Report, node *lab.Host) bool {
	return slices.ContainsFunc(report.Node(node.Name).GetPorts(), (*pb.PortState).GetStandIn)
}
