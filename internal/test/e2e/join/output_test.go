package join

import (
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestUFWOnEveryHostIsOneCause(t *testing.T) {
	lab.Need(t, "ufw")
	l := lab.NewPlain(t, 3)
	for _, node := range l.Nodes() {
		node.Must("sh", "-ec", ownEtc+`sed -i 's/^IPT_SYSCTL=.*/IPT_SYSCTL=/' /etc/default/ufw
			sed -i 's/^LOGLEVEL=.*/LOGLEVEL=off/' /etc/ufw/ufw.conf
			ufw allow in on mgmt0; ufw --force enable`)
	}
	inventory := l.WriteFile("hosts.ini", "[control_plane]\nn1\n[workers]\nn2\nn3\n")
	report := l.StartMesh().Report("check", "--profile", "kubeadm,flannel", "-i", inventory, "--network", lab.DataNetwork)
	saved := l.WriteFile("report.json", report.Run.Stdout)
	shown := func(format string) string {
		return l.Operator.Run(l.CtlPath(), "explain", saved, "-o", format).WantStatus(1).Stdout
	}

	text := shown("text")
	verdict, _, _ := strings.Cut(text, "\n")
	if !strings.Contains(verdict, "1 cause on 3 nodes") || strings.Count(text, "→") != 1 || strings.Count(text, "# as root on") != 3 {
		t.Errorf("want one cause, with each node's commands:\n%s", text)
	}
	if junit := shown("junit"); strings.Count(junit, "<failure") != 2 {
		t.Errorf("want the verdict and the cause to fail:\n%s", junit)
	}
}
