package firewall

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

var randomRulesets = flag.Int("rulesets", 10, "how many random rulesets to check against the kernel")

// In rulesets whose every condition can be decided, Trace must name the rule whose counter moves.
func TestRandomRulesetsAgainstKernel(t *testing.T) {
	for seed := range *randomRulesets {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			g, l := newGenerator(seed), newLab(t)
			// With one policy of drop each way, a loss that moves no counter has only one explanation.
			strict := g.expand("<none|nft|iptables>")
			loaders := []string{iptables, ip6tables}
			if l.legacy = seed%2 == 1; l.legacy {
				loaders = []string{legacy, legacy6}
			}
			l.host.run("ipset restore", g.expand(ipSets))
			l.host.run(loaders[0], g.iptables(iptablesV4, strict == "iptables"))
			l.host.run(loaders[1], g.iptables(iptablesV6, strict == "iptables"))
			l.host.run(nft, g.nft(strict == "nft"))
			ruleset := l.snapshot()

			for range 12 {
				probe := l.probe(g.expand("<in|out> <tcp|tcp|udp|icmp> <22|80|443|6443|8472> <192.0.2.2|192.0.2.66|2001:db8::2>"))
				if probe.Protocol != pb.Protocol_PROTOCOL_TCP && g.IntN(2) == 0 {
					probe.Length = 1400
				}
				if !l.agreesExactly(ruleset, probe) {
					continue
				}
				kind := pb.AnswerKind_ANSWER_KIND_ACCEPT
				if probe.Protocol == pb.Protocol_PROTOCOL_TCP && g.IntN(2) == 0 {
					kind = pb.AnswerKind_ANSWER_KIND_RESET
				}
				reply := answer(probe, kind)
				if reply.Protocol == pb.Protocol_PROTOCOL_TCP && reply.Source.Addr().Is4() {
					reply.Length = 40
				}
				// An answer does not show how long its probe was, which may have decided how that was tracked.
				start := ruleset.walk(reply.request(), paths{{}}).connection()
				if len(start) != 1 || start[0].connectionMark.low != start[0].connectionMark.high || !l.agreesExactly(ruleset, reply) {
					continue
				}
				if probe.Protocol == pb.Protocol_PROTOCOL_TCP && kind == pb.AnswerKind_ANSWER_KIND_ACCEPT {
					l.agreesExactly(ruleset, followUp(probe))
				}
			}
		})
	}
}

func (l *lab) agreesExactly(ruleset *Ruleset, p Packet) (passed bool) {
	l.t.Helper()
	m := ruleset.Trace(p)
	passed = m.GetAction() == pb.FirewallAction_FIREWALL_ACTION_ACCEPT
	l.t.Log(summary(m))
	l.expect(p, func(f fate) bool {
		switch by := f.stoppedBy; {
		case m.GetAction() == pb.FirewallAction_FIREWALL_ACTION_UNSPECIFIED || f.passed != passed:
			return false
		case m.GetHandle() == 0:
			return by == counter{}
		default:
			return by == counter{m.GetFamily(), m.GetTable(), m.GetChain(), m.GetHandle(), by.rule} &&
				strings.Contains(by.rule, "drop") == (m.GetAction() == pb.FirewallAction_FIREWALL_ACTION_DROP)
		}
	}, m.String())
	return passed
}

type generator struct{ *rand.Rand }

func newGenerator(seed int) generator { return generator{rand.New(rand.NewPCG(uint64(seed), 0))} }

var (
	choice       = regexp.MustCompile(`<([^<>]*\|[^<>]*)>`)
	placeholders = strings.NewReplacer(
		"$PORT", "<22|80|443|6443|8472>", "$NOT", "<||!=>", "$BANG", "<||!>", "$MARK", "<0|1|2|3>", "$SIDE", "<s|d>",
		"$IP4", "<192.0.2.1|192.0.2.2|192.0.2.66|192.0.2.0/26|192.0.2.64/27|192.0.0.0/16|10.0.0.0/8>",
		"$IP6", "<2001:db8::1|2001:db8::2|2001:db8::/64|2001:db8::2/127|fe80::/10>",
	)
)

// expand picks one alternative from each <a|b|c>.
func (g generator) expand(template string) string {
	for template = placeholders.Replace(template); choice.MatchString(template); {
		template = choice.ReplaceAllStringFunc(template, func(c string) string { return g.pick(strings.Split(c[1:len(c)-1], "|")) })
	}
	return template
}

func (g generator) pick(items []string) string { return items[g.IntN(len(items))] }

