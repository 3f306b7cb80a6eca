package firewall

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// summary returns "DROP by UFW in ip filter INPUT>a>b: rule", and the doubt in brackets.
func summary(m *pb.FirewallMatch) string {
	text := strings.TrimPrefix(m.GetAction().String(), "FIREWALL_ACTION_")
	if m.GetChain() != "" {
		text += fmt.Sprintf(" by %s in %s %s %s: %s", strings.TrimPrefix(m.GetManager().String(), "FIREWALL_MANAGER_"),
			m.GetFamily(), m.GetTable(), strings.Join(append(m.GetVia(), m.GetChain()), ">"), m.GetRule())
	}
	if m.GetDoubt() != "" {
		text += " [" + m.GetDoubt() + "]"
	}
	return text
}

// input returns a table with these rules in its input chain.
func input(rules ...string) map[string]string {
	return map[string]string{nft: "table inet t {\nchain in {\ntype filter hook input priority 0\n" + strings.Join(rules, "\n") + "\n}\n}\n"}
}

func iptablesInput(rules ...string) map[string]string {
	return map[string]string{iptables: "*filter\n-A INPUT " + strings.Join(rules, "\n-A INPUT ") + "\nCOMMIT\n"}
}

func TestTrace(t *testing.T) {
	const ssh = "in tcp 22 192.0.2.2"
	for _, test := range []struct {
		name  string
		rules map[string]string // By the command that loads them.
		want  map[string]string // By probe.
	}{
		{"no rules", nil, map[string]string{ssh: "ACCEPT"}},
		{"ufw", map[string]string{iptables: testdata(t, "ufw.iptables"), ip6tables: testdata(t, "ufw.ip6tables")}, map[string]string{
			"in tcp 6443 192.0.2.2":     "ACCEPT",
			"in udp 30000 2001:db8::2":  "ACCEPT",
			"in icmp 0 2001:db8::2":     "ACCEPT",
			"out tcp 6443 192.0.2.2":    "ACCEPT",
			"in udp 8472 192.0.2.2":     "DROP by UFW in ip filter INPUT: policy drop",
			"in tcp 2379 2001:db8::2":   "DROP by UFW in ip6 filter INPUT: policy drop",
			"in tcp 2379 192.0.2.2":     "DROP by UFW in ip filter INPUT>ufw-before-input>ufw-user-input: ip saddr 192.0.2.0/24 tcp dport { 2379, 2380 } drop",
			"out tcp 22623 2001:db8::2": "REJECT by UFW in ip6 filter OUTPUT>ufw6-before-output>ufw6-user-output: tcp dport 22623 reject with tcp reset",
			ssh: "LIMIT by UFW in ip filter INPUT>ufw-before-input>ufw-user-input: " +
				`tcp dport 22 ct state new xt match "recent" (6 hits in 30s) jump ufw-user-limit`,
		}},
		{"firewalld", map[string]string{nft: testdata(t, "firewalld.nft")}, map[string]string{
			ssh:                       "ACCEPT",
			"in tcp 6443 2001:db8::2": "ACCEPT",
			"in icmp 0 192.0.2.2":     "ACCEPT",
			"out udp 53 2001:db8::2":  "ACCEPT",
			"in udp 8472 2001:db8::2": "REJECT by FIREWALLD in inet firewalld filter_INPUT>filter_INPUT_ZONES>filter_IN_public: reject with icmpx admin-prohibited",
			"in tcp 22 192.0.2.66":    "DROP by FIREWALLD in inet firewalld filter_INPUT>filter_INPUT_ZONES>filter_IN_drop: drop",
			"in tcp 22 2001:db8:1::2": "DROP by FIREWALLD in inet firewalld filter_PREROUTING: meta nfproto ipv6 fib saddr . mark . iif oif missing drop",
			"in tcp 2379 192.0.2.2": "DROP by FIREWALLD in inet firewalld filter_INPUT>filter_INPUT_ZONES>filter_IN_public>filter_IN_public_deny: " +
				"ip saddr 192.0.2.0/24 tcp dport 2379 drop",
			"in tcp 9100 192.0.2.2": "LIMIT by FIREWALLD in inet firewalld filter_INPUT>filter_INPUT_ZONES>filter_IN_public>filter_IN_public_allow: " +
				"tcp dport 9100 limit rate 3/minute accept",
			"in tcp 80 192.0.2.2": "REDIRECT by FIREWALLD in inet firewalld nat_PREROUTING>nat_PREROUTING_ZONES>nat_PRE_public>nat_PRE_public_allow: " +
				"meta nfproto ipv4 tcp dport 80 redirect to :8080",
		}},
		{"kube-proxy and Docker", map[string]string{iptables: testdata(t, "cluster.iptables")}, map[string]string{
			"in tcp 6443 192.0.2.2":   "ACCEPT",
			"out tcp 6443 192.0.2.2":  "ACCEPT",
			"in udp 8472 2001:db8::2": "ACCEPT",
			"in udp 8472 192.0.2.2":   "DROP by IPTABLES in ip filter INPUT: udp dport 8472 drop",
			"in tcp 30002 192.0.2.2":  "DROP by IPTABLES in ip filter INPUT>KUBE-FIREWALL: meta mark & 0x00008000 == 0x00008000 drop",
			"out tcp 22623 192.0.2.2": `REJECT by IPTABLES in ip filter OUTPUT: tcp flags syn / fin,syn,rst,ack tcp dport 22623 reject comment "block ignition"`,
			"in tcp 5000 192.0.2.2":   `REDIRECT by IPTABLES in ip nat PREROUTING>DOCKER: iifname != "docker0" tcp dport 5000 dnat to 172.17.0.2:5000`,
			"in tcp 30001 192.0.2.2": "REJECT by KUBE_PROXY in ip filter INPUT>KUBE-EXTERNAL-SERVICES: " +
				`fib daddr type local tcp dport 30001 reject comment "default/idle has no endpoints"`,
			"in tcp 30080 192.0.2.2": "UNSPECIFIED [more than one rule could have diverted it: ip nat KUBE-SEP-A handle 28 and ip nat KUBE-SEP-B handle 29]",
		}},

		{"a maybe-accept does not hide a drop", input("meta random 1 accept", "tcp dport 22 drop"), map[string]string{
			ssh: "DROP by NFTABLES in inet t in: tcp dport 22 drop",
		}},
		{"a maybe-drop is not named", input("tcp dport 22 numgen random mod 2 0 drop"), map[string]string{
			ssh:                   "UNSPECIFIED [inet t in handle 2 (tcp dport 22 numgen 0 drop) may have stopped it, but the ruleset alone cannot tell]",
			"in tcp 80 192.0.2.2": "ACCEPT",
		}},
		{"nor is a drop behind it", input("policy drop", "socket transparent 1 drop"), map[string]string{
			ssh: "UNSPECIFIED [more than one rule could have stopped it: inet t in handle 2 and inet t in policy]",
		}},
		{"doubt travels in marks", input("ip ttl 5 meta mark set 1", "meta mark 1 drop"), map[string]string{
			ssh: "UNSPECIFIED [inet t in handle 3 (meta mark 0x00000001 drop) may have stopped it, but the ruleset alone cannot tell]",
		}},
		{"doubt without consequence", input("ip ttl 5 meta mark set 1", "meta mark 1 log", "limit rate 1/hour log", "drop"), map[string]string{
			ssh: "DROP by NFTABLES in inet t in: drop",
		}},
		{"an unknown match", iptablesInput("-m string --algo bm --string x -j DROP"), map[string]string{
			ssh: `UNSPECIFIED [ip filter INPUT handle 2 (xt match "string" drop) may have stopped it, but the ruleset alone cannot tell]`,
		}},
		{"an ipset of MACs", map[string]string{
			"ipset restore": "create banned bitmap:ip,mac range 192.0.2.0/24",
			iptables:        "*filter\n-A INPUT -m set --match-set banned src,src -j DROP\nCOMMIT",
		}, map[string]string{
			ssh: `UNSPECIFIED [ip filter INPUT handle 2 (xt match "set" @banned drop) may have stopped it, but the ruleset alone cannot tell]`,
		}},
		{"an unknown target", iptablesInput("-j NFQUEUE"), map[string]string{
			ssh: `UNSPECIFIED [ip filter INPUT handle 2 (xt target "NFQUEUE") may have stopped it, but the ruleset alone cannot tell]`,
		}},
		{"the queue of iptables-legacy", map[string]string{legacy: filterTable("-A INPUT -p tcp --dport 22 -j QUEUE", "-A INPUT -j RETURN")}, map[string]string{
			ssh:                   "UNSPECIFIED [iptables-legacy filter INPUT rule 1 (tcp dport 22 queue) may have stopped it, but the ruleset alone cannot tell]",
			"in tcp 80 192.0.2.2": "ACCEPT",
		}},

		{"limits", input(
			"limit rate 1/hour log",
			"tcp dport 1 limit rate over 10/second burst 20 packets drop",
			"tcp dport 2 limit rate 10/second drop",
			"tcp dport 3 meter flood { ip saddr limit rate over 1/minute } reject",
			"tcp dport 4 limit rate 2 kbytes/second accept",
			"tcp dport 4 drop",
		), map[string]string{
			"in tcp 1 192.0.2.2": "LIMIT by NFTABLES in inet t in: tcp dport 1 limit rate over 10/second burst 20 packets drop",
			"in tcp 2 192.0.2.2": "LIMIT by NFTABLES in inet t in: tcp dport 2 limit rate 10/second drop",
			"in tcp 3 192.0.2.2": "LIMIT by NFTABLES in inet t in: tcp dport 3 meta nfproto ipv4 add @flood { limit rate over 1/minute } reject",
			"in tcp 4 192.0.2.2": "LIMIT by NFTABLES in inet t in: tcp dport 4 limit rate 2048 bytes/second accept",
			ssh:                  "ACCEPT",
		}},
		{"a named limit", map[string]string{nft: `table ip t {
			limit slow { rate over 1/second; }
			chain in { type filter hook input priority 0; limit name "slow" drop; }
		}`}, map[string]string{ssh: `LIMIT by NFTABLES in ip t in: limit name "slow" drop`}},
		{"hashlimit", iptablesInput("-m hashlimit --hashlimit-above 7/minute --hashlimit-mode srcip --hashlimit-name syn -j DROP"), map[string]string{
			ssh: "LIMIT by IPTABLES in ip filter INPUT: meter syn { limit rate over 7/minute } drop",
		}},

		{"a dormant table", map[string]string{nft: `table ip t {
			flags dormant
			chain in { type filter hook input priority 0; policy drop; }
		}`}, map[string]string{ssh: "ACCEPT"}},
		{"the newer of equal chains runs first", map[string]string{nft: `table inet t {
			chain old { type filter hook input priority 0; counter drop; }
			chain new { type filter hook input priority 0; counter drop; }
		}`}, map[string]string{ssh: "DROP by NFTABLES in inet t new: drop"}},
		{"nat chains run at the NAT engine's priority", map[string]string{nft: `table inet t {
			chain translate { type nat hook prerouting priority 50; counter drop; }
			chain sift { type filter hook prerouting priority 0; ct state new counter drop; }
		}`}, map[string]string{ssh: "DROP by NFTABLES in inet t translate: drop"}},
		{"nat chains need conntrack", map[string]string{nft: `table inet t {
			chain translate { type nat hook prerouting priority -100; drop; }
		}`}, map[string]string{ssh: "UNSPECIFIED [inet t translate handle 2 (drop) may have stopped it, but the ruleset alone cannot tell]"}},
		{"inet ingress", map[string]string{nft: `table inet t {
			chain in { type filter hook ingress device eth0 priority 0; iif eth0 meta length > 50 counter drop; }
		}`}, map[string]string{ssh: "DROP by NFTABLES in inet t in: iif 7 meta length > 50 drop", "out tcp 22 192.0.2.2": "ACCEPT"}},
		{"a map of translations", map[string]string{nft: `table ip t {
			chain in { type nat hook prerouting priority -100; dnat to tcp dport map { 22 : 10.0.0.1 . 2222 }; }
		}`}, map[string]string{ssh: "REDIRECT by NFTABLES in ip t in: dnat to tcp dport map { 22 : 10.0.0.1 . 2222 }", "in tcp 80 192.0.2.2": "ACCEPT"}},
		{"the strong host model", input("fib daddr . iif type != { local, broadcast, multicast } drop"), map[string]string{
			ssh: "ACCEPT", "in tcp 22 2001:db8::2": "ACCEPT",
		}},
		{"a hostile comment", iptablesInput("-m comment --comment \x1b[2J -j DROP"), map[string]string{
			ssh: `DROP by IPTABLES in ip filter INPUT: drop comment "\x1b[2J"`,
		}},
		{"iptables-legacy beside nftables", map[string]string{
			legacy: "*filter\n-A INPUT -p icmp -j ACCEPT\n-A INPUT -j REJECT --reject-with icmp-host-prohibited\nCOMMIT\n", nft: input("accept")[nft],
		}, map[string]string{
			ssh:                     "REJECT by IPTABLES in ip filter INPUT: reject with icmp host-prohibited",
			"in icmp 0 192.0.2.2":   "ACCEPT",
			"in tcp 22 2001:db8::2": "ACCEPT",
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			l := newLab(t)
			for _, command := range slices.Sorted(maps.Keys(test.rules)) {
				l.host.run(command, test.rules[command]+"\n")
			}
			ruleset := l.snapshot()
			for description, want := range test.want {
				p := l.probe(description)
				match := ruleset.Trace(p)
				if got := summary(match); got != want {
					t.Errorf("%s:\n got %s\nwant %s", description, got, want)
				}
				l.confirm(p, match)
			}
		})
	}
}

