package causes

import (
	"slices"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// The client sees "connection refused", and the server has done nothing.
func TestClientsOwnFirewallRejects(t *testing.T) {
	l := flat(t, 3)
	l.Node(3).ServeTCP(22623)
	client := l.Node(1)
	client.Must("iptables-nft", "-N", "NO-IGNITION")
	client.Must("iptables-nft", "-A", "NO-IGNITION", "-p", "tcp", "--dport", "22623", "-j", "REJECT")
	client.Must("iptables-nft", "-A", "OUTPUT", "-j", "NO-IGNITION")
	matrix(l, "6443,22623").
		WantErrors(lab.Finding{Code: "firewall-block", Node: "n1", Direction: lab.Egress, Port: "22623/tcp", Text: "NO-IGNITION"})
}

func TestPortOpenedForTCPAlone(t *testing.T) {
	l := flat(t, 3)
	denyByDefault(l.Node(3), []port{{tcp, 7946}})
	report := matrix(l, "7946/tcp,7946/udp").
		WantErrors(lab.Finding{Code: "firewall-block", Node: "n3", Direction: lab.Ingress, Port: "7946/udp"})
	if slices.ContainsFunc(report.GetFindings(), lab.Finding{Port: "7946/tcp"}.Matches) {
		t.Errorf("TCP is blamed too:\n%s", report)
	}
}

// The node is joined and has no service, so even without a rule it answers with a reset.
func TestDropRejectResetAndClosedPort(t *testing.T) {
	t.Parallel()
	for word, c := range map[string]struct {
		verdict string
		not     []string
	}{
		"drop":   {drop, []string{"reject", "reset"}},
		"reject": {reject, []string{"drop", "reset"}},
		"reset":  {reset, []string{"drop"}},
	} {
		t.Run(word, func(t *testing.T) {
			l := flat(t, 3)
			l.Node(2).StartAgent("--state", "joined")
			filter(l.Node(2), lab.Input, "tcp dport 9345 "+c.verdict)
			report := matrix(l, "9345").WantErrors(lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Ingress, Port: "9345/tcp"})
			said := ownWords(report, "dport")
			has := func(text string) bool { return strings.Contains(said, text) }
			if !has(word) || slices.ContainsFunc(c.not, has) {
				t.Errorf("want %q and none of %q:\n%s", word, c.not, report)
			}
		})
	}
	t.Run("closed", func(t *testing.T) {
		l := flat(t, 3)
		l.Node(2).StartAgent("--state", "joined")
		resets := l.Node(2).Firewall(lab.Output).Count(lab.TCPReply(9345))
		matrix(l, "9345").WantPass()
		if resets.Packets() == 0 {
			t.Error("the closed port never answered")
		}
	})
}

// ownWords returns the messages and evidence, without the lines that quote a rule.
func ownWords(report lab.Report, quoted string) string {
	var lines []string
	for _, f := range report.GetFindings() {
		lines = append(append(lines, f.GetMessage()), f.GetEvidence()...)
	}
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, quoted) }), "\n")
}

var blockedAtN2 = lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Ingress, Port: "2380/tcp"}

func TestNftablesRuleIsNamed(t *testing.T) {
	l := flat(t, 3)
	l.Node(2).Nft(`table inet perimeter {
		chain innocent {
			tcp dport 2380 drop
		}
		chain storage_ports {
			tcp dport 2379 accept
			tcp dport 2370-2390 drop
		}
		chain arrivals {
			type filter hook input priority 0
			ip saddr 203.0.113.0/24 jump innocent
			iifname eth0 jump storage_ports
		}
	}`)
	report := matrix(l, "2379,2380").WantErrors(blockedAtN2)
	wantSaid(t, report, "perimeter", "storage_ports", "2370-2390", "nft ")
	if says(report, "innocent") {
		t.Errorf("a chain that no probe enters is blamed:\n%s", report)
	}
}

func blockWithIptables(h *lab.Host, program string) {
	h.Must(program, "-N", "STORAGE-PORTS")
	h.Must(program, "-A", "STORAGE-PORTS", "-p", "tcp", "--dport", "2379", "-j", "ACCEPT")
	h.Must(program, "-A", "STORAGE-PORTS", "-p", "tcp", "-m", "multiport", "--dports", "2379,2380,4001", "-j", "DROP")
	h.Must(program, "-A", "INPUT", "-m", "conntrack", "--ctstate", "NEW", "-j", "STORAGE-PORTS")
}

func TestIptablesRuleIsNamed(t *testing.T) {
	l := flat(t, 3)
	blockWithIptables(l.Node(2), "iptables-nft")
	wantSaid(t, matrix(l, "2379,2380").WantErrors(blockedAtN2), "filter", "STORAGE-PORTS", "4001", "iptables ")
}

func TestLegacyIptablesRuleIsNamed(t *testing.T) {
	l := flat(t, 3)
	lab.Need(t, "iptables-legacy")
	if tried := l.Node(2).Run("iptables-legacy", "-S"); tried.Status != 0 {
		t.Skipf("this kernel has no legacy iptables: %s", tried.Stderr)
	}
	blockWithIptables(l.Node(2), "iptables-legacy")
	l.Node(2).Nft("table inet innocent {\nchain unrelated {\ntype filter hook input priority 0\ntcp dport 23 drop\n}\n}")
	report := matrix(l, "2379,2380").WantErrors(blockedAtN2)
	if !says(report, "STORAGE-PORTS") || says(report, "innocent") || says(report, "unrelated") {
		t.Errorf("want the legacy rule named, and no other:\n%s", report)
	}
}
