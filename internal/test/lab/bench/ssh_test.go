package bench

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// BenchmarkSSH times a run on hosts that have only sshd, from the command to its report, beside a
// plain login to all of them at once.
func BenchmarkSSH(b *testing.B) {
	l := rack(b, size(b, "LOGINS", 50))
	var hosts []string
	for i, node := range l.Nodes() {
		node.StartSSHD(22)
		hosts = append(hosts, lab.Mgmt(i+1))
	}
	l.WriteFile("config", strings.Join([]string{"User " + lab.Admin, "IdentityFile " + lab.SSHKey, "IdentitiesOnly yes",
		"UserKnownHostsFile " + lab.KnownHosts, "GlobalKnownHostsFile /dev/null", ""}, "\n"))

	logIn := func() {
		var logins []*lab.Process
		for _, host := range hosts {
			logins = append(logins, l.Operator.Start("ssh", "-F", "config", host, "true"))
		}
		for _, login := range logins {
			login.Wait().WantStatus(0)
		}
	}
	run := func(command string, flags ...string) lab.Report {
		args := slices.Concat([]string{command, "--ssh", strings.Join(hosts, ","), "--ssh-config", "config", "-o", "json"}, flags)
		return l.Operator.Start(l.CtlPath(), args...).Wait().Report()
	}
	matrix := func() { run("matrix", "--port", portList).WantPass() }

	logIn()
	var plain time.Duration
	b.Run("ssh-true", func(b *testing.B) { plain = median(b, logIn) })
	race := func(name string, f func(*testing.B)) {
		b.Run(name, func(b *testing.B) {
			if took := median(b, func() { f(b) }); plain > 0 {
				b.ReportMetric(took.Seconds()/plain.Seconds(), "x-ssh-true")
			}
		})
	}
	race("nodes", func(*testing.B) { run("nodes").Run.WantStatus(0) })
	race("cold/matrix", func(b *testing.B) {
		forgetNeighbours(b, l)
		matrix()
	})
	race("warm/matrix", func(*testing.B) { matrix() })
}
