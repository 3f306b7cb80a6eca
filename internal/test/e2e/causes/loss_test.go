package causes

import (
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestOneOfFourEqualPathsIsDead(t *testing.T) {
	l := routed(t, 3)
	l.Node(1).ServeTCP(2379)
	filter(l.Router(), lab.Forward, "ip daddr "+lab.Routed(1)+" "+oneFlowIn(4, v4)+" drop")
	if !l.Node(2).SometimesConnects(lab.Routed(1), 2379) {
		t.Fatal("the fault is not there")
	}
	acrossRacks(l, "2379").WantErrors(lab.Finding{Code: "flow-loss", Node: "n1"})
}

// Each of these loses some probes and not others. Only repeating them, and slowly, tells which it is.
func TestKindsOfPartialLoss(t *testing.T) {
	t.Parallel()
	inNetwork := func(l *lab.Lab, rule string) { filterCable(l, l.Node(2).Port("eth0"), toHost, rule) }
	onHost := func(l *lab.Lab, rule string) { filter(l.Node(2), lab.Input, "iifname eth0 "+rule) }
	const requests = "tcp dport 2379 "
	const overLimit = "tcp flags syn limit rate over 20/second burst 5 packets"
	for name, c := range map[string]struct {
		plant       func(*lab.Lab, string)
		match, code string
	}{
		"flows in the network":  {inNetwork, "meta protocol ip " + oneFlowIn(3, v4), "flow-loss"},
		"random in the network": {inNetwork, randomly(30), "packet-loss"},
		"limit in the network":  {inNetwork, overLimit, "rate-limit"},
		// What a host's own rule drops is a firewall-block, unless the rule is a limit.
		"flows on a host":  {onHost, oneFlowIn(3, v4), "firewall-block"},
		"random on a host": {onHost, randomly(30), "firewall-block"},
		"limit on a host":  {onHost, overLimit, "rate-limit"},
	} {
		t.Run(name, func(t *testing.T) {
			l := flat(t, 4)
			c.plant(l, requests+c.match+" drop")
			report, want := matrix(l, "2379"), lab.Finding{Code: c.code, Node: "n2"}
			if c.code == "rate-limit" {
				report.WantWarnings(want).WantPass()
			} else {
				report.WantErrors(want)
			}
		})
	}
}

func TestOneLostPacketIsNoFinding(t *testing.T) {
	t.Parallel()
	for _, p := range []port{{tcp, 2379}, {udp, 4789}, {protocol: icmp}} {
		t.Run(string(p.protocol), func(t *testing.T) {
			l := flat(t, 3)
			cable := l.Node(2).Port("eth0")
			filterCable(l, cable, toHost, p.requests(v4)+" numgen inc mod 1000000 == 0 counter drop")
			matrix(l, p.String()).WantPass()
			l.Fabric.Run("nft", "list", "table", "netdev", "cables").WantOutput("counter packets 1 ")
		})
	}
}