// confirm checks a definite result against the kernel, as far as the rules have counters.
func (l *lab) confirm(p Packet, m *pb.FirewallMatch) {
	l.t.Helper()
	switch m.GetAction() {
	case pb.FirewallAction_FIREWALL_ACTION_ACCEPT:
		l.expect(p, func(f fate) bool { return f.passed }, m.String())
	case pb.FirewallAction_FIREWALL_ACTION_DROP, pb.FirewallAction_FIREWALL_ACTION_REJECT:
		l.expect(p, func(f fate) bool {
			return !f.passed && (f.stoppedBy == counter{} || f.stoppedBy.handle == m.GetHandle())
		}, m.String())
	default:
	}
}

func TestAnswerInheritsFromItsProbe(t *testing.T) {
	for rule, want := range map[string]string{
		"accept":           "ACCEPT",
		"notrack":          "DROP by NFTABLES in inet t out: ct state invalid drop",
		"ip ttl 5 notrack": "UNSPECIFIED [inet t out handle 5 (ct state invalid drop) may have stopped it, but the ruleset alone cannot tell]",
	} {
		l := newLab(t)
		l.host.run(nft, `table inet t {
			chain raw { type filter hook prerouting priority raw; `+rule+`; }
			chain in { type filter hook input priority 0; }
			chain out { type filter hook output priority 0; ct state invalid counter drop; }
		}`+"\n")
		ruleset, probe := l.snapshot(), l.probe("in tcp 22 192.0.2.2")
		l.confirm(probe, ruleset.Trace(probe))
		reply := answer(probe, pb.AnswerKind_ANSWER_KIND_ACCEPT)
		match := ruleset.Trace(reply)
		if got := summary(match); got != want {
			t.Errorf("%s:\n got %s\nwant %s", rule, got, want)
		}
		l.confirm(reply, match)
	}
}

