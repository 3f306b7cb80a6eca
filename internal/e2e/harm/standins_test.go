package harm

import (
	"errors"
	"net/netip"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/lab"
)

const standInPorts = "2379/tcp,8472/udp"

func bindsEither(node *lab.Host) bool {
	return node.Listening("tcp", 2379) || node.Listening("udp", 8472)
}

func stoodIn(report lab.Report, node *lab.Host) bool {
	return slices.ContainsFunc(report.Node(node.Name).GetPorts(), (*pb.PortState).GetStandIn)
}

// startSlowRun returns once n2 has been prepared, in a run that waits for an answer that never comes.
func startSlowRun(l *lab.Lab, ctl lab.Ctl) *lab.Process {
	lost := l.Node(1).Port("eth0").ToHost().Drop(lab.TCP(2379))
	run := ctl.Start("matrix", "--port", standInPorts, "--probe-timeout", "30s")
	l.Await("the sweep", func() bool { return lost.Packets() > 0 })
	return run
}

// startAndStop binds as the least tolerant service does: to one address, and without SO_REUSEADDR.
func startAndStop(kind int, address netip.AddrPort) error {
	syscall.ForkLock.RLock() // Another test's child would hold the port until it had started.
	defer syscall.ForkLock.RUnlock()
	fd, err := unix.Socket(unix.AF_INET, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return errors.Join(unix.Bind(fd, &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}), unix.Close(fd))
}

func TestServiceCanRestartAtAnyMoment(t *testing.T) {
	for name, withheld := range map[string][]lab.Capability{"steered": nil, "judged by the witness": {lab.NetAdmin}} {
		t.Run(name, func(t *testing.T) {
			l := lab.NewPlain(t, 3)
			n2, own := l.Node(2), netip.MustParseAddr(lab.Data(2))
			n2.Withhold(withheld...)
			ctl := l.StartMesh("--state", "candidate")
			if withheld == nil {
				needSteering(t, ctl)
			}
			for range 5 {
				run, restarts := ctl.Start("matrix", "--port", standInPorts, "-o", "json"), 0
				for ; run.Running(); restarts++ {
					var err error
					n2.Do(func() {
						err = errors.Join(startAndStop(unix.SOCK_STREAM, netip.AddrPortFrom(own, 2379)), startAndStop(unix.SOCK_DGRAM, netip.AddrPortFrom(own, 8472)))
					})
					if err != nil {
						t.Fatalf("the service could not start, after %d restarts: %v", restarts, err)
					}
				}
				if report := run.Wait().Report().WantPass(); restarts == 0 || withheld != nil && stoodIn(report, n2) {
					t.Errorf("%d restarts, and n2 stood in: %t", restarts, stoodIn(report, n2))
				}
			}
		})
	}
}

func TestServiceThatStartsInARunGetsItsClients(t *testing.T) {
	l := lab.NewPlain(t, 2)
	ctl, n2 := l.StartMesh(), l.Node(2)
	needSteering(t, ctl)
	defer startSlowRun(l, ctl).Kill()
	if l.Node(1).Connects(lab.Data(2), 2379) || bindsEither(n2) {
		t.Fatal("the port is not closed to an ordinary client")
	}

	tcp, udp := n2.ServeTCP(2379), n2.ServeUDP(8472)

	wantNoClient(t, l, tcp, lab.Mgmt(2), 2379)
	l.Node(1).Send("udp", lab.Data(2), 8472, "real")
	l.Await("the datagram", func() bool { return udp.Received() == "real" })
}

func TestOnlyADeclaredCandidateWithNoWitnessBinds(t *testing.T) {
	l := lab.NewPlain(t, 4)
	guessed, declared, joined := l.Node(2), l.Node(3), l.Node(4)
	for node, flags := range map[*lab.Host][]string{guessed: nil, declared: {"--state", "candidate"}, joined: {"--state", "joined"}} {
		node.Withhold(lab.NetRaw)
		node.StartAgent(flags...)
	}

	report := l.StartMesh().Report("matrix", "--port", standInPorts)

	if stoodIn(report, guessed) || !stoodIn(report, declared) || stoodIn(report, joined) {
		t.Errorf("stood in: guessed %t, declared %t, joined %t", stoodIn(report, guessed), stoodIn(report, declared), stoodIn(report, joined))
	}
	// To each of the other two, from three peers on two networks, on two ports.
	report.WantPaths(lab.Paths{Passed: 24, Unchecked: 24})
	if bindsEither(declared) {
		t.Error("a port is still bound")
	}
}

func TestBoundStandInIsInvisible(t *testing.T) {
	l := lab.NewPlain(t, 2)
	n2 := l.Node(2)
	n2.Withhold(lab.NetRaw)
	ctl := l.StartMesh("--state", "candidate")
	accepted := n2.Firewall(lab.Output).Count(lab.To(lab.Mgmt(254)), lab.TCPReply(2379), lab.SYNACK)
	l.Node(1).Port("eth0").ToHost().Drop(lab.TCP(2379))

	// It lasts only seconds, and an attempt that outlives it shows nothing.
	l.Await("an attempt while n2 stands in", func() bool {
		defer ctl.Start("matrix", "--port", standInPorts, "--probe-timeout", "30s").Kill()
		l.Await("n2 to stand in", func() bool { return n2.Listening("tcp", 2379) })
		if l.Operator.Connects(lab.Mgmt(2), 2379) || accepted.Packets() > 0 {
			t.Fatal("an ordinary client connected to a stand-in")
		}
		return bindsEither(n2)
	})
}

func TestEverythingEndsWhenCtlIsKilled(t *testing.T) {
	l := lab.NewPlain(t, 2)
	run := startSlowRun(l, l.StartMesh())
	if l.Node(2).RawSockets() == 0 {
		t.Fatal("n2 has no witness")
	}

	run.Kill()
	for _, node := range l.Nodes() {
		l.Await(node.Name+" to let go", func() bool { return node.RawSockets() == 0 })
	}
}

func TestJoinedNodeHasNoStandIn(t *testing.T) {
	l := lab.NewPlain(t, 2)
	candidate, joined := l.Node(1), l.Node(2)
	joined.StartAgent("--state", "joined")
	accepts := func(node *lab.Host) *lab.Rule { return node.Firewall(lab.Output).Count(lab.TCPReply(2379), lab.SYNACK) }
	byCandidate, byJoined, ctl := accepts(candidate), accepts(joined), l.StartMesh()
	needSteering(t, ctl)
	refusals := func(node *lab.Host) *lab.Rule { return node.Firewall(lab.Output).Count(lab.On("eth0"), lab.ICMP) }
	ofCandidate, ofJoined := refusals(candidate), refusals(joined)

	report := ctl.Report("matrix", "--port", standInPorts).WantPass().WantPaths(lab.Paths{Passed: 8})

	if byCandidate.Packets() == 0 || !stoodIn(report, candidate) || ofCandidate.Packets() > 0 {
		t.Error("the candidate did not stand in")
	}
	if byJoined.Packets() > 0 || stoodIn(report, joined) || ofJoined.Packets() == 0 {
		t.Error("the joined node stood in")
	}
	if candidate.RawSockets() > 0 {
		t.Error("the candidate still steers or witnesses")
	}
}
