package deploy

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// bootSystemd makes systemd the first process of new namespaces. It knows only the units in the lab's folder, so it
// starts nothing of the machine's.
const bootSystemd = `set -e
mount -t cgroup2 cgroup2 /sys/fs/cgroup
hostname >/etc/hostname
mkdir /run/units
cp units/* /run/units
exec env container=lab SYSTEMD_UNIT_PATH=/run/units /lib/systemd/systemd --unit=basic.target`

// machine is a host of the lab on which systemd runs.
type machine struct {
	*lab.Host
	t *testing.T
}

func TestUnitsRunUnderSystemd(t *testing.T) {
	if testing.Short() {
		t.Skip("the guest is slow, and left to make test-long")
	}
	lab.Need(t, "systemctl", "unshare", "nsenter", "pgrep", "nft")
	lab.InGuest(t, 30*time.Minute, func(l *lab.Lab) {
		l.Plain(1, 2)
		l.Node(1).StartAgent()
		l.Node(2).Nft("table inet site {\nchain guard {\ntype filter hook input priority 0\ntcp dport 6443 drop\n}\n}")
		installServices(t, l)
		m := boot(t, l, l.Node(2))
		m.must("systemctl", "start", agentUnit, serverUnit)
		m.awaitJournal(l, agentUnit, "msg=started")
		m.awaitJournal(l, serverUnit, "msg=started")

		// To name the rule and the kernel's reason, the agent needs its capabilities, and the system calls that go with them.
		ctl := m.Ctl("--server", "127.0.0.1")
		ctl.AwaitNodes(2)
		report := ctl.Report("matrix", "--network", lab.DataNetwork, "--port", "179,6443").
			WantErrors(lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Ingress, Text: "tcp dport 6443 drop"})
		if !found(report, lab.Finding{Node: "n2", Text: "NETFILTER_DROP"}) {
			t.Errorf("the agent could not ask the kernel:\n%s", report)
		}
		for _, token := range []string{"/run/probemesh-agent/agent.token", "/run/probemesh-server/operator.token"} {
			m.must("cat", token)
			m.run("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "cat", token).WantComplaint(1, "Permission denied")
		}

		password := strings.TrimSpace(m.must("cat", "/var/lib/probemesh/http-password"))
		m.must("systemctl", "reload", serverUnit)
		m.awaitJournal(l, serverUnit, "read the spec again")
		m.must("systemctl", "restart", serverUnit)
		l.Await("the history to be served again", func() bool { return ctl.Run("show", "latest").Status == 1 })
		if status, body := m.Get(lab.ServerURLWith(password)); status != http.StatusOK {
			t.Errorf("after a restart the page's password gets status %d: %s", status, body)
		}

		m.must("systemctl", "stop", agentUnit, serverUnit)
		if ended := m.must("systemctl", "show", "--value", "--property=Result", agentUnit, serverUnit); strings.Count(ended, "success") != 2 {
			t.Errorf("the units ended with %q", ended)
		}
		if left := m.must("find", "/run", "-name", "*.token"); left != "" {
			t.Errorf("the units left %s", left)
		}
	})
}

// installServices does as the packages and the manual do. What the guest writes is lost with it.
func installServices(t *testing.T, l *lab.Lab) {
	t.Helper()
	l.Operator.Must("install", l.AgentPath(), l.ServerPath(), "/usr/bin")
	l.Operator.Must("install", "-D", "-m", "600", "-t", "/etc/probemesh", "agent.token", "operator.token")
	for name, text := range map[string]string{
		"agent.env":      "PROBEMESH_JOIN=" + l.Seed,
		"server.env":     "PROBEMESH_MESH=" + l.Seed + "\nPROBEMESH_SPEC=/etc/probemesh/probemesh.yaml\nPROBEMESH_EVERY=1h",
		"probemesh.yaml": fmt.Sprintf("version: 1\nnetworks: [%s]\nrules: [{from: all, to: all, ports: [6443]}]", lab.DataNetwork),
	} {
		must(t, os.WriteFile("/etc/probemesh/"+name, []byte(text+"\n"), 0o644))
	}

	must(t, os.Mkdir(filepath.Join(l.Dir, "units"), 0o755))
	for _, unit := range []string{agentUnit, serverUnit} {
		l.WriteFile("units/"+unit, read(t, deployFolder, "systemd", unit))
	}
	for _, unit := range []string{"systemd-journald.service", "systemd-journald.socket"} {
		l.WriteFile("units/"+unit, read(t, "/lib/systemd/system", unit))
	}
	for _, target := range []string{"sysinit", "basic"} {
		l.WriteFile("units/"+target+".target", "[Unit]\nDefaultDependencies=no\nWants=systemd-journald.service\nAfter=systemd-journald.service\n")
	}
}

func boot(t *testing.T, l *lab.Lab, host *lab.Host) machine {
	t.Helper()
	host.Start("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--cgroup", "sh", "-c", bootSystemd)
	m := machine{host, t}
	l.Await("systemd to start", func() bool { return m.run("systemctl", "is-active", "basic.target").Status == 0 })
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(m.run("journalctl", "--unit", "probemesh-*"))
		}
	})
	return m
}

// run runs a program in systemd's namespaces.
func (m machine) run(command ...string) lab.Result {
	m.t.Helper()
	const enter = `exec nsenter --target "$(pgrep --oldest --exact systemd)" --mount --pid "$@"`
	return m.Run("sh", append([]string{"-c", enter, "sh"}, command...)...)
}

func (m machine) must(command ...string) string {
	m.t.Helper()
	return m.run(command...).WantStatus(0).Stdout
}

func (m machine) awaitJournal(l *lab.Lab, unit, text string) {
	m.t.Helper()
	l.Await(fmt.Sprintf("%s to log %q", unit, text), func() bool { return strings.Contains(m.run("journalctl", "--unit", unit).Stdout, text) })
}
