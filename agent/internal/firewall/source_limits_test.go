package firewall

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

const (
	peer4 = "192.0.2.2"
	peer6 = "2001:db8::2"
)

func (l *lab) syn(number int, peer string) Packet {
	return l.probe(fmt.Sprintf("in tcp %d %s", number, peer))
}

func (l *lab) sourceLimits(ruleset *Ruleset, peer string, ports ...int) (limits []*pb.SourceLimit) {
	var syns []Packet
	for _, number := range ports {
		syns = append(syns, l.syn(number, peer))
	}
	l.host.must(func() error {
		limits = ruleset.SourceLimits(syns)
		return nil
	})
	return limits
}

// describeLimits returns such as "22/tcp: 5 in 30s for a /32, 2 from 192.0.2.2".
func describeLimits(limits []*pb.SourceLimit) string {
	var texts []string
	for _, limit := range limits {
		text := fmt.Sprintf("%s: %d in %s for a /%d", strings.Join(port.Strings(port.FromProtos(limit.GetPorts())), " "),
			limit.GetAllowed(), limit.GetWindow().AsDuration(), limit.GetPrefixLength())
		for _, source := range limit.GetSources() {
			text += fmt.Sprintf(", %d from %s", len(source.GetAges()), source.GetAddress())
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, "; ")
}

func (l *lab) expectAdmitted(count, number int, peer string) {
	l.t.Helper()
	for range count {
		l.expect(l.syn(number, peer), func(f fate) bool { return f.passed }, "within the limit")
	}
}

// expectRefused needs a rule that counts what it stops.
func (l *lab) expectRefused(number int, peer string) {
	l.t.Helper()
	l.expect(l.syn(number, peer), func(f fate) bool { return f.stoppedBy != counter{} }, "over the limit")
}

func filterTable(rules ...string) string {
	return "*filter\n:INPUT ACCEPT\n:EXTRA -\n" + strings.Join(rules, "\n") + "\nCOMMIT\n"
}

func inetTable(sets string, rules ...string) string {
	return "table inet t {\n" + sets + "\nchain in {\ntype filter hook input priority 0\n" + strings.Join(rules, "\n") + "\n}\n}\n"
}

const (
	onSSH      = "-A INPUT -p tcp --dport 22 "
	onBoth     = "-A INPUT -p tcp -m multiport --dports 22,443 "
	threeHour  = "-m hashlimit --hashlimit-name h --hashlimit-above 3/hour --hashlimit-burst 3 "
	dynamicSet = "set s { type ipv4_addr; flags dynamic; }\n"
	bannedSet  = "set banned { type ipv4_addr; flags dynamic; }\n"
)

// TestSourceLimits also holds the kernel to what is reported: it must admit as many SYNs to the
// first port as the first limit allows, and refuse the next.
func TestSourceLimits(t *testing.T) {
	for _, c := range []struct{ name, loader, rules, peer, want string }{
		{"recent, added before the test", iptables, filterTable(
			onBoth+"-m recent --set", onBoth+"-m recent --update --seconds 600 --hitcount 4 -j DROP"),
			peer4, "22/tcp 443/tcp: 3 in 10m0s for a /32"},
		{"recent, added after the test", iptables, filterTable(
			onSSH+"-m recent --rcheck --seconds 600 --hitcount 4 -j DROP", onSSH+"-m recent --set -j ACCEPT"),
			peer4, "22/tcp: 4 in 10m0s for a /32"},
		{"recent, added twice", iptables, filterTable(
			"-A INPUT -p tcp --dport 1:100 -m recent --set", onSSH+"-m recent --set", onSSH+"-m recent --rcheck --seconds 600 --hitcount 6 -j DROP"),
			peer4, "22/tcp: 2 in 10m0s for a /32"},
		{"recent, inverted", iptables, filterTable(
			onSSH+"-m recent --set --mask 255.255.255.0",
			onSSH+"-m recent ! --rcheck --seconds 600 --hitcount 3 --mask 255.255.255.0 -j ACCEPT", onSSH+"-j DROP"),
			peer4, "22/tcp: 2 in 10m0s for a /24"},
		{"recent, without a count of hits", iptables, filterTable(
			onSSH+"-m recent --update --seconds 600 -j DROP", onSSH+"-m recent --set -j ACCEPT"),
			peer4, "22/tcp: 1 in 10m0s for a /32"},
		{"two lists that share a chain which refuses", iptables, filterTable(
			onSSH+"-m recent --name a --set", onSSH+"-m recent --name a --rcheck --seconds 600 --hitcount 3 -j EXTRA",
			onBoth+"-m recent --name b --set", onBoth+"-m recent --name b --rcheck --seconds 3600 --hitcount 9 -j EXTRA",
			"-A EXTRA -m limit --limit 1/hour -j LOG", "-A EXTRA -j DROP"),
			peer4, "22/tcp: 2 in 10m0s for a /32; 22/tcp 443/tcp: 8 in 1h0m0s for a /32"},
		{"hashlimit", iptables, filterTable(onBoth + threeHour + "--hashlimit-mode srcip -j DROP"),
			peer4, "22/tcp 443/tcp: 3 in 1h0m0s for a /32"},
		{"hashlimit for each port", iptables, filterTable(onBoth + threeHour + "--hashlimit-mode srcip,dstport -j DROP"),
			peer4, "22/tcp: 3 in 1h0m0s for a /32; 443/tcp: 3 in 1h0m0s for a /32"},
		{"hashlimit that accepts", ip6tables, filterTable(
			onSSH+"-m hashlimit --hashlimit-name h --hashlimit-upto 1/hour --hashlimit-burst 2 --hashlimit-mode srcip --hashlimit-srcmask 64 -j ACCEPT",
			onSSH+"-j DROP"),
			peer6, "22/tcp: 2 in 2h0m0s for a /64"},
		{"hashlimit that bans", iptables, filterTable(
			onSSH+threeHour+"--hashlimit-mode srcip -m recent --name banned --set", "-A INPUT -m recent --name banned --rcheck -j DROP"),
			peer4, "22/tcp: 3 in 1h0m0s for a /32"},
		{"connlimit", iptables, filterTable(onBoth + "-m connlimit --connlimit-above 2 --connlimit-mask 24 -j DROP"),
			peer4, "22/tcp 443/tcp: 2 in 0s for a /24"},
		{"connlimit that accepts", ip6tables, filterTable(onSSH+"-m connlimit --connlimit-upto 2 -j ACCEPT", onSSH+"-j DROP"),
			peer6, "22/tcp: 2 in 0s for a /128"},
		{"a meter", nft, inetTable("", "tcp dport { 22, 443 } ct state new meter m { ip saddr limit rate over 10/hour } counter drop"),
			peer4, "22/tcp 443/tcp: 5 in 30m0s for a /32"},
		{"a meter for each port", nft, inetTable("",
			"tcp dport { 22, 443 } meter m { ip6 saddr & ffff:ffff:ffff:ffff:: . tcp dport limit rate 1/hour burst 2 packets } accept",
			"tcp dport { 22, 443 } counter drop"),
			peer6, "22/tcp: 2 in 2h0m0s for a /64; 443/tcp: 2 in 2h0m0s for a /64"},
		{"two rules with one set", nft, inetTable(dynamicSet,
			"tcp dport 22 update @s { ip saddr limit rate over 2/hour burst 2 packets } counter drop",
			"tcp dport 443 update @s { ip saddr limit rate over 2/hour burst 2 packets } counter drop"),
			peer4, "22/tcp 443/tcp: 2 in 1h0m0s for a /32"},
		{"a set that holds the limit", nft, inetTable("set s { type ipv4_addr; flags dynamic; limit rate over 2/hour burst 2 packets; }",
			"tcp dport 22 add @s { ip saddr } counter drop"),
			peer4, "22/tcp: 2 in 1h0m0s for a /32"},
		{"a set that bans", nft, inetTable(dynamicSet+bannedSet,
			"tcp dport 22 add @s { ip saddr limit rate over 2/hour burst 2 packets } add @banned { ip saddr }", "ip saddr @banned counter drop"),
			peer4, "22/tcp: 2 in 1h0m0s for a /32"},
		{"ct count", nft, inetTable(dynamicSet, "tcp dport 22 ct state new add @s { ip saddr ct count over 2 } counter drop"),
			peer4, "22/tcp: 2 in 0s for a /32"},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := newLab(t)
			l.host.run(c.loader, c.rules)
			limits := l.sourceLimits(l.snapshot(), c.peer, 22, 443, 6443)
			if got := describeLimits(limits); got != c.want {
				t.Fatalf("\n got %s\nwant %s", got, c.want)
			}
			l.expectAdmitted(int(limits[0].GetAllowed()), 22, c.peer)
			l.expectRefused(22, c.peer)
		})
	}
}

