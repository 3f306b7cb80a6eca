package survival

import (
	"encoding/binary"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
)

// marks is how many segment sizes there are to tell runs apart. Among a dozen, two mostly have the same.
const marks = 50

func TestRunsAtOnce(t *testing.T) {
	t.Parallel()
	const runs = 12
	for name, faulty := range map[string]bool{"sound": false, "faulty": true} {
		t.Run(name, func(t *testing.T) {
			l := lab.NewPlain(t, 3)
			l.Node(3).ServeUDP(8472)
			want := func(report lab.Report) { report.WantPass().WantPaths(lab.Paths{Passed: 24}) }
			if faulty {
				blocked := block(l)
				l.Node(3).Port("eth0").ToHost().Drop(lab.From(lab.Data(2)), lab.UDP(8472))
				want = func(report lab.Report) {
					report.WantErrors(blocked, lab.Finding{Code: "network-block", Port: "8472/udp"}).WantPaths(lab.Paths{Passed: 22, Failed: 2})
				}
			}
			ctl := l.StartMesh()

			l.Await("two runs with the same mark", func() bool {
				var started []*lab.Process
				for i := range runs {
					// The rate makes them overlap.
					started = append(started, startRun(ctl, "--rate", "150", "--no-stand-in="+strconv.FormatBool(i%3 == 0)))
				}
				distinct := map[uint64]bool{}
				for _, run := range started {
					report := run.Wait().Report()
					want(report)
					id, _ := strconv.ParseUint(report.GetId(), 16, 64)
					distinct[id%marks] = true
				}
				return len(distinct) < runs || t.Failed()
			})
			l.Await("the witnesses to close", func() bool { return holdsNothing(l.Node(1)) })
		})
	}
}

func TestNoStandInBindsNothing(t *testing.T) {
	l := lab.NewPlain(t, 2)
	accepted := l.Node(2).Firewall(lab.Output).Count(lab.TCPReply(6443), lab.SYNACK)
	report := startRun(l.StartMesh(), "--no-stand-in").Wait().Report().WantPass()
	if accepted.Packets() > 0 || l.Node(2).Counter("UdpNoPorts") == 0 || slices.ContainsFunc(report.Node("n2").GetPorts(), (*pb.PortState).GetStandIn) {
		t.Error("n2 held a port")
	}
}

// A stand-in sends nothing of its own, so what is left is the kernel's answer to a SYN.
func TestStandInsDoNotAmplify(t *testing.T) {
	l := lab.NewPlain(t, 2)
	block(l)
	n2 := l.Node(2)
	datagrams := n2.Firewall(lab.Output).Count(lab.To(lab.Mgmt(254)), lab.Protocol(unix.IPPROTO_UDP))
	answers := l.Operator.Port("mgmt0").ToHost().Drop(lab.TCPReply(6443), lab.SYNACK) // as if the source were forged
	startHeldRun(t, l, l.StartMesh())

	_, id, _ := strings.Cut(n2.Agent().Log(), "msg=prepare run=")
	run, err := strconv.ParseUint(id[:16], 16, 64)
	if err != nil {
		t.Fatal(err)
	}
	l.Operator.Send("udp", lab.Mgmt(2), 8472, string(binary.BigEndian.AppendUint64(nil, run)))
	dialer := net.Dialer{Timeout: 500 * time.Millisecond, Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG, 537+2*int(run%marks))
		})
	}}
	l.Operator.Do(func() { _, _ = dialer.DialContext(t.Context(), "tcp", lab.Mgmt(2)+":6443") }) // one SYN with the run's mark

	l.Await("the stand-in to expire", func() bool { return !n2.Listening("tcp", 6443) })
	if got := answers.Packets(); got < 1 || got > 2 || datagrams.Packets() > 0 {
		t.Errorf("one SYN drew %d answers and one datagram %d, want one or two and none", got, datagrams.Packets())
	}
}
