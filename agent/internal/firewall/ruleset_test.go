package firewall

import (
	"bytes"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// loadServices gives the host a chain for each of some Services, and a NodePort that leads to the last.
func (l *lab) loadServices(count int) {
	l.t.Helper()
	var chains, list strings.Builder
	for i := range count {
		fmt.Fprintf(&chains, "chain service%d { counter; counter; counter; counter; meta l4proto tcp dnat to 10.244.0.%d:80; }\n", i, i)
		fmt.Fprintf(&list, "ip daddr 10.96.0.%d jump service%[1]d\n", i)
	}
	l.host.run(nft, fmt.Sprintf(`table ip t {
		%s
		chain in { type filter hook input priority 0; ct state invalid drop; }
		chain pre { type nat hook prerouting priority -100
			%stcp dport 30080 jump service%d
		}
	}
	`, &chains, &list, count-1))
}

func countingReplies(kernel rules.Kernel, count *int) kernelFunc {
	return func(question rules.Question, take func(rules.Message) error) error {
		return kernel.Ask(question, func(reply rules.Message) error {
			*count++
			return take(reply)
		})
	}
}

func wantAction(t *testing.T, ruleset *Ruleset, p Packet, want pb.FirewallAction) {
	t.Helper()
	if got := ruleset.Trace(p); got.GetAction() != want {
		t.Errorf("got %s, want %s", summary(got), want)
	}
}

func TestOnlyTheChainsInThePacketsWayAreRead(t *testing.T) {
	const services, others = 40, 20
	l := newLab(t)
	l.loadServices(services)
	var replies int
	ruleset := rulesetOf(t, countingReplies(l.open().kernel, &replies))
	wantAction(t, ruleset, l.probe("in tcp 30080 192.0.2.2"), pb.FirewallAction_FIREWALL_ACTION_REDIRECT)
	wantAction(t, ruleset, l.probe("in tcp 30081 192.0.2.2"), pb.FirewallAction_FIREWALL_ACTION_ACCEPT)
	if limits := ruleset.SourceLimits([]Packet{l.probe("in tcp 22 192.0.2.2")}); limits != nil {
		t.Errorf("got the limits %v", limits)
	}
	if most := 2*services + others; replies > most { // Each has its name in the list of chains, and its rule in the base chain.
		t.Errorf("the kernel gave %d replies, want at most %d", replies, most)
	}
}

// The old base chain with the new state of the other would let the packet through.
func TestAnswerIsOfOneGeneration(t *testing.T) {
	l := newLab(t)
	l.host.run(nft, "table ip t { chain old { drop; }; chain in { type filter hook input priority 0; tcp dport 80 jump old; }; }\n")
	ruleset := l.open()
	wantAction(t, ruleset, l.probe("in tcp 81 192.0.2.2"), pb.FirewallAction_FIREWALL_ACTION_ACCEPT)
	l.host.run(nft, "flush table ip t; delete chain ip t old; add chain ip t new; add rule ip t new drop; add rule ip t in tcp dport 80 jump new\n")
	if got := ruleset.Trace(l.probe("in tcp 80 192.0.2.2")); got.GetChain() != "new" {
		t.Errorf("got %s, want the drop in the new chain", summary(got))
	}
}

func (l *lab) wantUnread(ruleset *Ruleset, why string) {
	l.t.Helper()
	syn := l.probe("in tcp 6443 192.0.2.2")
	if got := ruleset.Trace(syn); got.GetAction() != pb.FirewallAction_FIREWALL_ACTION_UNSPECIFIED || !strings.Contains(got.GetDoubt(), why) {
		l.t.Errorf("got %s, want the doubt %q", summary(got), why)
	}
	if limits := ruleset.SourceLimits([]Packet{syn}); ruleset.Unread() == nil || len(limits) != 1 || limits[0].GetAllowed() != 0 {
		l.t.Errorf("got the limits %v and the error %v, want an unknown limit and an error", limits, ruleset.Unread())
	}
}

func TestRulesThatNeverRestAreUnread(t *testing.T) {
	l := newLab(t)
	l.host.run(nft, "table ip t { chain in { type filter hook input priority 0; accept; }; }\n")
	kernel := l.open().kernel
	l.wantUnread(rulesetOf(t, kernelFunc(func(question rules.Question, take func(rules.Message) error) error {
		return kernel.Ask(question, func(reply rules.Message) error {
			if strings.Contains(string(reply), "immediate") {
				l.host.run(nft, "add table ip passing; delete table ip passing\n")
			}
			return take(reply)
		})
	})), "changed during each of 10 attempts")
}

func TestEndlessRulesAreUnread(t *testing.T) {
	l := newLab(t)
	l.host.run(nft, "table ip t { chain in { type filter hook input priority 0; accept; }; }\n")
	kernel := l.open().kernel
	l.wantUnread(rulesetOf(t, kernelFunc(func(question rules.Question, take func(rules.Message) error) error {
		return kernel.Ask(question, func(reply rules.Message) error {
			for repeats := strings.Contains(string(reply), "immediate"); ; {
				if err := take(reply); err != nil || !repeats {
					return err
				}
			}
		})
	})), "more than 500000 rules")
}

// inflating makes the kernel give a million wherever an attribute of some kind has a number.
func inflating(kernel rules.Kernel, kind int, number uint32) kernelFunc {
	attribute := func(n uint32) []byte { return nl.NewRtAttr(kind, nl.BEUint32Attr(n)).Serialize() }
	return func(question rules.Question, take func(rules.Message) error) error {
		return kernel.Ask(question, func(reply rules.Message) error {
			return take(bytes.ReplaceAll(reply, attribute(number), attribute(1_000_000)))
		})
	}
}

func TestWhatIsTooLargeIsRefusedByItsCount(t *testing.T) {
	const chains, rulesInChain, jumps = 77, 1234, 1233
	l := newLab(t)
	var text strings.Builder
	for i := range chains - 1 {
		fmt.Fprintf(&text, "chain short%d {}\n", i)
	}
	l.host.run(nft, "table ip t {\n"+text.String()+"chain in { type filter hook input priority 0\n"+strings.Repeat("jump short0\n", jumps)+"drop\n}\n}\n")
	l.wantUnread(rulesetOf(t, inflating(l.open().kernel, unix.NFTA_TABLE_USE, chains)), "more than 300000 chains")
	l.wantUnread(rulesetOf(t, inflating(l.open().kernel, unix.NFTA_CHAIN_USE, rulesInChain)), "the chain in has more than 100000 rules")
	wantAction(t, rulesetOf(t, inflating(l.open().kernel, unix.NFTA_CHAIN_USE, jumps)), l.syn(22, peer4), pb.FirewallAction_FIREWALL_ACTION_DROP)
}

func TestUnchangedRulesAreReadOnce(t *testing.T) {
	l := newLab(t)
	l.loadServices(3)
	firstRule := func() *rules.Rule {
		ruleset := l.open()
		defer ruleset.Close()
		wantAction(t, ruleset, l.probe("in tcp 22 192.0.2.2"), pb.FirewallAction_FIREWALL_ACTION_ACCEPT)
		return ruleset.tables[0].BaseChains[0].Rules()[0]
	}
	l.await("a rule to be handed on", func() bool { // On a busy machine, one may expire first.
		earlier := firstRule()
		return firstRule() == earlier
	})
}

func TestLaterRulesetSeesWhatHasChanged(t *testing.T) {
	const filter = "chain in { type filter hook input priority 0; "
	for name, prepare := range map[string]func(l *lab) (openWay func()){
		"a rule": func(l *lab) func() {
			l.host.run(nft, "table ip t { "+filter+"drop; }; }\n")
			return func() { l.host.run(nft, "insert rule ip t in accept\n") }
		},
		"a legacy rule": func(l *lab) func() {
			l.host.run(legacy, filterTable("-A INPUT -j DROP"))
			return func() { l.host.run(legacy, filterTable("-A INPUT -j ACCEPT")) }
		},
		"an ipset": func(l *lab) func() {
			l.host.run("ipset restore", "create banned hash:ip\nadd banned 192.0.2.2\n")
			l.host.run(iptables, filterTable("-A INPUT -m set --match-set banned src -j DROP"))
			return func() { l.host.run("ipset flush banned", "") }
		},
		"a set that packets fill": func(l *lab) func() {
			l.host.run(nft, "table ip t { set knocked { type ipv4_addr; flags dynamic; }; "+filter+
				"udp dport 7 add @knocked { ip saddr }; ip saddr != @knocked drop; }; }\n")
			return func() {
				l.send(l.probe("in udp 7 192.0.2.2"))
				l.await("the knock", func() bool { return strings.Contains(l.host.run("nft list set ip t knocked", ""), "192.0.2.2") })
			}
		},
		"a table that its process took with it": func(l *lab) func() { return l.ownTable(filter + "drop; }") },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			openWay := prepare(l)
			earlier := l.open()
			wantAction(t, earlier, l.probe("in tcp 22 192.0.2.2"), pb.FirewallAction_FIREWALL_ACTION_DROP)
			earlier.Close()
			openWay()
			wantAction(t, l.open(), l.probe("in tcp 22 192.0.2.2"), pb.FirewallAction_FIREWALL_ACTION_ACCEPT)
		})
	}
}

