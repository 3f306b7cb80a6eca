package causes

import (
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func nat(hook, rule string) string {
	return "table ip nat { chain " + hook + " { type nat hook " + hook + " priority 0; " + rule + "; }; }"
}

// Connecting succeeds in each of these, and no byte ever reaches the service.
func TestOnlyTheHandshakeGetsThrough(t *testing.T) {
	t.Parallel()
	t.Run("on the host", func(t *testing.T) {
		l := flat(t, 3)
		l.Node(2).ServeTCP(6443)
		l.Node(2).Firewall(lab.Input).Drop(lab.TCP(6443), lab.Established)
		matrix(l, "6443").WantErrors(lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Ingress, Text: "after the handshake"})
	})
	t.Run("in the network", func(t *testing.T) {
		l := routed(t, 3)
		l.Router().Firewall(lab.Forward).Drop(lab.From(lab.Routed(1)), lab.TCP(6443), lab.Established)
		acrossRacks(l, "6443").WantErrors(lab.Finding{Code: "network-block", Node: "n1", Text: "follows the handshake"})
	})
}

func TestBareSYNsPassAndConnectionsDoNot(t *testing.T) {
	l := routed(t, 3)
	for _, n := range l.Nodes() {
		n.ServeTCP(6443)
	}
	l.Router().Nft("table ip odd { chain through { type filter hook forward priority 0; ip saddr " + lab.Routed(1) +
		" tcp dport 6443 tcp option timestamp exists drop; }; }")
	acrossRacks(l, "6443").WantErrors(lab.Finding{Code: "network-block", Node: "n1", Direction: lab.Egress, Text: "bare SYN"})
}

func TestHostThatRewritesItsOwnSourcePortsIsSound(t *testing.T) {
	l := flat(t, 3)
	l.Node(1).ServeTCP(6443)
	l.Node(1).ServeUDP(8472)
	l.Node(2).Nft(nat("postrouting", "oifname eth0 masquerade fully-random"))
	matrix(l, "6443,8472/udp,30000-30003").WantPass()
}

func TestNATBeforeARealUDPService(t *testing.T) {
	l := routed(t, 3)
	for _, n := range l.Nodes() {
		n.ServeUDP(8472)
	}
	l.Router().Nft(nat("postrouting", "ip saddr "+lab.Routed(2)+" masquerade fully-random"))
	acrossRacks(l, "8472/udp").WantErrors(lab.Finding{Code: "source-mismatch", Node: "n2"})
}

func TestForwardedPortIsARealService(t *testing.T) {
	l := flat(t, 3)
	service := l.Node(2).ServeUDP(5353)
	l.Node(2).Nft(nat("prerouting", "udp dport 8301 redirect to :5353"))
	report := matrix(l, "8301/udp").WantWarnings(lab.Finding{Code: "firewall-block", Node: "n2", Text: "forwards 8301/udp"})
	if report.Paths().Unchecked != 4 || report.Paths().Failed != 0 || service.Received() != "" {
		t.Errorf("want 4 paths unchecked and no data handed over; the service got %q:\n%s", service.Received(), report)
	}
}

func TestRoutingRuleOnAPort(t *testing.T) {
	l := flat(t, 3)
	l.Node(1).Must("ip", "route", "add", lab.DataNetwork, "via", lab.Mgmt(254), "table", "7")
	l.Node(1).Must("ip", "rule", "add", "ipproto", "tcp", "dport", "6443", "table", "7")
	matrix(l, "6443,2379").WantErrors(lab.Finding{Code: "route-conflict", Node: "n1", Interface: "mgmt0", Text: "ip rule"})
}

func TestBlockedRangeIsNamedWhole(t *testing.T) {
	l := flat(t, 3)
	l.Node(2).Nft("table inet site { chain in { type filter hook input priority 0; tcp dport 30000-32767 drop; }; }")
	matrix(l, "30000-32767").WantErrors(lab.Finding{Code: "firewall-block", Node: "n2", Text: "drops 30000-32767/tcp"})
}

// With no other network, gossip and control have to cross the fault too.
func TestControlCrossesTheFaultThatItLooksFor(t *testing.T) {
	t.Parallel()
	for code, rule := range map[string]string{
		"flow-loss":     "meta l4proto tcp jhash th sport . th dport mod 2 seed 7 == 0 drop",
		"mtu-blackhole": "meta length > 1300 drop",
	} {
		t.Run(code, func(t *testing.T) {
			l := labOf(t, 3, func(l *lab.Lab, k ...int) { l.Managed(k[0]).Link("mgmt0").NoOffload() })
			l.Operator.Link("mgmt0").NoOffload()
			ctl := l.StartMesh()
			l.Fabric.Nft(`table netdev odd { chain in { type filter hook ingress device "` + l.Node(3).Port("mgmt0").Name + `" priority 0; ` + rule + "; }; }")
			ctl.Report("matrix", "--port", "6443").WantErrors(lab.Finding{Code: code, Node: "n3"})
		})
	}
}
