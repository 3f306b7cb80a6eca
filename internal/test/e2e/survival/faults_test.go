package survival

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
)

// stages start a run on four nodes, and call strike when n4 is in the stage of that name.
var stages = map[string]func(l *lab.Lab, ctl lab.Ctl, strike func()) *lab.Process{
	"described": func(l *lab.Lab, ctl lab.Ctl, strike func()) *lab.Process {
		// No session begins until n3 has been described too.
		l.Node(3).Agent().Signal(unix.SIGSTOP)
		defer l.Node(3).Agent().Signal(unix.SIGCONT)
		described := func() int { return strings.Count(l.Node(4).Agent().Log(), "DescribeHost") }
		before, run := described(), startRun(ctl)
		l.Await("n4 to describe itself", func() bool { return described() > before })
		// That is logged before the answer is sent. A whole exchange with the agent gives it time to leave.
		l.Operator.Ctl("--mesh", lab.Mgmt(4)).Run("probe", "n4", "absent", "--wait", "0s").WantStatus(badUsage)
		strike()
		return run
	},
	"sweep": strikeAt("msg=sweep"),
	"trace": strikeAt("msg=trace"),
}

func strikeAt(logged string) func(*lab.Lab, lab.Ctl, func()) *lab.Process {
	return func(l *lab.Lab, ctl lab.Ctl, strike func()) *lab.Process {
		run := startRun(ctl, "--probe-timeout", "2s")
		l.Node(4).Agent().AwaitLog(logged)
		strike()
		return run
	}
}

func TestAgentLostMidRun(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct {
		strike, mend func(*lab.Host)
	}{
		"killed":    {strike: func(n *lab.Host) { n.Agent().Kill() }},
		"restarted": {strike: func(n *lab.Host) { n.Agent().Kill(); n.StartAgent() }},
		"frozen": {
			strike: func(n *lab.Host) { n.Agent().Signal(unix.SIGSTOP) },
			mend:   func(n *lab.Host) { n.Agent().Signal(unix.SIGCONT) }, // Only a process that runs can close its sockets.
		},
		"host gone": {strike: func(n *lab.Host) { n.Port("mgmt0").Leave(); n.Port("eth0").Leave() }},
	} {
		for stage, start := range stages {
			t.Run(name+"/"+stage, func(t *testing.T) {
				l := lab.NewPlain(t, 4)
				blocked := block(l)
				report := start(l, l.StartMesh("--log-level", "debug"), func() {
					fault.strike(l.Node(4))
				}).Wait().Report()

				report.WantErrors(blocked).WantPaths(lab.Paths{Passed: 23, Failed: 1, Unchecked: 24})
				wantUnchecked(t, report, "n4 dropped out of the run", on("n4"))
				if fault.mend != nil {
					fault.mend(l.Node(4))
				}
				wantReleased(l)
			})
		}
	}
}

func TestFrozenAgentLeavesTheOthersTime(t *testing.T) {
	l := lab.NewPlain(t, 3)
	run := startRun(l.StartMesh(), "--timeout", "7s", "--rate", "200")
	l.Node(3).Agent().AwaitLog("msg=sweep")
	l.Node(3).Agent().Signal(unix.SIGSTOP)

	report := run.Wait().WantStatus(inconclusive).Report().WantPaths(lab.Paths{Passed: 8, Unchecked: 16})
	wantUnchecked(t, report, "answered nothing", on("n3"))
}

func TestStalledAgentIsKept(t *testing.T) {
	l := lab.NewPlain(t, 3)
	blocked := block(l)
	run, slow := startRun(l.StartMesh()), l.Node(3).Agent()
	for _, logged := range []string{"msg=sweep", "msg=trace"} {
		slow.AwaitLog(logged)
		slow.Signal(unix.SIGSTOP)
		time.Sleep(4 * time.Second) // The stall is the fault. Together they are longer than any one may be.
		slow.Signal(unix.SIGCONT)
	}
	run.Wait().Report().WantErrors(blocked).WantPaths(lab.Paths{Passed: 23, Failed: 1})
}

