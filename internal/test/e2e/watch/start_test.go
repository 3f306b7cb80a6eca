package watch

import (
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

const httpPort = 9049

func (s site) refuses(flags string, texts ...string) {
	s.t.Helper()
	s.Operator.Run(s.ServerPath(), slices.Concat([]string{"--token-file", trust.OperatorFile, "--mesh", s.Seed}, strings.Fields(flags))...).
		WantComplaint(badUsage, texts...)
}

func TestMistakesAreRefusedAtTheStart(t *testing.T) {
	s := newSite(t)
	s.writeSpec(allOn6443)
	s.WriteFile("bad.yaml", "version: 1\nrulez: []")
	for flags, complaint := range map[string]string{
		"--every 1m":                 "give --spec",
		"--stand-in":                 "give --spec",
		"--spec=":                    "--spec is empty",
		"--spec -":                   "give a file",
		"--spec none.yaml":           "none.yaml",
		"--spec bad.yaml":            "bad.yaml:2",
		"-f spec.yaml --every 0s":    "want 1s or more",
		"-f spec.yaml --timeout 0s":  "above zero",
		"-f spec.yaml --sample 0":    "number of peers",
		"-f spec.yaml --fail-on all": "error or warning",
		"--data-dir=":                "--data-dir is empty",
		"--data-dir spec.yaml":       "spec.yaml",
		"--keep-runs 0":              "1 or more",
		"--keep-size 500":            "such as 500MB",
		"--keep-size lots":           "such as 500MB",
		"--http-listen :9049":        "--http-password-file",
	} {
		s.refuses(flags, complaint)
	}
}

func TestFlagsThatDoNothingAreNamed(t *testing.T) {
	newSite(t).Operator.StartServer("--sample", "8").AwaitLog("--sample does nothing without --spec")
}

func TestOnlyAnHTTPPortThatWasAskedForMustBeFree(t *testing.T) {
	s := newSite(t)
	server := s.Operator.StartServer("--http-listen", "off")
	if s.Operator.Listening("tcp", httpPort) {
		t.Error("it listens for HTTP all the same")
	}
	server.Stop().WantStatus(0)

	s.Operator.Listen("127.0.0.1", httpPort)
	s.refuses("--http-listen 127.0.0.1:9049", "in use", "--http-listen")
	s.Operator.StartServer().AwaitLog("going on without the page")
	s.ctl.Run("runs").WantStatus(0)
}

func TestAGivenPasswordGuardsTheMetricsToo(t *testing.T) {
	s := newSite(t)
	const first, second = "the-first-password", "the-second-password"
	server := s.Operator.StartServer("--http-password-file", s.WriteFile("password", first))
	wantStatus := func(want int, password string, paths ...string) {
		t.Helper()
		s.wantStatus(want, lab.ServerURLWith(password), paths...)
	}
	wantStatus(http.StatusOK, "", "/healthz", "/readyz")
	wantStatus(http.StatusUnauthorized, "", "/", "/metrics", latestRun)

	s.WriteFile("password", "short")
	server.Signal(syscall.SIGHUP)
	server.AwaitLog("keeping the old HTTP secrets")
	wantStatus(http.StatusOK, first, "/", "/metrics")

	s.WriteFile("password", second)
	server.Signal(syscall.SIGHUP)
	server.AwaitLog("read the HTTP secrets again")
	wantStatus(http.StatusUnauthorized, first, "/metrics")
	wantStatus(http.StatusOK, second, "/metrics")
}
