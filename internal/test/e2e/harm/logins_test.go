package harm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/rpc"
)

// enableUFW gives the host a configuration of its own, which the machine never sees.
func enableUFW(node *lab.Host, commands ...string) {
	node.Must("unshare", "--mount", "sh", "-ec", `mkdir /run/upper /run/work
		mount -t overlay -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work ufw /etc
		sed -i 's/^IPT_SYSCTL=.*/IPT_SYSCTL=/' /etc/default/ufw
		ufw logging off; ufw `+strings.Join(commands, "; ufw ")+`; ufw --force enable`)
}

// countSYNs counts what one node's cable carries to a port of another.
func countSYNs(l *lab.Lab, from, to int, port uint16) *lab.Rule {
	return l.Node(from).Port("eth0").FromHost().Count(lab.To(lab.Data(to)), lab.TCP(port), lab.SYN)
}

func TestSSHBehindUFWLocksNobodyOut(t *testing.T) {
	lab.Need(t, "ufw")
	l := lab.NewPlain(t, 3)
	for _, node := range l.Nodes() {
		node.StartSSHD(22, "mount --bind /dev/null /bin/gzip") // Compressing is slow under the race detector.
		enableUFW(node, "allow in on mgmt0", "limit 22/tcp")
	}
	l.WriteFile("config", fmt.Sprintf("User %s\nIdentityFile %s\nUserKnownHostsFile %s\nIdentitiesOnly yes\n", lab.Admin, lab.SSHKey, lab.KnownHosts))
	syns := countSYNs(l, 1, 2, 22)

	// The fourth has to wait, unless the first three were slow.
	for run := 1; run <= 4; run++ {
		before := syns.Packets()
		report := l.Operator.Run(l.CtlPath(), "matrix", "--ssh-config", "config", "--ssh", lab.Mgmt(1)+","+lab.Mgmt(2)+","+lab.Mgmt(3), dataNetwork, "-o", "json").
			Report().WantPass().WantPaths(lab.Paths{Passed: 6})
		if sent := syns.Packets() - before; sent != 1 || !hasNote(report, "Rare loss was not sought") {
			t.Errorf("run %d sent %d SYNs, with the notes %q", run, sent, report.GetNotes())
		}
	}

	for range 2 {
		if !l.Node(1).Connects(lab.Data(2), 22) {
			t.Error("n1 is locked out of n2")
		}
	}
}

func TestCountedPortGetsTwoSYNsAtMost(t *testing.T) {
	const metered = `table inet guard { set busy { type ipv4_addr; flags dynamic; timeout 1m; }
		chain in { type filter hook input priority 0; tcp dport 6443 ct state new update @busy { ip saddr limit rate over 8/minute burst 8 packets } drop; }; }`
	for name, test := range map[string]struct {
		port    uint16
		ruleset string
		fault   func(*lab.Lab)
		want    []lab.Finding
	}{
		"login port": {port: 22},
		"meter":      {port: 6443, ruleset: metered},
		"blocked": {port: 22, ruleset: `table inet guard { chain in { type filter hook input priority 0; tcp dport 22 drop; }; }`,
			want: []lab.Finding{{Code: "firewall-block", Node: "n2", Port: "22/tcp"}}},
		"blocked on the way": {port: 22, fault: func(l *lab.Lab) { l.Node(2).Port("eth0").ToHost().Drop(lab.TCP(22)) },
			want: []lab.Finding{{Code: "network-block", Node: "n2", Port: "22/tcp"}}},
		"black hole": {port: 22, fault: func(l *lab.Lab) { l.Node(2).Port("eth0").ToHost().Drop(lab.LongerThan(1400)) },
			want: []lab.Finding{{Code: "mtu-blackhole", Node: "n2"}}},
	} {
		t.Run(name, func(t *testing.T) {
			l := lab.NewPlain(t, 3)
			l.Node(2).ServeTCP(test.port)
			if test.ruleset != "" {
				l.Node(2).Nft(test.ruleset)
			}
			if test.fault != nil {
				test.fault(l)
			}
			syns := countSYNs(l, 1, 2, test.port)

			// A socket would send its SYN again several times within this patience.
			report := l.StartMesh().Report("matrix", "--port", fmt.Sprint(test.port), dataNetwork, "--probe-timeout", "4s")

			if test.want == nil {
				report.WantPass().WantPaths(lab.Paths{Passed: 6})
			} else {
				report.WantErrors(test.want[0])
			}
			if sent := syns.Packets(); sent < 1 || sent > 2 {
				t.Errorf("n1 sent %d SYNs", sent)
			}
		})
	}
}

func TestLoginPortAloneIsNotPassedOverABlackHole(t *testing.T) {
	for name, hole := range map[string]bool{"sound": false, "black hole": true} {
		t.Run(name, func(t *testing.T) {
			l := lab.NewPlain(t, 3)
			for _, node := range l.Nodes() {
				node.ServeTCP(22)
				node.Port("eth0").ToHost().Drop(lab.TCP(rpc.AgentPort))
				node.Port("eth0").ToHost().Drop(lab.ICMP)
			}
			if hole {
				l.Node(2).Port("eth0").ToHost().Drop(lab.LongerThan(1400))
			}
			syns := countSYNs(l, 1, 2, 22)

			report := l.StartMesh().Report("matrix", "--port", "22", dataNetwork)

			if hole && report.Run.Status == 0 {
				t.Errorf("it passed:\n%s", report)
			} else if !hole {
				report.WantPass()
			}
			if syns.Packets() != 2 || !hasNote(report, "faults of one slave") {
				t.Errorf("n1 sent %d SYNs, and the notes are %q", syns.Packets(), report.GetNotes())
			}
		})
	}
}
