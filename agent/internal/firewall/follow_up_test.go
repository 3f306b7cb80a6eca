package firewall

import (
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Every ruleset here lets the SYN in and its answer out. The kernel must agree on all three packets.
func TestWhatFollowsAHandshake(t *testing.T) {
	const admitsNew, denies = "tcp dport 6443 ct state new accept", "counter drop"
	for name, c := range map[string]struct {
		rules map[string]string
		want  string
	}{
		"stateful, and denies by default": {input("ct state established,related accept", admitsNew, denies), "ACCEPT"},
		"stateless, by port":              {input("tcp dport 6443 accept", denies), "ACCEPT"},
		"refuses new flows without a SYN": {input("tcp flags & syn == 0 ct state new counter drop"), "ACCEPT"},
		"ufw":                             {map[string]string{iptables: testdata(t, "ufw.iptables")}, "ACCEPT"},
		"firewalld":                       {map[string]string{nft: testdata(t, "firewalld.nft")}, "ACCEPT"},

		"drops all but SYNs":       {input("tcp flags & syn == 0 counter drop"), "DROP by NFTABLES in inet t in: tcp flags ! syn drop"},
		"no rule for established":  {input(admitsNew, denies), "DROP by NFTABLES in inet t in: drop"},
		"iptables admits only SYN": {iptablesInput("-p tcp --syn --dport 6443 -j ACCEPT", "-j DROP"), "DROP by IPTABLES in ip filter INPUT: drop"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLab(t)
			for command, rules := range c.rules {
				l.host.run(command, rules)
			}
			ruleset, syn := l.snapshot(), l.probe("in tcp 6443 192.0.2.2")
			if !l.agreesExactly(ruleset, syn) || !l.agreesExactly(ruleset, answer(syn, pb.AnswerKind_ANSWER_KIND_ACCEPT)) {
				t.Fatal("the handshake is stopped")
			}
			passed := l.agreesExactly(ruleset, followUp(syn))
			if got := summary(ruleset.Trace(followUp(syn))); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
			if predicted := ruleset.Predict(followUp(syn)); (predicted == nil) != passed {
				t.Errorf("the kernel passes it: %t, and the prediction is %v", passed, predicted)
			}
		})
	}
}
