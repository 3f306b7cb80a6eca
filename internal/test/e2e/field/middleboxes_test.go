package field

import (
	"fmt"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// behindRouter returns three nodes in racks of their own. n1 and n2 have a service on 6443.
func behindRouter(t *testing.T) *lab.Lab {
	t.Helper()
	t.Parallel()
	l := lab.New(t)
	l.Routed(1, 2, 3)
	for _, k := range []int{1, 2} {
		service := l.Node(k).ServeTCP(6443)
		t.Cleanup(func() {
			if clients := service.Clients(); len(clients) > 0 {
				t.Errorf("the service on n%d was handed connections from %v", k, clients)
			}
		})
	}
	return l
}

func addRoutedIPv6(l *lab.Lab) {
	l.Router().Sysctl("net.ipv6.conf.all.forwarding", "1")
	for i, n := range l.Nodes() {
		subnet := fmt.Sprintf("2001:db8:1:%d::", i+1)
		l.Router().Link(fmt.Sprint("rack", i+1)).AddAddress(subnet + "fe/64")
		n.Link("eth0").AddAddress(subnet + "1/64")
		n.SetRoute(lab.Route{To: "::/0", Via: subnet + "fe"})
	}
}

func acrossRouter(ctl lab.Ctl) lab.Report {
	return ctl.Report("matrix", "--port", "6443", "--interface", "eth0")
}

func rewriteOnRouter(l *lab.Lab, rules ...string) {
	l.Router().Nft("table inet scrub { chain through { type filter hook forward priority 10; " + strings.Join(rules, "; ") + "; }; }")
}

func proxySYNs(h *lab.Host, hook string) {
	h.Nft(`table inet guard {
		chain raw { type filter hook prerouting priority -300; iifname != lo tcp dport 6443 tcp flags syn notrack; }
		chain proxy { type filter hook ` + hook + ` priority -10
			tcp dport 6443 ct state invalid,untracked synproxy mss 1460 wscale 7 timestamp sack-perm
			ct state invalid drop; }; }`)
	h.Sysctl("net.netfilter.nf_conntrack_tcp_loose", "0")
}

const (
	clampMSS      = "tcp flags syn tcp option maxseg size set 536"
	stripOptions  = "tcp flags syn reset tcp option maxseg reset tcp option timestamp reset tcp option sack-perm"
	rewriteWindow = "tcp flags syn tcp window set 8192"
	// Flipping the top bit adds the same to every number.
	renumber = "tcp dport 6443 tcp sequence set tcp sequence ^ 0x80000000; tcp sport 6443 tcp ackseq set tcp ackseq ^ 0x80000000"
)

func TestRewrittenHandshakes(t *testing.T) {
	t.Parallel()
	for name, rules := range map[string][]string{
		"clamped":       {clampMSS},
		"scrubbed":      {stripOptions, renumber},
		"no mark stays": {clampMSS, rewriteWindow, renumber},
	} {
		t.Run(name, func(t *testing.T) {
			l := behindRouter(t)
			addRoutedIPv6(l)
			rewriteOnRouter(l, rules...)
			ctl := l.StartMesh()
			acrossRouter(ctl).WantPass()

			l.Node(2).Firewall(lab.Input).Drop(lab.TCP(6443))
			acrossRouter(ctl).WantErrors(lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Ingress})
		})
	}
}

func TestBlackHoleBehindRenumbering(t *testing.T) {
	l := behindRouter(t)
	rewriteOnRouter(l, renumber, "ip daddr "+lab.Routed(2)+" meta length > 1400 drop")
	acrossRouter(l.StartMesh()).WantErrors(lab.Finding{Code: "mtu-blackhole", Node: "n2", Text: "1400"})
}

func TestSYNProxy(t *testing.T) {
	l := behindRouter(t)
	addRoutedIPv6(l)
	proxySYNs(l.Router(), "forward")
	// What the proxy sends on bears no mark, so only its flow keeps it from the services.
	l.Router().Nft("table inet own { chain out { type filter hook postrouting priority 200; " + clampMSS + " tcp dport 6443 tcp window set 8192; }; }")
	ctl := l.StartMesh()
	acrossRouter(ctl).WantPass().WantPaths(lab.Paths{Passed: 12})

	l.Node(2).Firewall(lab.Input).Drop(lab.TCP(6443))
	l.Node(3).Port("eth0").ToHost().Drop(lab.TCP(6443))
	acrossRouter(ctl).WantErrors(
		lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Ingress},
		lab.Finding{Code: "network-block", Node: "n3", Direction: lab.Ingress})
}

func TestBlackHoleBehindSYNProxy(t *testing.T) {
	l := behindRouter(t)
	proxySYNs(l.Router(), "forward")
	l.Node(2).Port("eth0").ToHost().Drop(lab.LongerThan(1400))
	acrossRouter(l.StartMesh()).WantErrors(lab.Finding{Code: "mtu-blackhole", Node: "n2"})
}

func TestAnswersLostBehindSYNProxy(t *testing.T) {
	l := behindRouter(t)
	proxySYNs(l.Router(), "forward")
	l.Router().Nft("table inet lose { chain in { type filter hook prerouting priority -400; ip saddr " + lab.Routed(2) + " tcp sport 6443 drop; }; }")
	ctl, lost := l.StartMesh(), lab.Finding{Code: "network-block", Node: "n2", Text: "answers"}
	acrossRouter(ctl).WantErrors(lost)
	// After a second the kernel repeats its SYN, which the proxy acknowledges without opening its window.
	ctl.Report("matrix", "--port", "6443", "--interface", "eth0", "--probe-timeout", "1500ms").WantErrors(lost)
}

func TestSYNProxyOnTheHost(t *testing.T) {
	l := behindRouter(t)
	proxySYNs(l.Node(2), "input")
	ctl := l.StartMesh()
	acrossRouter(ctl).WantPass()

	l.Node(2).Firewall(lab.Input).Drop(lab.TCP(6443))
	acrossRouter(ctl).WantErrors(lab.Finding{Code: "firewall-block", Node: "n2"})
}

func TestSYNProxyBeforeAServiceThatCannotBeShielded(t *testing.T) {
	l := behindRouter(t)
	proxySYNs(l.Router(), "forward")
	l.Node(2).Withhold(lab.BPF, lab.SysAdmin)
	l.Node(3).Withhold(lab.BPF, lab.SysAdmin)
	acrossRouter(l.StartMesh()).WantPaths(lab.Paths{Passed: 4, Unchecked: 2})
}

func TestMiddleboxThatAnswersInANodesPlace(t *testing.T) {
	l := behindRouter(t)
	l.Router().ServeTCP(6443)
	l.Router().Nft("table ip nat { chain in { type nat hook prerouting priority 0; ip daddr " + lab.Routed(2) + " tcp dport 6443 redirect; }; }")
	acrossRouter(l.StartMesh()).WantErrors(lab.Finding{Code: "network-block", Node: "n2", Text: "in its place"})
}
