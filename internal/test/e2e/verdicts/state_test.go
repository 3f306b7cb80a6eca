package verdicts

import (
	"fmt"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// With nothing to answer on the port, a SYN draws the same reset from both.
func TestFirewallThatAdmitsOnlySYNs(t *testing.T) {
	brokenAndSound(t, func(t *testing.T, broken bool) {
		l := lab.NewPlain(t, 4)
		rules := []string{"iifname != eth0 accept", "tcp dport 2379 tcp flags & (syn | ack) == syn accept", "tcp sport 2379 accept"}
		if !broken {
			rules = append(rules, "ct state established,related accept")
		}
		filterHost(l.Node(3), lab.Input, append(rules, "drop")...)

		wantErrorIf(broken, matrix(l, "2379", "--no-stand-in"), lab.Finding{Code: "firewall-block", Node: "n3"})
	})
}

func TestRouterAdmitsIPIPOnlyAsAReply(t *testing.T) {
	brokenAndSound(t, func(t *testing.T, broken bool) {
		l := routed(t, 4)
		rules := []string{"ct state established,related accept", "tcp dport 179 accept"}
		if broken {
			rules = append(rules, "oifname rack3 drop")
		}
		filterHost(l.Router(), lab.Forward, append(rules, "meta l4proto 4 accept", "drop")...)

		wantErrorIf(broken, matrix(l, "179,ipip"), lab.Finding{Code: "network-block", Node: "n3", Port: "ipip"})
	})
}

// A handshake succeeds, and a router that has not seen its answer takes all that follows for invalid.
func TestStatefulRouterSeesOneDirection(t *testing.T) {
	t.Parallel()
	lab.Need(t, "nft")
	const first, second = 251, 252
	for name, c := range map[string]struct {
		stateful bool
		wayBack  int
	}{
		"broken":                  {true, second},
		"sound with one way":      {true, first},
		"sound and with no state": {false, second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			routers := map[int]*lab.Host{first: l.NewRouter("first"), second: l.NewRouter("second")}
			for i, gateway := range []int{first, c.wayBack} {
				k := i + 1
				rack := l.NewSwitch(fmt.Sprint("rack", k))
				for _, router := range []int{first, second} {
					routers[router].Plug(rack.Name, rack, fmt.Sprintf("198.18.%d.%d/24", k, router))
				}
				l.Managed(k).Plug("eth0", rack, lab.Routed(k)+"/24")
				l.Node(k).SetRoute(lab.Route{To: lab.RoutedNetwork, Via: fmt.Sprintf("198.18.%d.%d", k, gateway)})
			}
			if c.stateful {
				filterHost(routers[first], lab.Forward, "ct state invalid drop")
			}
			l.Node(2).ServeTCP(2379)

			// What the router makes of a flow depends on the order of its packets.
			for range 3 {
				report := check(l, "{version: 1, networks: ["+lab.RoutedNetwork+"], rules: [{from: n1, to: n2, ports: [2379], expect: serving}]}")
				wantErrorIf(c.stateful && c.wayBack == second, report, lab.Finding{Code: "network-block"})
			}
		})
	}
}
