package verdicts

import (
	"fmt"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// The broken port loses the first probe of each of its paths, and the sound one a single probe.
func TestOutageDuringTheSweep(t *testing.T) {
	brokenAndSound(t, func(t *testing.T, broken bool) {
		const hosts, ports = 5, 2
		l := lab.NewPlain(t, hosts)
		lost := 1
		if broken {
			lost = (hosts - 1) * ports
		}
		filterPort(l, l.Node(4).Port("eth0"), toHost, fmt.Sprintf("tcp dport { 2379, 2380 } numgen inc mod 1000000 < %d drop", lost))

		report := wantErrorIf(broken, matrix(l, "2379,2380"), lab.Finding{Code: "packet-loss", Node: "n4"})
		if broken {
			wantNoPassInto(t, report, "n4")
		}
	})
}

// Both ports carry the handshakes of the sweep. The sound one then loses a single probe.
func TestPortGoesDarkAfterTheSweep(t *testing.T) {
	brokenAndSound(t, func(t *testing.T, broken bool) {
		const hosts = 4
		l := lab.NewPlain(t, hosts)
		for _, n := range l.Nodes() {
			n.ServeTCP(2379)
		}
		port := l.Node(2).Port("eth0")
		// Each peer's first flow either way is the sweep's.
		l.Fabric.Nft("table netdev cables {\nset swept { typeof ip saddr . tcp sport . tcp dport; flags dynamic; size " + fmt.Sprint(2*(hosts-1)) + "; }\n}")
		rules := []string{"meta protocol != ip accept", "add @swept { ip saddr . tcp sport . tcp dport } accept"}
		if broken {
			filterPort(l, port, toHost, append(rules, "drop")...)
		} else {
			filterPort(l, port, toHost, append(rules, "numgen inc mod 1000000 == 0 drop")...)
		}

		report := wantErrorIf(broken, matrix(l, "2379", "--no-stand-in"), lab.Finding{Node: "n2"})
		if broken {
			wantNoPassInto(t, report, "n2")
		}
	})
}

func TestLossyTrunkIsOneCause(t *testing.T) {
	brokenAndSound(t, func(t *testing.T, broken bool) {
		l, trunk := twoSwitches(t, 8, func(k int) bool { return k > 5 })
		period := 1_000_000
		if broken {
			period = 7
		}
		for _, hook := range []string{fromHost, toHost} {
			filterPort(l, trunk, hook, fmt.Sprintf("meta protocol ip numgen inc mod %d == 5 drop", period))
		}

		wantErrorIf(broken, matrix(l, "2379,4789/udp"), lab.Finding{Code: "packet-loss", Text: "n8"})
	})
}
