package watch

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

const latestRun = "/api/runs/latest"

// The run that is under way may miss a change, so the one after it must show it.
func TestFaultAppearsAndClearsWithinTwoRuns(t *testing.T) {
	s := newSite(t, 1, 2, 3)
	s.StartMesh()
	server := s.Operator.StartServer("--spec", s.writeSpec(allOn6443), "--every", "1s", "--data-dir", "data")
	s.awaitRuns(1)
	s.wantResult("pass")
	s.want(6, "probemesh_paths", `verdict="passed"`)
	sound := s.ctl.Report("show", "latest").WantPass().GetId()

	fault := s.Node(2).Firewall(lab.Input).Drop(lab.TCP(6443))
	s.awaitRuns(s.runs() + 2)
	s.wantResult("fail")
	s.want(1, "probemesh_findings", `code="firewall-block"`, `severity="error"`, `node="n2"`, `direction="ingress"`)
	s.want(2, "probemesh_node_failed_paths", `node="n2"`, `direction="ingress"`)
	if page := s.page(server, latestRun); !strings.Contains(page, "firewall-block") {
		t.Errorf("the page's data lacks the fault:\n%s", page)
	}
	broken := s.ctl.Report("show", "latest").WantErrors(lab.Finding{Code: "firewall-block", Node: "n2"}).GetId()
	s.ctl.Run("diff", sound, broken, "-o", "json").WantOutput("FATE_APPEARED", "firewall-block")

	s.ctl.Report("probe", "n1", "n3", "--port", "6443").WantPass()
	s.want(1, "probemesh_runs_total", `origin="ordered"`, `result="pass"`)
	s.want(1, "probemesh_findings", `code="firewall-block"`)

	fault.Remove()
	s.awaitRuns(s.runs() + 2)
	s.wantResult("pass")
	for _, path := range []string{"/metrics", latestRun} {
		if text := s.page(server, path); strings.Contains(text, "firewall-block") {
			t.Errorf("%s still has the fault:\n%s", path, text)
		}
	}
	s.ctl.Run("diff", broken, "latest", "-o", "json").WantOutput("FATE_CLEARED", "firewall-block")
}

func TestHangupTakesWhatIsGoodAndKeepsTheRest(t *testing.T) {
	s := newSite(t, 1, 2)
	s.StartMesh()
	server := s.Operator.StartServer("--spec", s.writeSpec(allOn6443), "--every", "1s")
	s.awaitRuns(1)
	hangUp := func(spec, tokens float64) {
		server.Signal(syscall.SIGHUP)
		s.Await("the reload", func() bool { return s.sum("probemesh_last_reload_successful", `config="spec"`) == spec })
		s.want(tokens, "probemesh_last_reload_successful", `config="tokens"`)
		s.awaitRuns(s.runs() + 2)
		s.wantResult("pass")
	}

	s.writeSpec("from: all, to: all, prots: [6443, 2379]")
	hangUp(0, 1)
	server.AwaitLog(`msg="keeping the old spec" error="spec.yaml:3`)
	s.want(2, "probemesh_paths")

	s.writeSpec("from: all, to: all, ports: [6443, 2379]")
	s.WriteFile(trust.OperatorFile, "garbage")
	hangUp(1, 0)
	s.want(4, "probemesh_paths")
}

func TestSamplesTakeTurns(t *testing.T) {
	s := newSite(t, 1, 2, 3)
	s.StartMesh()
	server := s.Operator.StartServer("--spec", s.writeSpec(allOn6443), "--every", "1h", "--sample", "1")
	s.awaitRuns(1)
	server.Signal(syscall.SIGHUP)
	s.awaitRuns(2)
	first, second := s.ctl.Report("show", "latest~1").WantPass(), s.ctl.Report("show", "latest").WantPass()
	if second.GetCoverage() == nil || second.GetRequest().GetSampleSeed() != first.GetRequest().GetSampleSeed()+1 {
		t.Errorf("want samples with consecutive seeds:\n%s\n%s", first, second)
	}
}

