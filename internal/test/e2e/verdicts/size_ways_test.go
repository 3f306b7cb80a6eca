package verdicts

import (
	"fmt"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestBlackHoleTowardsAUDPService(t *testing.T) {
	brokenAndSound(t, func(t *testing.T, broken bool) {
		l := lab.NewPlain(t, 3)
		for _, n := range l.Nodes() {
			n.ServeUDP(51820)
		}
		l.Node(3).Port("eth0").ToHost().Drop(narrowTo(1400, broken))

		wantErrorIf(broken, matrix(l, "51820/udp"), lab.Finding{Code: "mtu-blackhole", Node: "n3", Text: "1400"})
	})
}

const towardsN1 = `version: 1
networks: [%s/24]
nodes: [{name: n1, roles: [server]}, {name: n2, roles: [client]}, {name: n3, roles: [client]}]
rules: [{from: client, to: server, ports: [6443]}]
`

func checkTowardsN1(l *lab.Lab) lab.Report { return check(l, fmt.Sprintf(towardsN1, lab.Data(0))) }

func TestBlackHoleThatOnlyAnswersMeet(t *testing.T) {
	brokenAndSound(t, func(t *testing.T, broken bool) {
		l := lab.NewPlain(t, 3)
		l.Node(1).Port("eth0").FromHost().Drop(narrowTo(1400, broken))

		report := wantErrorIf(broken, checkTowardsN1(l), lab.Finding{Code: "mtu-blackhole", Node: "n1", Text: "1400"})
		if broken {
			wantNoPassInto(t, report, "n1")
		}
	})
}

func TestAnswersThatCannotBeSized(t *testing.T) {
	l := lab.NewPlain(t, 3)
	filterHost(l.Node(2), lab.Input, "iifname eth0 ct state new drop")
	filterHost(l.Node(3), lab.Input, "iifname eth0 tcp dport 9047 drop", "meta l4proto icmp meta length > 200 drop")

	report := checkTowardsN1(l).WantPass()
	if notes := strings.Join(report.GetNotes(), "\n"); !strings.Contains(notes, "size of answers was not checked from n1 to n2 and n3") {
		t.Errorf("want a note on the answers to both clients:\n%s", report)
	}
}

func TestBlackHoleOfOneProtocol(t *testing.T) {
	brokenAndSound(t, func(t *testing.T, broken bool) {
		l := lab.NewPlain(t, 3)
		for _, n := range l.Nodes() {
			n.ServeTCP(2379)
		}
		l.Node(2).Port("eth0").ToHost().Drop(lab.TCP(2379), narrowTo(1400, broken))

		wantErrorIf(broken, matrix(l, "2379,8472/udp"), lab.Finding{Code: "mtu-blackhole", Node: "n2"})
	})
}

// A host sends segments as large as its peer's handshake allows, so only a clamp on what it receives restrains it.
func TestBlackHoleBehindAClamp(t *testing.T) {
	brokenAndSound(t, func(t *testing.T, broken bool) {
		l, clamped := routed(t, 3), "ip saddr "
		if broken {
			clamped = "ip daddr "
		}
		filterHost(l.Router(), lab.Forward, clamped+lab.Routed(3)+" tcp flags syn tcp option maxseg size set 1300",
			"ip daddr "+lab.Routed(3)+" meta length > 1400 drop")

		report, hole := matrix(l, "6443"), lab.Finding{Code: "mtu-blackhole", Node: "n3"}
		if broken {
			report.WantErrors(hole)
		} else {
			report.WantWarnings(hole)
		}
	})
}