func TestCoordinatorLostMidRun(t *testing.T) {
	t.Parallel()
	freeze := func(p *lab.Process) { p.Signal(unix.SIGSTOP) }
	for name, c := range map[string]struct {
		served    bool
		strike    func(l *lab.Lab, ctl, server *lab.Process)
		complaint string // of a ctl that lives to tell
	}{
		"ctl killed":          {strike: func(_ *lab.Lab, ctl, _ *lab.Process) { ctl.Kill() }},
		"ctl frozen":          {strike: func(_ *lab.Lab, ctl, _ *lab.Process) { freeze(ctl) }},
		"server's ctl killed": {served: true, strike: func(_ *lab.Lab, ctl, _ *lab.Process) { ctl.Kill() }},
		"server's ctl frozen": {served: true, strike: func(_ *lab.Lab, ctl, _ *lab.Process) { freeze(ctl) }},
		"server killed":       {true, func(_ *lab.Lab, _, server *lab.Process) { server.Kill() }, "the server at"},
		"server frozen":       {true, func(_ *lab.Lab, _, server *lab.Process) { freeze(server) }, "answered nothing"},
	} {
		t.Run(name, func(t *testing.T) {
			l := lab.NewPlain(t, 2)
			block(l)
			var server *lab.Process
			ctl := l.StartMesh()
			if c.served {
				server, ctl = startServer(l)
			}
			run := startHeldRun(t, l, ctl)
			c.strike(l, run, server)

			wantReleased(l)
			if c.complaint != "" {
				run.Wait().WantComplaint(inconclusive, c.complaint)
			}
		})
	}
}

// startHeldRun returns once n2 witnesses, in a run that waits long for a blocked path.
func startHeldRun(t *testing.T, l *lab.Lab, ctl lab.Ctl) *lab.Process {
	t.Helper()
	run := startRun(ctl, "--probe-timeout", "30s")
	l.Node(2).Agent().AwaitLog("msg=sweep")
	if holdsNothing(l.Node(2)) {
		t.Fatal("n2 holds nothing in mid-run")
	}
	return run
}

func TestControlCutMidRun(t *testing.T) {
	l := lab.NewPlain(t, 2)
	block(l)
	run := startHeldRun(t, l, l.StartMesh())
	l.Operator.Port("mgmt0").Leave()

	wantReleased(l)
	report := run.Wait().WantStatus(inconclusive).Report().WantPaths(lab.Paths{Unchecked: 8})
	wantUnchecked(t, report, "dropped out of the run", anywhere)
}

func TestInterfaceLostMidRun(t *testing.T) {
	t.Parallel()
	for change, strike := range map[string]func(*testing.T, *lab.Host){
		"eth0 was removed": func(t *testing.T, n *lab.Host) {
			if err := n.Netlink.LinkDel(n.Link("eth0").State()); err != nil {
				t.Fatal(err)
			}
		},
		"eth0 went down":               func(_ *testing.T, n *lab.Host) { n.Link("eth0").Down() },
		"eth0 went down and came back": func(_ *testing.T, n *lab.Host) { n.Link("eth0").Down(); n.Link("eth0").Up() },
		"eth0 lost the address":        func(_ *testing.T, n *lab.Host) { n.Link("eth0").RemoveAddress(lab.Data(4) + "/24") },
	} {
		for _, stage := range []string{"described", "sweep"} {
			t.Run(change+"/"+stage, func(t *testing.T) {
				l := lab.NewPlain(t, 4)
				blocked := block(l)
				report := stages[stage](l, l.StartMesh("--log-level", "debug"), func() { strike(t, l.Node(4)) }).Wait().Report()

				report.WantErrors(blocked).WantPaths(lab.Paths{Passed: 35, Failed: 1, Unchecked: 12})
				wantUnchecked(t, report, "n4's "+change, func(e *pb.Endpoint) bool { return e.GetPrefix() == lab.Data(4)+"/24" })
				wantReleased(l)
			})
		}
	}
}
