package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestInitWritesTokensThatWork(t *testing.T) {
	l := lab.NewPlain(t, 1)
	l.Operator.Must(l.CtlPath(), "init", "fresh")
	for _, name := range []string{"operator.token", "agent.token"} {
		if info, err := os.Stat(filepath.Join(l.Dir, "fresh", name)); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v; want a file that only its owner can read", name, info, err)
		}
	}
	l.Node(1).StartAgent("--token-file", "fresh/agent.token")

	l.Operator.Run(l.CtlPath(), "init", "fresh").WantComplaint(badUsage, "exists")
	l.Ctl().Run("nodes", "--token-file", "fresh/operator.token").WantStatus(pass).WantOutput("n1")
}

func TestNodesJudgesMembershipAlone(t *testing.T) {
	l := lab.NewPlain(t, 2)
	sent := l.Node(1).Port("eth0").FromHost().Drop(lab.IPv4)
	ctl := l.StartMesh()

	ctl.Run("nodes").WantStatus(pass).WantOutput("n1", "n2", "mgmt0", "eth0", lab.Mgmt(1), lab.Data(2))
	ctl.Report("nodes", "--expect-nodes", "3", "--wait", "0s").WantErrors(lab.Finding{Code: "node-missing"})
	if n := sent.Packets(); n > 0 {
		t.Errorf("n1 sent %d packets on the data network", n)
	}
}

func TestProbeChecksOnePairBothWays(t *testing.T) {
	l := lab.NewPlain(t, 3)
	bystander := l.Node(3).Firewall(lab.Input).Drop(lab.TCP(6443))
	ctl := l.StartMesh()
	ctl.Report("probe", "n1", "n2", "--port", "6443").WantPass().WantPaths(lab.Paths{Passed: 4})

	l.Node(1).Firewall(lab.Input).Drop(lab.On("eth0"), lab.TCP(6443))
	ctl.Report("probe", "n1", "n2", "--port", "6443").
		WantErrors(lab.Finding{Code: "firewall-block", Node: "n1", Direction: lab.Ingress}).
		WantPaths(lab.Paths{Passed: 3, Failed: 1})
	ctl.Run("probe", "n1", "n2", "--port", "6443").
		WantStatus(fail).WantOutput(lab.Mgmt(1), lab.Mgmt(2), lab.Data(1), lab.Data(2), "firewall-block")
	ctl.Report("probe", "n1:mgmt0", "n2", "--port", "6443").WantPass().WantPaths(lab.Paths{Passed: 2})

	if n := bystander.Packets(); n > 0 {
		t.Errorf("n3 was sent %d probes", n)
	}
}

func TestExitStatuses(t *testing.T) {
	l := lab.NewPlain(t, 2)
	l.Node(1).StartAgent("--allow-port", "6443,10250")
	l.Node(2).Firewall(lab.Input).Drop(lab.TCP(10250))
	ctl := l.StartMesh()

	passed := ctl.Run("matrix", "--port", "6443").WantStatus(pass).WantOutput("PASS", "n1", "n2", lab.DataNetwork)
	if passed.Stderr != "" || strings.Contains(passed.Stdout, "\x1b") {
		t.Errorf("want neither progress nor colour away from a terminal:\n%s", passed)
	}
	ctl.Run("matrix", "--port", "10250").WantStatus(fail).WantOutput("FAIL", "firewall-block")
	ctl.Run("matrix", "--no-such-flag").WantComplaint(badUsage, "--no-such-flag", "--help")
	ctl.Run("matrix", "--port", "2379").WantStatus(inconclusive).WantOutput("INCONCLUSIVE") // n1 may not probe it
}

func TestRunThatChecksNothingDoesNotPass(t *testing.T) {
	l := lab.NewPlain(t, 1)

	l.StartMesh().Report("matrix", "--port", "6443").WantPaths(lab.Paths{}).Run.WantStatus(inconclusive)
}