// ownTable has a process hold a table, and returns what ends the process.
func (l *lab) ownTable(content string) (end func()) {
	l.t.Helper()
	owner := exec.Command("nft", "--interactive")
	commands, err := owner.StdinPipe()
	if err != nil {
		l.t.Fatal(err)
	}
	l.host.must(owner.Start)
	end = func() {
		commands.Close()
		_ = owner.Wait() // It fails when it is repeated.
	}
	l.t.Cleanup(end)
	fmt.Fprintf(commands, "table ip owned { flags owner; %s; }\n", content)
	l.await("the table", func() bool { return strings.Contains(l.host.run("nft list tables", ""), "owned") })
	return end
}

// longChain returns rules for so many other addresses that those after them may be left unread.
func longChain(format string, last ...string) (lines []string) {
	for i := range 100 {
		lines = append(lines, fmt.Sprintf(format, i+1))
	}
	return append(lines, last...)
}

func TestLongChainHasItsRulesForEachDestination(t *testing.T) {
	for _, loader := range []string{iptables, legacy, ip6tables, legacy6} {
		t.Run(loader, func(t *testing.T) {
			others, peer, second, network := "-A OUTPUT -d 10.96.0.%d -j DROP", peer4, "192.0.2.66", "192.0.2.0/24"
			if loader == ip6tables || loader == legacy6 {
				others, peer, second, network = "-A OUTPUT -d fd00::%d -j DROP", peer6, "2001:db8::66", "2001:db8::/64"
			}
			l := newLab(t)
			l.host.run(loader, filterTable(longChain(others,
				"-A OUTPUT -p tcp --dport 1 -d "+peer+" -j DROP",
				"-A OUTPUT -p tcp --dport 2 ! -d "+second+" -j DROP",
				"-A OUTPUT -p tcp --dport 3 -d "+network+" -j DROP",
				"-A OUTPUT -p tcp --dport 4 ! -s "+second+" -j DROP",
				"-A OUTPUT -p tcp --dport 5 -d "+second+" -j DROP",
			)...))
			ruleset := l.open()
			for _, c := range []struct {
				to      string
				dropped []int
			}{{peer, []int{1, 2, 3, 4}}, {second, []int{3, 4, 5}}, {peer, []int{1, 2, 3, 4}}} {
				for port := 1; port <= 5; port++ {
					got := ruleset.Trace(l.probe(fmt.Sprintf("out tcp %d %s", port, c.to)))
					if slices.Contains(c.dropped, port) != (got.GetHandle() == uint32(100+port) || got.GetHandle() > 0 && !got.GetLegacy()) {
						t.Errorf("port %d of %s: got %s, want drops on %v", port, c.to, summary(got), c.dropped)
					}
				}
			}
		})
	}
}

func TestRuleForAnotherAddressStillHasItsEffects(t *testing.T) {
	l := newLab(t)
	l.host.run(nft, strings.Replace(input(longChain("ip daddr 10.96.0.%d accept",
		"tcp dport 80 ip daddr set 192.0.2.9", "ip daddr 192.0.2.9 drop",
		"tcp dport 81 meta mark set 1 ip daddr 192.0.2.10 accept", "meta mark 1 drop",
	)...)[nft], "inet", "ip", 1))
	for port, want := range map[int]pb.FirewallAction{
		80: pb.FirewallAction_FIREWALL_ACTION_UNSPECIFIED, 81: pb.FirewallAction_FIREWALL_ACTION_DROP, 82: pb.FirewallAction_FIREWALL_ACTION_ACCEPT,
	} {
		wantAction(t, l.open(), l.syn(port, peer4), want)
	}
}
