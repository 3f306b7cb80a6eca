package survival

import (
	"strconv"
	"strings"
	"testing"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// syn matches the first segment of a handshake.
func syn(*lab.Chain) []expr.Any {
	const flagsAt, flagSYN = 13, 0x02
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: flagsAt, Len: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{flagSYN}},
	}
}

func TestRateIsKept(t *testing.T) {
	t.Parallel()
	const rate = 40
	flag := []string{"--rate", strconv.Itoa(rate)}
	for name, c := range map[string]struct{ agent, run []string }{
		"sockets":         {run: flag},
		"crafted packets": {run: append([]string{"--no-stand-in"}, flag...)},
		"the agent's cap": {agent: []string{"--max-rate", strconv.Itoa(rate)}, run: []string{"--rate", "5000"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := lab.NewPlain(t, 2)
			ctl := l.StartMesh(c.agent...)
			datagrams := l.Node(1).Firewall(lab.Output).Count(lab.UDP(8472))
			syns := l.Node(1).Firewall(lab.Output).Count(lab.TCP(6443), syn)
			report := startRun(ctl, c.run...).Wait().Report().WantPass()

			sent := datagrams.Packets() + syns.Packets()
			if took := report.GetDuration().AsDuration(); sent < 2*rate || float64(sent-2) > rate*took.Seconds() {
				t.Errorf("n1 sent %d probes in %v, want at least %d at %d a second", sent, took, 2*rate, rate)
			}
		})
	}
}

func TestSlowSweepOutlastsBoundStandIns(t *testing.T) {
	l := lab.NewPlain(t, 2)
	l.Node(2).Withhold(lab.BPF, lab.SysAdmin)
	blocked := block(l)
	report := startRun(l.StartMesh("--state", "candidate"), "--port", "5000-5249,8080/http", "--whole-ranges", "--rate", "90").Wait().Report()
	report.WantErrors(blocked)
	if !strings.Contains(strings.Join(report.GetNotes(), " "), "outlasted the test listeners") {
		t.Errorf("no note says that the stand-ins expired:\n%s", report)
	}
}

// Repeated against a closed port, the path would seem to work.
func TestSlowSweepKeepsAHalfOpenPathInDoubt(t *testing.T) {
	l := lab.NewPlain(t, 2)
	l.Node(2).Firewall(lab.Input).Drop(lab.From(lab.Data(1)), lab.TCP(6443), lab.Established)
	report := startRun(l.StartMesh(), "--port", "5000-5249", "--whole-ranges", "--rate", "90").Wait().Report()
	report.WantErrors(lab.Finding{Code: "firewall-block", Node: "n2", Port: "6443/tcp", Text: "after the handshake"})
}

func TestRateAgainstTimeout(t *testing.T) {
	l := lab.NewPlain(t, 2)
	ctl := l.StartMesh()
	startRun(ctl, "--rate", "1", "--timeout", "3s").Wait().WantComplaint(badUsage, "--rate 1", "4 paths", "--timeout")

	report := startRun(ctl, "--rate", "4", "--timeout", "3s").Wait().WantStatus(inconclusive).Report().WantPaths(lab.Paths{Unchecked: 8})
	wantUnchecked(t, report, "--timeout, at 4 probes a second", anywhere)
}

func TestOversizedPlanIsRefused(t *testing.T) {
	l := lab.NewPlain(t, 7)
	l.DualStack(1, 2, 3, 4, 5, 6, 7)
	ctl := l.StartMesh()
	ctl.Run("matrix", "--port", "1-16385", "--whole-ranges").WantComplaint(badUsage, "at most 16384 ports")
	ctl.Run("matrix", "--port", "1-16384", "--whole-ranges").WantComplaint(badUsage, "limit of 262144 paths")
}

func TestRunsBeyondTheLimitAreRefused(t *testing.T) {
	l := lab.NewPlain(t, 2)
	blocked := block(l)
	direct := l.StartMesh()
	_, served := startServer(l)
	var held []*lab.Process
	hold := func(ctl lab.Ctl) {
		for range 8 {
			held = append(held, startRun(ctl, "--probe-timeout", "30s"))
		}
		l.Await("the runs to begin", func() bool { return strings.Count(l.Node(2).Agent().Log(), "msg=sweep") == len(held) })
	}

	hold(served)
	startRun(served).Wait().WantComplaint(inconclusive, "limit of 8 runs")
	hold(direct)
	wantUnchecked(t, startRun(direct).Wait().WantStatus(inconclusive).Report().WantPaths(lab.Paths{Unchecked: 8}), "limit of 16 runs", anywhere)

	for _, run := range held {
		run.Kill()
	}
	wantReleased(l)
	startRun(served).Wait().Report().WantErrors(blocked)
}

// startStarved starts every node's agent with a limit on its descriptors.
func startStarved(l *lab.Lab, descriptors int) lab.Ctl {
	for _, node := range l.Nodes() {
		node.Start("prlimit", "--nofile="+strconv.Itoa(descriptors), l.AgentPath(), "--token-file", trust.AgentFile, "--join", l.Seed).AwaitLog("msg=started")
	}
	l.Ctl().AwaitNodes(len(l.Nodes()))
	return l.Ctl()
}

func TestFewDescriptorsOnlySlowARun(t *testing.T) {
	l := lab.NewPlain(t, 3)
	var many []string
	for i := range 80 { // more stand-ins, and more unanswered probes, than there are descriptors
		many = append(many, strconv.Itoa(7000+i))
	}
	l.Node(2).Firewall(lab.Input).Drop(lab.From(lab.Data(1)), lab.Protocol(unix.IPPROTO_TCP), syn)
	l.Node(3).Port("eth0").ToHost().Drop(lab.LongerThan(1400)) // Only crafted probes and witnesses find this.

	report := startStarved(l, 64).Report("matrix", "--port", strings.Join(many, ","), "--probe-timeout", "300ms")
	report.WantErrors(lab.Finding{Code: "firewall-block", Node: "n2"}, lab.Finding{Code: "mtu-blackhole"})
	if report.Paths().Unchecked > 0 {
		t.Errorf("paths are unchecked:\n%s", report)
	}
}

func TestTooFewDescriptorsAreInconclusive(t *testing.T) {
	l := lab.NewPlain(t, 2)
	report := startRun(startStarved(l, 22)).Wait().WantStatus(inconclusive).Report().WantPaths(lab.Paths{Unchecked: 8})
	wantUnchecked(t, report, "ran out of file descriptors", anywhere)
}

// It may get by with the help of relays, which share connections.
func TestCtlWithFewerDescriptorsThanNodes(t *testing.T) {
	const nodes = 12
	l := lab.NewPlain(t, nodes)
	l.StartMesh()
	for _, descriptors := range []int{6, nodes} {
		result := l.Operator.Run("prlimit", "--nofile="+strconv.Itoa(descriptors), l.CtlPath(),
			"matrix", "--token-file", trust.OperatorFile, "--mesh", l.Seed, "-o", "json")
		if result.Status == 0 {
			result.Report().WantPaths(lab.Paths{Passed: 2 * nodes * (nodes - 1)})
		} else if result.WantStatus(inconclusive); !strings.Contains(result.Stderr, "file") {
			t.Errorf("the cause is not named:\n%s", result)
		}
	}
}
