package watch

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

var pageRoutes = []string{"/", "/api/runs", latestRun, latestRun + "/report", "/api/diff?from=latest&to=latest"}

func (s site) wantStatus(want int, url string, paths ...string) {
	s.t.Helper()
	for _, path := range paths {
		if status, _ := s.Operator.Get(url + path); status != want {
			s.t.Errorf("%s: status %d, want %d", url+path, status, want)
		}
	}
}

func (s site) wantMode(want fs.FileMode, paths ...string) {
	s.t.Helper()
	for _, path := range paths {
		if info, err := os.Stat(filepath.Join(s.Dir, path)); err != nil || info.Mode().Perm() != want {
			s.t.Errorf("%s: want mode %v, got %+v (%v)", path, want, info, err)
		}
	}
}

func TestWithoutThePasswordNoRouteOrRuleCanBeRead(t *testing.T) {
	s := newSite(t, 1, 2, 3)
	s.Node(2).Nft("table inet sitetable {\nchain sitechain {\ntype filter hook input priority 0\ntcp dport 6443 reject\n}\n}")
	s.Node(1).Must("ip", "route", "add", "blackhole", lab.Data(3))
	s.StartMesh()
	server := s.Operator.StartServer("--spec", s.writeSpec(allOn6443), "--every", "1h", "--log-level", "debug")
	s.awaitRuns(1)
	s.want(1, "probemesh_findings", `code="firewall-block"`)
	s.want(1, "probemesh_findings", `code="route-conflict"`)

	s.wantStatus(http.StatusOK, lab.ServerURL, "/metrics", "/healthz", "/readyz")
	s.wantStatus(http.StatusUnauthorized, lab.ServerURL, append(pageRoutes, "/metrics/../api/runs", "/healthz/../api/runs")...)
	s.wantStatus(http.StatusUnauthorized, lab.ServerURLWith("a-guess"), pageRoutes...)
	s.wantStatus(http.StatusOK, server.PageURL(), pageRoutes...)

	report, metrics := s.page(server, latestRun+"/report"), s.get("/metrics")
	for _, private := range []string{"sitetable", "sitechain", "dport 6443", "blackhole", lab.Data(3)} {
		if !strings.Contains(report, private) {
			t.Errorf("the report lacks %q:\n%s", private, report)
		}
		if strings.Contains(metrics+server.Log(), private) {
			t.Errorf("the metrics or the log show %q:\n%s%s", private, metrics, server.Log())
		}
	}
	if _, refusal := s.Operator.Get(lab.ServerURL); strings.Contains(server.Log()+metrics+refusal, server.Password()) {
		t.Error("the password is shown")
	}
}

func TestThePasswordAndTheHistoryArePrivateAndOutlastARestart(t *testing.T) {
	for dir, flags := range map[string][]string{"data": {"--data-dir", "data"}, ".local/state/probemesh/server-9048": nil} {
		t.Run(dir, func(t *testing.T) {
			s := newSite(t, 1)
			s.StartMesh()
			printing := append([]string{"password"}, flags...)
			s.Operator.Run(s.ServerPath(), printing...).WantComplaint(badUsage, "start the server first")
			server := s.Operator.StartServer(flags...)
			id, password := s.ctl.Report("nodes").GetId(), strings.TrimSpace(s.Operator.Must(s.ServerPath(), printing...))
			files := []string{dir + "/http-password", dir + "/history.db"}
			s.wantMode(0o700, dir)
			s.wantMode(0o600, files...)
			server.Kill()

			s.Operator.Must("chmod", append([]string{"g+rw"}, files...)...) // as a kubelet does
			server = s.Operator.StartServer(flags...)
			s.wantMode(0o600, files...)
			s.wantStatus(http.StatusOK, lab.ServerURLWith(password), "/api/runs/"+id)

			s.Operator.Must("rm", files[0])
			server.Signal(syscall.SIGHUP)
			server.AwaitLog("read the HTTP secrets again")
			s.wantStatus(http.StatusUnauthorized, lab.ServerURLWith(password), "/")
			s.wantStatus(http.StatusOK, server.PageURL(), "/")
		})
	}
}

func TestServersThatShareAHostHaveAHistoryEach(t *testing.T) {
	s := newSite(t)
	s.Operator.StartServer()
	s.Operator.StartServer("--listen", ":9050")
	s.wantMode(0o600, ".local/state/probemesh/server-9048/history.db", ".local/state/probemesh/server-9050/history.db")
}

func TestThePageIsNeverOpenForWantOfAFolder(t *testing.T) {
	s := newSite(t)
	s.Operator.Must("mkdir", "sealed", "scratch")
	s.Operator.Must("mount", "-t", "tmpfs", "-o", "ro", "tmpfs", "sealed")
	s.refuses("--data-dir sealed", "cannot be written", "--data-dir")
	start := func(temporary string) *lab.Process {
		server := s.Operator.Start("env", "HOME=sealed", "TMPDIR="+temporary, s.ServerPath(), "--token-file", trust.OperatorFile, "--mesh", s.Seed)
		server.AwaitLog("msg=started")
		s.wantStatus(http.StatusOK, lab.ServerURL, "/metrics", "/readyz")
		s.wantStatus(http.StatusUnauthorized, lab.ServerURLWith(""), pageRoutes...)
		s.ctl.Run("runs").WantOutput("in memory", "--data-dir")
		s.ctl.Run("runs", "-o", "json").WantOutput(`"volatile": true`)
		return server
	}

	server := start("scratch")
	s.wantStatus(http.StatusOK, server.PageURL(), "/")
	server.Stop().WantStatus(0)
	s.Operator.Must("rmdir", "scratch") // It left nothing there.

	start("sealed").AwaitLog("nobody can open the page")
}
