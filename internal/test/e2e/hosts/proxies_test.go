package hosts

import (
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestProxies(t *testing.T) {
	const (
		proxy  = "HTTPS_PROXY=http://me:s3cr3t@proxy.example:3128"
		folder = "/run/systemd/system/containerd.service.d"
	)
	l := plainLab(t, 1, 2, 3)
	dropIn := func(k int, exceptions string) {
		l.Node(k).Must("sh", "-c", `mkdir -p "$0" && printf '[Service]\nEnvironment="%s" NO_PROXY=%s\n' "$1" "$2" >"$0/proxy.conf"`, folder, proxy, exceptions)
	}
	dropIn(1, "n1,n2,n3,"+lab.DataNetwork)
	dropIn(2, "n1,n2,n3,198.51.100.*")
	l.Node(3).Start("env", proxy, "no_proxy="+lab.DataNetwork, l.AgentPath(), "--token-file", "agent.token", "--join", l.Seed)
	l.Node(1).StartAgent()
	l.Node(2).StartAgent()
	l.Ctl().AwaitNodes(3)

	report := l.Ctl().Report("matrix", "--port", "6443", "--network", lab.DataNetwork).WantPass().WantWarnings(
		lab.Finding{Code: "proxy-intercept", Node: "n2", Text: "Add " + lab.DataNetwork + " to NO_PROXY"},
		lab.Finding{Code: "proxy-intercept", Node: "n3", Text: "Add n1,n2,n3 to NO_PROXY"})
	if strings.Contains(report.Run.Stdout, "s3cr3t") {
		t.Errorf("want no password:\n%s", report)
	}
	t.Log(l.Operator.Run(l.CtlPath(), "explain", l.WriteFile("report.json", report.Run.Stdout)).
		WantOutput(folder+"/proxy.conf", "HTTPS_PROXY=http://redacted@proxy.example:3128").Stdout)
}
