package watch

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

const rulesFolder = "../../../../deploy/prometheus/"

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%s: %v\n%s", cmd, err, output)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	lab.Need(t, "promtool")
	promtool(t, "", "test", "rules", rulesFolder+"alerts_test.yaml")
	tests := read(t, rulesFolder+"alerts_test.yaml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, rulesFolder+"alerts.yaml"), -1) {
		if !strings.Contains(tests, "alertname: "+alert[1]) {
			t.Errorf("%s has no test", alert[1])
		}
	}
}

func TestRulesAndManualAgreeWithWhatIsServed(t *testing.T) {
	lab.Need(t, "promtool")
	s := newSite(t, 1, 2)
	s.StartMesh()
	s.Node(2).Firewall(lab.Input).Reject(lab.TCP(6443))
	s.Operator.StartServer("--spec", s.writeSpec(allOn6443), "--every", "1h")
	s.awaitRuns(1)
	s.ctl.Run("runs").WantStatus(0)
	s.want(1, "grpc_server_handled_total", `grpc_method="ListRuns"`, `grpc_code="OK"`)

	served, manual := s.get("/metrics"), read(t, "../../../../docs/metrics.md")
	promtool(t, served, "check", "metrics")
	selector := regexp.MustCompile(`(probemesh_\w+)(?:\{(\w+="\w+")\})?`)
	for _, named := range selector.FindAllStringSubmatch(read(t, rulesFolder+"alerts.yaml")+manual, -1) {
		if !regexp.MustCompile(`(?m)^` + named[1] + `\b.*` + named[2]).MatchString(served) {
			t.Errorf("%s is not served", named[0])
		}
	}
	for _, metric := range regexp.MustCompile(`TYPE (probemesh_\w+)`).FindAllStringSubmatch(served, -1) {
		if !strings.Contains(manual, "`"+metric[1]+"`") {
			t.Errorf("the manual lacks %s", metric[1])
		}
	}
}