func TestUFWLimitRejectsTheSixthConnection(t *testing.T) {
	l := newLab(t)
	l.host.run(iptables, testdata(t, "ufw.iptables"))
	l.snapshot()
	for range 5 {
		l.expect(l.probe("in tcp 22 192.0.2.2"), func(f fate) bool { return f.passed }, "within the limit")
	}
	l.expect(l.probe("in tcp 22 192.0.2.2"), func(f fate) bool { return f.stoppedBy.chain == "ufw-user-limit" }, "over the limit")
}

func TestDevicesAreCrossedInOrder(t *testing.T) {
	l := newLab(t)
	l.host.run("ip link add upper index 9 type veth peer name other", "")
	l.host.run(nft, `table netdev t {
		chain other { type filter hook ingress device other priority -9; drop; }
		chain upper_in { type filter hook ingress device upper priority -5; drop; }
		chain lower_in { type filter hook ingress device eth0 priority 0; iifname eth0 drop; }
		chain lower_out { type filter hook egress device eth0 priority -5; drop; }
		chain upper_out { type filter hook egress devices = { other, upper } priority 0; oifname upper drop; }
	}`+"\n")
	ruleset := l.snapshot()
	for direction, want := range map[string]string{"in": "lower_in", "out": "upper_out"} {
		p := l.probe(direction + " udp 53 192.0.2.2")
		p.Devices = []Device{eth0, {9, "upper"}}
		if got := ruleset.Trace(p); got.GetChain() != want {
			t.Errorf("%s: got %s, want chain %s", direction, summary(got), want)
		}
	}
}

