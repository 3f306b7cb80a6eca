package e2e

import (
	"net"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestExpectedNodeIsMissing(t *testing.T) {
	l := lab.NewPlain(t, 3)

	report := l.StartMesh().Report("matrix", "--port", "6443", "--expect-nodes", "n1,n2,n3,n9", "--wait", "200ms").
		WantErrors(lab.Finding{Code: "node-missing", Node: "n9"})
	if report.GetSummary().GetNodes() != 4 || report.Paths().Passed != 12 {
		t.Errorf("want n9 counted and the others checked:\n%s", report)
	}
}

func TestDuplicateName(t *testing.T) {
	l := lab.NewPlain(t, 2)
	ctl := l.StartMesh()
	twin := l.NewHost("n2")
	twin.Plug("mgmt0", l.Mgmt, lab.Mgmt(77)+"/24")
	twin.StartAgent().AwaitLog("same name")
	seed := gossipAt(t, l, l.Seed)
	l.Await("the seed to hear of both", func() bool { return len(seed.members("n2")) == 2 })

	report := ctl.Report("nodes")
	for _, address := range []string{lab.Mgmt(2), lab.Mgmt(77)} {
		report.WantErrors(lab.Finding{Code: "name-conflict", Node: "n2", Text: address})
	}
}

func TestSeedStartsLate(t *testing.T) {
	l := lab.NewPlain(t, 3)
	for k := 2; k <= 3; k++ {
		l.Node(k).StartAgent("--log-level", "debug").AwaitLog("cannot join yet")
	}

	l.StartMesh().Report("matrix", "--port", "6443").WantPass().WantPaths(lab.Paths{Passed: 12})
}

func TestRejoinAfterPartition(t *testing.T) {
	l := lab.NewPlain(t, 2)
	ctl := l.StartMesh()
	n1, n2 := gossipAt(t, l, lab.Mgmt(1)), gossipAt(t, l, lab.Mgmt(2))
	l.Await("n2 to know n1", func() bool { return n2.alive("n1") })

	port := l.Node(2).Port("mgmt0")
	cut := []*lab.Rule{port.ToHost().Drop(lab.From(lab.Mgmt(1))), port.FromHost().Drop(lab.To(lab.Mgmt(1)))}
	l.Await("each side to give the other up", func() bool { return !n1.alive("n2") && !n2.alive("n1") })
	// memberlist gossips to the dead for half a minute, over UDP. Without that, only joining again helps.
	port.ToHost().Drop(lab.UDP(9046))
	port.FromHost().Drop(lab.UDP(9046))
	for _, rule := range cut {
		rule.Remove()
	}

	l.Await("the sides to rejoin", func() bool { return n1.alive("n2") && n2.alive("n1") })
	ctl.Report("matrix", "--port", "6443").WantPass().WantPaths(lab.Paths{Passed: 4})
}

func TestMultiHomedHostAdvertisesTowardsItsSeed(t *testing.T) {
	l := lab.NewPlain(t, 1)
	// The first interface, the default route and a container bridge are all the wrong guess.
	n2 := l.NewNode(2)
	n2.AddBridge("docker0", "198.19.0.1/24")
	n2.Plug("eth0", l.Data, lab.Data(2)+"/24")
	n2.SetRoute(lab.Route{To: "0.0.0.0/0", Via: lab.Data(254)})
	n2.Plug("mgmt0", l.Mgmt, lab.Mgmt(2)+"/24")
	l.Plain(3)
	l.Node(3).StartAgent("--advertise", lab.Data(3))

	// The workstation has no way to n3's advertised address, and must find another.
	l.StartMesh().Report("matrix", "--port", "6443").WantPass().WantPaths(lab.Paths{Passed: 12})
	seed := gossipAt(t, l, l.Seed)
	wantAdvertised(t, seed, "n2", lab.Mgmt(2))
	wantAdvertised(t, seed, "n3", lab.Data(3))
}

func wantAdvertised(t *testing.T, view gossip, name, address string) {
	t.Helper()
	members := view.members(name)
	if len(members) != 1 || members[0].GetControlAddresses()[0] != net.JoinHostPort(address, "9047") {
		t.Errorf("want %s to advertise %s, got %v", name, address, members)
	}
}

func TestStoppedAgentIsNoFault(t *testing.T) {
	l := lab.NewPlain(t, 3)
	ctl, seed := l.StartMesh(), gossipAt(t, l, l.Seed)

	l.Node(3).Agent().Stop().WantStatus(0)

	l.Await("the seed to hear of it", func() bool { return !seed.alive("n3") })
	ctl.Report("matrix", "--port", "6443").WantPass().WantPaths(lab.Paths{Passed: 4})
}

func TestKilledAgentStaysInTheReport(t *testing.T) {
	l := lab.NewPlain(t, 3)
	ctl := l.StartMesh()

	l.Node(3).Agent().Kill()

	ctl.Report("matrix", "--port", "6443").WantErrors(lab.Finding{Code: "node-unreachable", Node: "n3"})
}

func TestWaitOutlastsARestart(t *testing.T) {
	l := lab.NewPlain(t, 2)
	ctl := l.StartMesh()
	l.Node(2).Agent().Kill()
	attempts := l.Node(2).Firewall(lab.Input).Count(lab.From(lab.Mgmt(254)), lab.TCP(9047))

	waiting := ctl.Start("nodes", "--wait", "1m")
	l.Await("probemeshctl to find the agent gone", func() bool { return attempts.Packets() > 0 })
	l.Node(2).StartAgent()

	waiting.Wait().WantStatus(pass)
}

func TestCrashOutlivesThoseWhoSawIt(t *testing.T) {
	l := lab.NewPlain(t, 4)
	ctl := l.StartMesh()
	l.Node(4).Agent().Stop()
	l.Node(3).Agent().Kill()
	n2 := gossipAt(t, l, lab.Mgmt(2))
	l.Await("n2 to give n3 up", func() bool { return !n2.alive("n3") && len(n2.members("n3")) == 1 })

	// The seed is back before anybody misses it, and has only itself to join.
	l.Node(1).Agent().Kill()
	l.Node(1).StartAgent()
	seed := gossipAt(t, l, l.Seed)
	l.Await("the seed to catch up", func() bool { return len(seed.members("n3")) == 1 })
	l.Node(2).Agent().Stop()
	l.Plain(5)
	l.Node(5).StartAgent()
	n5 := gossipAt(t, l, lab.Mgmt(5))
	l.Await("the late joiner to catch up", func() bool { return n5.alive("n1") && len(n5.members("n3")) == 1 })

	for _, ctl := range []lab.Ctl{ctl, l.Operator.Ctl("--mesh", lab.Mgmt(5))} {
		ctl.Report("nodes", "--wait", "0s").WantErrors(lab.Finding{Code: "node-unreachable", Node: "n3"})
	}
}

// forgetCrashed asks until gossip has given the node up, which on a busy machine takes longer than the command waits.
func forgetCrashed(l *lab.Lab, ctl lab.Ctl, name string) (result lab.Result) {
	l.Await("gossip to give up "+name, func() bool {
		result = ctl.Run("forget", name)
		return !strings.Contains(result.Stderr, "alive in the gossip")
	})
	return result
}

func TestForget(t *testing.T) {
	l := lab.NewPlain(t, 4)
	ctl := l.StartMesh()
	_, served := startServer(l)
	// An agent that first hears of a node after its crash takes it for alive, and will not forget it.
	n2 := gossipAt(t, l, lab.Mgmt(2))
	l.Await("n2 to hear of the others", func() bool { return n2.alive("n3") && n2.alive("n4") })
	l.Node(3).Agent().Kill()
	l.Node(4).Agent().Kill()

	ctl.Run("forget", "n3", "n2").WantComplaint(badUsage, "n2 is alive", "nothing was forgotten")
	served.Run("forget", "n3", "n9").WantComplaint(badUsage, `no node "n9"`)
	forgetCrashed(l, ctl, "N3").WantStatus(pass).WantOutput("Forgot n3 on 2 agents", "n4 could not be told")
	ctl.Report("nodes", "--wait", "0s").WantErrors(lab.Finding{Code: "node-unreachable", Node: "n4"})
	forgetCrashed(l, served, "n4").WantStatus(pass).WantOutput("Forgot n4 on 2 agents")
	l.Operator.Ctl("--mesh", lab.Mgmt(2)).Report("matrix", "--port", "6443").WantPass().WantPaths(lab.Paths{Passed: 4})

	l.Node(3).StartAgent()
	ctl.Report("matrix", "--port", "6443", "--expect-nodes", "3", "--wait", "1m").WantPass().WantPaths(lab.Paths{Passed: 12})
}

func TestForgottenNodeThatWasOnlyCutOffCountsAgain(t *testing.T) {
	l := lab.NewPlain(t, 2)
	ctl, seed := l.StartMesh(), gossipAt(t, l, l.Seed)
	cut := []*lab.Rule{l.Node(2).Firewall(lab.Input).Reject(), l.Node(2).Firewall(lab.Output).Drop(lab.UDP(9046)), l.Node(2).Firewall(lab.Output).Drop(lab.TCP(9046))}
	ctl.Run("forget", "n2").WantStatus(pass)

	for _, rule := range cut {
		rule.Remove()
	}
	l.Node(1).Agent().AwaitLog("a forgotten member is back")
	l.Node(2).Agent().Kill()

	l.Await("the seed to give n2 up", func() bool { return !seed.alive("n2") })
	ctl.Report("nodes", "--wait", "0s").WantErrors(lab.Finding{Code: "node-unreachable", Node: "n2"})
}