func TestRulesThatLookLikeSourceLimits(t *testing.T) {
	const overThree = "limit rate over 3/hour burst 3 packets"
	for _, c := range []struct{ name, loader, rules string }{
		{"firewalld", nft, testdata(t, "firewalld.nft")},
		{"a cluster", iptables, testdata(t, "cluster.iptables")},
		{"a global limit", iptables, filterTable(onSSH+"-m limit --limit 3/hour -j ACCEPT", onSSH+"-j DROP")},
		{"recent that logs", iptables, filterTable(onSSH+"-m recent --set", onSSH+"-m recent --rcheck --hitcount 2 -j EXTRA", "-A EXTRA -j LOG")},
		{"recent that is never tested", iptables, filterTable(onSSH + "-m recent --set -j ACCEPT")},
		{"recent by destination", iptables, filterTable(onSSH+"-m recent --rdest --set", onSSH+"-m recent --rdest --rcheck --hitcount 2 -j DROP")},
		{"a ban that another port earns", iptables, filterTable("-A INPUT -m recent --rcheck -j DROP", "-A INPUT -p tcp --dport 139 -m recent --set")},
		{"port knocking", iptables, filterTable(
			"-A INPUT -p tcp --dport 443 -m recent --set", onSSH+"-m recent --rcheck --seconds 10 -j ACCEPT", onSSH+"-j DROP")},
		{"a source that is exempt", iptables, filterTable("-A INPUT -s 192.0.2.0/24 -j ACCEPT", onSSH+threeHour+"--hashlimit-mode srcip -j DROP")},
		{"hashlimit for all", iptables, filterTable(onSSH + threeHour + "--hashlimit-mode dstport -j DROP")},
		{"hashlimit for each flow", iptables, filterTable(onSSH + threeHour + "--hashlimit-mode srcip,srcport -j DROP")},
		{"hashlimit on bytes", iptables, filterTable(onSSH + "-m hashlimit --hashlimit-name h --hashlimit-above 1mb/s --hashlimit-mode srcip -j DROP")},
		{"hashlimit on how a closed port refuses", iptables, filterTable(onSSH+threeHour+"--hashlimit-mode srcip -j DROP", onSSH+"-j REJECT")},
		{"connlimit for all", iptables, filterTable(onSSH + "-m connlimit --connlimit-above 2 --connlimit-mask 0 -j DROP")},
		{"connlimit by destination", iptables, filterTable(onSSH + "-m connlimit --connlimit-above 2 --connlimit-daddr -j DROP")},
		{"a global ct count", nft, inetTable("", "tcp dport 22 ct count over 2 drop")},
		{"a meter that logs", nft, inetTable("", "tcp dport 22 meter m { ip saddr "+overThree+" } log", "limit rate over 9/second drop")},
		{"a meter by destination", nft, inetTable("", "tcp dport 22 meter m { ip daddr "+overThree+" } drop")},
		{"a meter for each flow", nft, inetTable("", "tcp dport 22 meter m { ip saddr . tcp sport "+overThree+" } drop")},
		{"a meter for IPv6", nft, inetTable("", "tcp dport 22 meter m { ip6 saddr "+overThree+" } drop")},
		{"a meter for UDP", nft, inetTable("", "udp dport 22 meter m { ip saddr "+overThree+" } drop")},
		{"a set of statistics", nft, inetTable(dynamicSet, "tcp dport 22 add @s { ip saddr counter } accept")},
		{"a ban that nothing reads", nft, inetTable(dynamicSet+bannedSet, "tcp dport 22 add @s { ip saddr "+overThree+" } add @banned { ip saddr }")},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := newLab(t)
			l.host.run(c.loader, c.rules)
			if got := describeLimits(l.sourceLimits(l.snapshot(), peer4, 22, 443, 9100)); got != "" {
				t.Errorf("got %s", got)
			}
		})
	}
}

