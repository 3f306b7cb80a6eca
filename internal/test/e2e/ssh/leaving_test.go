package ssh

import (
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/stdioconn"
)

// midRun returns a run that is stuck on a dropped port, with its guests in place.
func midRun(t *testing.T) (site, *lab.Process) {
	t.Helper()
	s := newSite(t, 2, "")
	s.serve(1, 22)
	s.serve(2, 22)
	dropped := s.Node(2).Firewall(lab.Input).Drop(lab.TCP(6443))
	ctl := s.start("matrix", "--ssh", "192.0.2.1,192.0.2.2", "--port", "6443", "--probe-timeout", "30s")
	s.Await("the sweep", func() bool { return dropped.Packets() > 0 || !ctl.Running() })
	for _, node := range s.Nodes() {
		if running := guests(node); len(running) == 0 || !strings.HasSuffix(running[0], "probemesh-agent "+stdioconn.Argument+" ") {
			t.Fatalf("%s runs %q", node.Name, running)
		}
		if left := files(node); len(left) > 0 {
			t.Errorf("a guest that runs has %q on disk", left)
		}
	}
	return s, ctl
}

func TestGuestsLeaveWhenCtlIsKilled(t *testing.T) {
	s, ctl := midRun(t)
	ctl.Kill()
	s.Await("the guests to leave", func() bool { return len(guests(s.Node(1)))+len(guests(s.Node(2))) == 0 })
}

func TestGuestsLeaveWhenTheConnectionGoesSilent(t *testing.T) {
	s, ctl := midRun(t)
	s.Operator.Firewall(lab.Input).Drop(lab.IPv4)
	s.Operator.Firewall(lab.Output).Drop(lab.IPv4)
	s.Await("the guests to leave", func() bool { return len(guests(s.Node(1)))+len(guests(s.Node(2))) == 0 })
	ctl.Wait().WantStatus(3)
}

func TestCopyIsRemovedWhenCtlIsKilledWhileSendingIt(t *testing.T) {
	s := newSite(t, 1, "")
	s.serve(1, 22)
	s.Operator.Must("tc", "qdisc", "add", "dev", "mgmt0", "root", "tbf", "rate", "2mbit", "burst", "64kb", "latency", "100ms")
	ctl := s.start("nodes", "--ssh", "192.0.2.1")
	s.Await("the copy to begin", func() bool { return len(files(s.Node(1))) == 2 })
	ctl.Kill()
	s.Operator.Must("tc", "qdisc", "del", "dev", "mgmt0", "root")
	s.Await("the copy to go", func() bool { return len(files(s.Node(1))) == 0 })
}