func TestRulesReadAsTheyWereWritten(t *testing.T) {
	written := []string{
		`ip saddr 192.0.2.0/25 ip daddr != 10.0.0.0/8 drop`,
		`ip6 saddr { 2001:db8::/64, fe80::1 } udp dport 1-1024 reject with icmpv6 admin-prohibited`,
		`ip saddr 192.0.2.2 ip daddr 192.0.2.1 tcp sport 1 tcp dport 2 accept`,
		`iifname "eth*" oifname != "lo" icmp type echo-request log prefix "ping " drop comment "no ping"`,
		`ct state established,related ct status dnat return`,
		`ct state vmap { invalid : drop, new : accept }`,
		`ip saddr . tcp dport { 192.0.2.0/24 . 1-5 } reject with icmp host-prohibited`,
		`ct original ip daddr 192.0.2.1 meta mark set meta mark | 0x00004000`,
		`meta length 100-200 ether saddr 02:00:00:00:00:02 ct mark set meta mark`,
		`meta l4proto { tcp, udp } th dport 53 meta skuid 1000 notrack`,
		`@nh,8,8 0x10 drop`,
	}
	l := newLab(t)
	l.host.run(nft, input(append(written, "tcp dport { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 } drop")...)[nft])
	written = append(written, "tcp dport { 1, 2, 3, 4, 5, 6, 7, 8, ... 2 more elements } drop")
	chain := l.snapshot().tables[0].BaseChains[0]
	for i, want := range written {
		if got := (site{chain: chain, rule: chain.Rules()[i]}).text(); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

// Sets and chains of this size take the kernel many messages to list.
func TestLargeRuleset(t *testing.T) {
	var hosts, services []string
	for i := range 2000 {
		hosts = append(hosts, fmt.Sprintf("10.%d.%d.0/25", i/256, i%256))
		services = append(services, fmt.Sprintf("ip daddr 10.96.%d.%d tcp dport 80 reject", i/256, i%256))
	}
	l := newLab(t)
	for batch := range slices.Chunk(services, 200) { // In a user namespace, nft cannot send more at once.
		l.host.run(nft, input(batch...)[nft])
	}
	l.host.run(nft, input("ip saddr { " + strings.Join(hosts, ", ") + ", 192.0.2.66 } drop")[nft])
	ruleset := l.snapshot()
	if got := ruleset.Trace(l.probe("in tcp 22 192.0.2.66")); !strings.HasSuffix(got.GetRule(), "more elements } drop") {
		t.Errorf("got %s, want the last rule", summary(got))
	}
	if got := summary(ruleset.Trace(l.probe("in tcp 22 192.0.2.2"))); got != "ACCEPT" {
		t.Errorf("got %s, want ACCEPT", got)
	}
}

func TestWorkIsBounded(t *testing.T) {
	l := newLab(t)
	var marks []string
	for bit := range 20 {
		marks = append(marks, fmt.Sprintf("meta random 1 meta mark set meta mark | %d", 1<<bit))
	}
	l.host.run(nft, input(append(marks, "meta mark 5 drop")...)[nft])
	const want = "UNSPECIFIED [the ruleset is too involved to follow]"
	if got := summary(l.snapshot().Trace(l.probe("in tcp 22 192.0.2.2"))); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestIncompletePacket(t *testing.T) {
	if got := new(Ruleset).Trace(Packet{}); got.GetAction() != pb.FirewallAction_FIREWALL_ACTION_UNSPECIFIED || got.GetDoubt() == "" {
		t.Errorf("got %s, want a doubt", summary(got))
	}
}

func TestOpenNamesTheMissingCapability(t *testing.T) {
	n := newNamespace(t)
	n.must(func() error { // It affects only the namespace's thread.
		return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0])
	})
	err := n.do(func() error {
		_, err := new(Cache).Open()
		return err
	})
	if err == nil || !strings.Contains(err.Error(), "CAP_NET_ADMIN") {
		t.Errorf("got %v, want an error that names CAP_NET_ADMIN", err)
	}
}