func TestClosedPortThatLocksASourceOutOfSSH(t *testing.T) {
	l := newLab(t)
	l.host.run(iptables, filterTable(
		onSSH+"-m recent --rcheck --seconds 600 --hitcount 2 -j DROP", onSSH+"-j ACCEPT", "-A INPUT -m recent --set -j DROP"))
	if got, want := describeLimits(l.sourceLimits(l.snapshot(), peer4, 2379)), "2379/tcp: 2 in 10m0s for a /32"; got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
	l.expectRefused(2379, peer4)
	l.expectAdmitted(1, 22, peer4)
	l.expectRefused(2379, peer4)
	l.expectRefused(22, peer4)
}

func TestUFWLimitShowsWhatEachSourceHasSpent(t *testing.T) {
	for name, loaders := range map[string][2]string{
		"nft":    {iptables, ip6tables},
		"legacy": {"iptables-legacy-restore", "ip6tables-legacy-restore"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			// ufw gives no mask. It is iptables-save that writes one.
			l.host.run(loaders[0], strings.ReplaceAll(testdata(t, "ufw.iptables"), "--mask 255.255.255.255", ""))
			l.host.run(loaders[1], testdata(t, "ufw.ip6tables"))
			ruleset := l.snapshot()
			l.expectAdmitted(2, 22, peer4)
			l.expectAdmitted(1, 22, "192.0.2.66")
			l.expectAdmitted(1, 6443, peer4)
			l.expectAdmitted(3, 22, peer6)
			for peer, want := range map[string]string{
				peer4: "22/tcp: 5 in 30s for a /32, 2 from 192.0.2.2, 1 from 192.0.2.66",
				peer6: "22/tcp: 5 in 30s for a /128, 3 from 2001:db8::2",
			} {
				if got := describeLimits(l.sourceLimits(ruleset, peer, 22, 6443, 10250)); got != want {
					t.Errorf("\n got %s\nwant %s", got, want)
				}
			}
		})
	}
}