// A rule takes at most one condition from each group, since conditions within a group may clash.
var nftConditions = [][]string{{
	"ip $SIDEaddr $NOT $IP4", "ip6 $SIDEaddr $NOT $IP6", "ip $SIDEaddr $NOT @hosts", "ip saddr 192.0.2.2-192.0.2.<65|66>", "meta nfproto <ipv4|ipv6>",
	"ip $SIDEaddr $NOT @peers", "tcp dport $NOT @ports",
	"ip saddr . th dport $NOT @services meta l4proto tcp", "ip saddr 192.0.2.2 ip daddr 192.0.2.1", "ip length $NOT 60", "ip6 length 20",
	"ct <original|reply> ip $SIDEaddr $IP4", "exthdr frag <exists|missing>", "ip frag-off & 0x1fff $NOT 0",
	"<tcp|udp> $SIDEport $NOT $PORT", "<tcp|udp> dport $NOT { 22, 400-500, 6443-65535 }", "tcp dport <lt|le|gt|ge> $PORT", "udp dport $NOT 80-6443",
	"tcp flags & (syn or ack or rst) == <syn|ack|(syn or ack)|(rst or ack)>", "tcp flags <syn|ack|rst>", "udp length gt 100",
	"icmp type <echo-request|echo-reply>", "icmpv6 type $NOT echo-request", "meta l4proto $NOT { tcp, icmp }",
	"iifname . tcp dport { eth0 . 22, eth1 . 80, eth0 . 6443 }", "tcp dport $PORT ct <original|reply> proto-<src|dst> $PORT",
}, {
	"ct state $NOT <new|established|invalid|untracked>", "ct state { established, related }", "ct state new,untracked",
	"ct direction <original|reply>", "ct status <dnat|seen-reply>", "ct mark $NOT $MARK",
}, {
	"meta mark $NOT $MARK", "meta mark & 1 == <0|1>", "meta mark { 1-2, 9 }", "meta length <gt|lt> 1000", "meta pkttype <host|broadcast>",
	`<iifname|oifname> $NOT <eth0|"eth*"|eth|lo>`, "<iif|oif> $NOT eth0", "fib $SIDEaddr type $NOT <local|unicast>",
}}

func (g generator) conditions(groups [][]string) (text string) {
	for i, group := range groups {
		if i == 0 && g.IntN(5) > 0 || g.IntN(3) == 0 {
			text += g.pick(group) + " "
		}
	}
	return text
}

// subchains is how many regular chains a table has. Each may lead only to later ones.
const subchains = 3

func (g generator) nft(strict bool) string {
	policy := map[bool]string{false: "accept", true: "drop"}[strict]
	var text strings.Builder
	chain := func(name, base string, firstTarget int, actions ...string) {
		fmt.Fprintf(&text, "chain %s {\n%s\n", name, base)
		actions = append(actions, "counter drop", "counter reject", "accept", "accept", "return", "meta mark set $MARK",
			"meta mark set meta mark <or|xor> 1", "ct mark set <1|2|meta mark>", "limit rate 1/hour log",
			"meta mark set meta length map { 60 : 1, 1400 : 2 }", "meta l4proto { tcp, udp } meta mark set meta l4proto . th dport map @marks")
		for target := firstTarget; target < subchains; target++ {
			actions = append(actions, fmt.Sprint("<jump|jump|goto> sub", target),
				fmt.Sprintf("meta mark vmap { 0 : jump sub%d, 1 : goto sub%[1]d, <2|*> : accept }", target))
		}
		for range g.IntN(5) {
			fmt.Fprintln(&text, g.expand(g.conditions(nftConditions)+g.pick(actions)))
		}
		text.WriteString("}\n")
	}
	text.WriteString(g.expand(`
		table netdev cable {
			chain in { type filter hook ingress device eth0 priority 0; udp dport $PORT ip saddr $IP4 counter drop; }
			chain out { type filter hook egress device eth0 priority 0; udp dport $PORT ip daddr $IP4 counter drop; }
		}
		table inet generated {
		set hosts { type ipv4_addr; flags interval; elements = { 192.0.2.<0/31|1|0>, 192.0.2.<2|3-192.0.2.65>, <192.0.2.66-255.255.255.255|10.0.0.0/8> }; }
		set peers { type ipv4_addr; <|size 8;|flags timeout;> elements = { 192.0.2.<1|2>, 192.0.2.<3|66> }; }
		set ports { type inet_service; elements = { <22|80>, <443|6443> }; }
		map marks { type inet_proto . inet_service : mark; elements = { tcp . <22|80> : 1, udp . $PORT : 2, <tcp . 1|*> : 1 }; }
		set services { type ipv4_addr . inet_service; flags interval; elements = { 192.0.2.0/26 . 22-443, 192.0.2.66 . $PORT }; }
	`))
	for i := range subchains {
		chain(fmt.Sprint("sub", i), "", i+1)
	}
	chain("early_in", "type filter hook prerouting priority -310", subchains, "notrack", "notrack")
	chain("early_out", "type filter hook output priority -310", subchains, "notrack", "notrack")
	chain("mangle", "type filter hook prerouting priority -140", 0)
	chain("in", g.expand("type filter hook input priority <-10|10>; policy "+policy), 0)
	chain("out", g.expand("type filter hook output priority <-10|10>; policy "+policy), 0)
	return text.String() + "}\n"
}

