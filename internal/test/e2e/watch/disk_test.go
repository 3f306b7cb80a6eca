package watch

import (
	"strings"
	"syscall"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestFullDiskIsNoPassUntilItHasRoom(t *testing.T) {
	s := newSite(t, 1, 2)
	s.StartMesh()
	s.Operator.Must("mkdir", "disk")
	s.Operator.Must("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", "disk") // Only that host sees it.
	server := s.Operator.StartServer("--spec", s.writeSpec(allOn6443), "--every", "1h", "--data-dir", "disk")
	s.awaitRuns(1)
	runAgain := func() {
		next := s.runs() + 1
		server.Signal(syscall.SIGHUP)
		s.awaitRuns(next)
	}

	s.Operator.Run("dd", "if=/dev/zero", "of=disk/filler", "bs=4k", "count=512").WantStatus(1)
	s.Await("the history to use up its free pages", func() bool {
		runAgain()
		return s.sum("probemesh_history_write_errors_total") > 0
	})
	s.wantResult("error")
	s.want(s.runs()-1, "probemesh_history_runs")
	server.AwaitLog("the scheduled run was not stored")
	s.get("/readyz")

	fault := s.Node(2).Firewall(lab.Input).Reject(lab.TCP(6443))
	runAgain()
	s.ctl.Report("show", "latest").WantErrors(lab.Finding{Code: "firewall-block", Node: "n2"})
	s.ctl.Run("diff").WantOutput("APPEARED")
	if page := s.page(server, latestRun); !strings.Contains(page, "firewall-block") || !strings.Contains(page, "only in memory") {
		t.Errorf("the page's data lacks the run that was not stored:\n%s", page)
	}

	fault.Remove()
	s.Operator.Must("rm", "disk/filler")
	runAgain()
	s.wantResult("pass")
	s.want(1, "probemesh_history_last_write_successful")
}

func TestRestartKeepsTheHistoryAndClaimsNoResult(t *testing.T) {
	s := newSite(t, 1, 2)
	s.StartMesh()
	server := s.Operator.StartServer("--spec", s.writeSpec(allOn6443), "--every", "1s", "--data-dir", "data", "--keep-runs", "2", "--keep-size", "1.5 GiB")
	s.awaitRuns(3)
	server.Kill()

	s.Operator.StartServer("--data-dir", "data")
	s.want(2, "probemesh_history_runs")
	s.want(0, "probemesh_check_result")
	s.ctl.Report("show", "latest").WantPass()
}