func TestRestoredIPv4RulesGiveTheirMaskToIPv6(t *testing.T) {
	l := newLab(t)
	l.host.run(iptables, testdata(t, "ufw.iptables"))
	l.host.run(ip6tables, testdata(t, "ufw.ip6tables"))
	ruleset := l.snapshot()
	l.expectAdmitted(2, 22, peer6)
	if got, want := describeLimits(l.sourceLimits(ruleset, peer6, 22)), "22/tcp: 5 in 30s for a /32, 2 from 2001:db8::"; got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestLegacyRulesWithoutAListHaveNoLimit(t *testing.T) {
	l := newLab(t)
	l.host.run("iptables-legacy-restore", filterTable(onSSH+"-j ACCEPT"))
	l.host.run(iptables, filterTable(onSSH+"-m recent --set"))
	if got := describeLimits(l.sourceLimits(l.snapshot(), peer4, 22)); got != "" {
		t.Errorf("got %s", got)
	}
}

func TestConnectionAgesAndStopsCounting(t *testing.T) {
	l := newLab(t)
	l.host.run(iptables, filterTable(onSSH+"-m recent --set",
		onSSH+"-m recent --rcheck --seconds 1 --hitcount 5 -j DROP", onSSH+"-m recent --rcheck --seconds 600 --hitcount 9 -j DROP"))
	ruleset := l.snapshot()
	beforeSYN := time.Now()
	l.expectAdmitted(1, 22, peer4)
	afterSYN := time.Now()
	l.await("the SYN to leave the short window", func() bool {
		l.counters() // Sets the pace.
		return len(l.sourceLimits(ruleset, peer4, 22)[0].GetSources()) == 0
	})

	const ticks = 250 * time.Millisecond // The kernel's clock lags on a busy virtual machine.
	least := time.Since(afterSYN) - ticks
	limits := l.sourceLimits(ruleset, peer4, 22)
	most := time.Since(beforeSYN) + ticks
	if got, want := describeLimits(limits), "22/tcp: 4 in 1s for a /32; 22/tcp: 8 in 10m0s for a /32, 1 from 192.0.2.2"; got != want {
		t.Fatalf("\n got %s\nwant %s", got, want)
	}
	if age := limits[1].GetSources()[0].GetAges()[0].AsDuration(); !slices.IsSorted([]time.Duration{least, age, most}) {
		t.Errorf("the SYN is %s old, want %s to %s", age, least, most)
	}
}