var (
	iptablesV4 = []string{"$BANG -$SIDE $IP4", "-m iprange $BANG --<src|dst>-range 192.0.2.2-192.0.2.<65|66>", "-m conntrack $BANG --ct<orig|repl><src|dst> $IP4",
		"-p icmp $BANG --icmp-type <8|0|8/0|8/1|any>", "$BANG -f",
		"-m set $BANG --match-set <hosts|nets|subnets|range|either> <src|dst>", "-p <tcp|udp> -m set $BANG --match-set <services|ports> <src|dst|src,dst|dst,dst>",
		"-m set $BANG --match-set <devices|triples> <src,src|dst,dst|src,dst,dst>"}
	iptablesV6 = []string{"$BANG -$SIDE $IP6", "-m iprange $BANG --<src|dst>-range 2001:db8::2-2001:db8::9", "-m conntrack $BANG --ct<orig|repl><src|dst> $IP6",
		"-p icmpv6 $BANG --icmpv6-type <128|129|128/1>", "-m rt --rt-type 0", "-m set $BANG --match-set nets6 <src|dst>"}
)

const ipSets = `create hosts hash:ip
add hosts 192.0.2.<1|2|66>
create subnets hash:ip netmask 26
add subnets 192.0.2.<2|66>
create nets hash:net
add nets 192.0.<2.0/24|0.0/16>
add nets 192.0.2.<0|64>/26 nomatch
add nets 192.0.2.<2|66>
create nets6 hash:net family inet6
add nets6 2001:db8::/<64|127>
add nets6 2001:db8::<2|3> nomatch
create range bitmap:ip range 192.0.2.0/24
add range 192.0.2.<0/31|2/31|64/26>
create ports bitmap:port range 0-9000
add ports <22-80|443|6443-8472>
create services hash:net,port
add services 192.0.2.0/<24|26>,<tcp|udp>:$PORT
create triples hash:ip,port,net
add triples 192.0.2.<1|2>,<tcp|udp>:$PORT,192.0.2.0/<24|31>
create devices hash:net,iface
add devices 192.0.2.0/<24|26>,<eth0|eth1>
create either list:set
add either hosts
add either subnets
`

func (g generator) iptables(ownConditions []string, strict bool) string {
	conditions := [][]string{append([]string{
		"-p <tcp|udp> $BANG --$SIDEport <$PORT|80:6443>", "-p tcp $BANG --syn", "-p tcp --tcp-flags SYN,RST <SYN|RST>", "$BANG -p <tcp|udp>",
		"-p <tcp|udp> -m multiport $BANG --<s|d|>ports 22,400:500,8472", "-p tcp -m conntrack $BANG --ct<origdst|replsrc>port <$PORT|80:443>",
	}, ownConditions...), {
		"-m conntrack $BANG --ctstate <NEW|ESTABLISHED,RELATED|INVALID|UNTRACKED|DNAT|NEW,DNAT>", "-m state --state <NEW|ESTABLISHED|UNTRACKED>",
		"-m conntrack --ctdir <ORIGINAL|REPLY>", "-m connmark $BANG --mark $MARK", "-m conntrack $BANG --ctstatus SEEN_REPLY",
	}, {
		"-m mark $BANG --mark <$MARK|1/1>", "-m length $BANG --length 100:1500", "-m pkttype $BANG --pkt-type <unicast|broadcast>",
		"-m addrtype $BANG --<src|dst>-type <LOCAL|UNICAST|LOCAL,MULTICAST>", "-m comment --comment clutter",
	}}
	var text strings.Builder
	chain := func(name string, firstTarget int, actions ...string) {
		actions = append(actions, "-j DROP", "-j ACCEPT", "-j ACCEPT", "-j RETURN", "-j MARK --set-xmark $MARK/<1|3|0xffffffff>",
			"-j CONNMARK --<set-mark 1|save-mark|restore-mark|save-mark --mask 1|restore-mark --mask 2>", "-m limit --limit 1/hour -j LOG")
		for target := firstTarget; target < subchains; target++ {
			actions = append(actions, fmt.Sprint("-<j|j|g> sub", target))
		}
		for range g.IntN(4) {
			fmt.Fprintln(&text, g.expand("-A "+name+" "+g.conditions(conditions)+g.pick(actions)))
		}
	}
	text.WriteString("*raw\n")
	chain("PREROUTING", subchains, "-j NOTRACK", "-m rpfilter <|--invert|--loose> -j MARK --set-mark 1")
	chain("OUTPUT", subchains, "-j CT --notrack")
	text.WriteString("COMMIT\n*mangle\n")
	chain("POSTROUTING", subchains, "$BANG -o <eth0|eth+|lo> -j DROP")
	fmt.Fprintf(&text, "COMMIT\n*filter\n:INPUT %s\n:OUTPUT %[1]s\n", map[bool]string{false: "ACCEPT", true: "DROP"}[strict])
	for i := subchains - 1; i >= 0; i-- {
		fmt.Fprintf(&text, ":sub%d -\n", i)
		chain(fmt.Sprint("sub", i), i+1, "-j REJECT")
	}
	chain("INPUT", 0, "-j REJECT", "$BANG -i <eth0|eth+|lo> -j ACCEPT")
	chain("OUTPUT", 0, "-j REJECT")
	return text.String() + "COMMIT\n"
}