func TestAStandingFaultHidesNoOtherFromSamples(t *testing.T) {
	s := newSite(t, 1, 2, 3, 4, 5, 6, 7, 8, 9)
	s.StartMesh()
	// The sample widens around a failure. With a rule for each half, that cannot reach the other fault.
	s.WriteFile("spec.yaml", `{version: 1, networks: [`+lab.DataNetwork+`], rules: [
		{from: n1, to: n2, ports: 6443},
		{from: [n3, n4, n5, n6, n7, n8, n9], to: [n3, n4, n5, n6, n7, n8, n9], ports: 2379}]}`)
	s.Node(2).Firewall(lab.Input).Drop(lab.TCP(6443))
	server := s.Operator.StartServer("--spec", "spec.yaml", "--every", "1h", "--sample", "1")
	s.awaitRuns(1)
	standing := lab.Finding{Code: "firewall-block", Node: "n2"}
	first := s.ctl.Report("show", "latest").WantErrors(standing)

	tried := map[string]bool{}
	for _, row := range first.GetRows() {
		for destination := range spans.Set(row.GetDestinations()).All() {
			tried[first.GetEndpoints()[row.GetSource()].GetNode()+first.GetEndpoints()[destination].GetNode()] = true
		}
	}
	outside := 4
	for tried[fmt.Sprintf("n%dn3", outside)] {
		outside++
	}
	s.Node(3).Firewall(lab.Input).Drop(lab.TCP(2379), lab.From(lab.Data(outside)))
	// Three seeds reach every pair of seven nodes, so the third run has found it, and the fourth may not lose it.
	for run := 2.0; run <= 4; run++ {
		server.Signal(syscall.SIGHUP)
		s.awaitRuns(run)
	}
	for _, run := range []string{"latest~1", "latest"} {
		s.ctl.Report("show", run).WantErrors(standing, lab.Finding{Code: "firewall-block", Node: "n3"})
	}
}

func TestScheduledRunsBindNothingUnlessAsked(t *testing.T) {
	s := newSite(t, 1, 2)
	s.StartMesh("--state", "candidate")
	for _, standIn := range []bool{false, true} {
		flags := []string{"--spec", s.writeSpec(allOn6443), "--every", "1h"}
		if standIn {
			flags = append(flags, "--stand-in")
		}
		// A closed port answers with resets, which are shorter than a listener's SYN-ACK with its options.
		accepted := s.Node(2).Firewall(lab.Output).Count(lab.TCPReply(6443), lab.LongerThan(40))
		server := s.Operator.StartServer(flags...)
		s.awaitRuns(1)
		s.wantResult("pass")
		if count := accepted.Packets(); (count > 0) != standIn {
			t.Errorf("with %s, n2 accepted %d handshakes", flags, count)
		}
		server.Stop().WantStatus(0)
	}
}

func TestRunThatCannotHappenEndsTheLastPass(t *testing.T) {
	t.Parallel()
	for cause, test := range map[string]struct {
		breakIt func(site)
		says    string
	}{
		"no mesh":                  {func(s site) { s.Node(1).Agent().Stop() }, "no mesh"},
		"a spec that does not fit": {func(s site) { s.writeSpec("from: all, to: storage, ports: [6443]") }, "storage"},
	} {
		t.Run(cause, func(t *testing.T) {
			s := newSite(t, 1, 2)
			s.StartMesh()
			server := s.Operator.StartServer("--spec", s.writeSpec(allOn6443), "--every", "1h")
			s.awaitRuns(1)
			s.wantResult("pass")

			test.breakIt(s)
			server.Signal(syscall.SIGHUP)
			s.awaitRuns(2)
			s.wantResult("error")
			s.want(0, "probemesh_paths")
			server.AwaitLog(test.says)
			s.ctl.Run("show", "latest").WantStatus(inconclusive).WantOutput("Nothing was checked", test.says)
			s.ctl.Run("diff", "latest~1", "latest").WantOutput("INCONCLUSIVE")
			if page := s.page(server, latestRun); !strings.Contains(page, "Nothing was checked") {
				t.Errorf("the page's data does not say so:\n%s", page)
			}
			s.get("/readyz")
		})
	}
}
