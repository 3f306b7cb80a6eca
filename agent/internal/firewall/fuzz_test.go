package firewall

import (
	"net/netip"
	"slices"
	"testing"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

// kernelFunc is a rules.Kernel of a test's own.
type kernelFunc func(rules.Question, func(rules.Message) error) error

func (f kernelFunc) Ask(question rules.Question, take func(rules.Message) error) error {
	return f(question, take)
}

// rulesetOf returns a ruleset that knows nothing of routes and addresses.
func rulesetOf(t testing.TB, kernel rules.Kernel, legacyTables ...legacyReading) *Ruleset {
	t.Helper()
	r := &Ruleset{kernel: kernel, legacyTables: legacyTables, routes: func() routes { return nil }, addresses: func() []netip.Addr { return nil }}
	if err := r.readGeneration(rules.ReadIPSets(kernel)); err != nil {
		t.Fatal(err)
	}
	return r
}

// recording is a kernel's replies, and for each question the positions of its own.
type recording struct {
	replies []rules.Message
	answers map[rules.Question][]int
}

func (r *recording) of(kernel rules.Kernel) kernelFunc {
	return func(question rules.Question, take func(rules.Message) error) error {
		r.answers[question] = nil
		return kernel.Ask(question, func(reply rules.Message) error {
			r.answers[question], r.replies = append(r.answers[question], len(r.replies)), append(r.replies, slices.Clone(reply))
			return take(reply)
		})
	}
}

func (r *recording) Ask(question rules.Question, take func(rules.Message) error) error {
	for _, i := range r.answers[question] {
		if err := take(r.replies[i]); err != nil {
			return err
		}
	}
	return nil
}

// fuzzReplies replaces one of the kernel's real replies. Whatever comes of it must be safe to trace and print.
func fuzzReplies(f *testing.F, l *lab, packets ...Packet) {
	f.Helper()
	original := &recording{answers: map[rules.Question][]int{}}
	wantCleanResults(f, rulesetOf(f, original.of(l.open().kernel)), packets)
	for i, reply := range original.replies {
		f.Add(uint(i), []byte(reply))
	}
	f.Fuzz(func(t *testing.T, index uint, reply []byte) {
		changed := &recording{slices.Clone(original.replies), original.answers}
		changed.replies[index%uint(len(changed.replies))] = reply
		wantCleanResults(t, rulesetOf(t, changed), packets)
	})
}

func FuzzMessage(f *testing.F) {
	l := newLab(f)
	g := newGenerator(1)
	l.host.run("ipset restore", g.expand(ipSets))
	l.host.run(iptables, g.iptables(iptablesV4, true))
	l.host.run(iptables+" --noflush", testdata(f, "cluster.iptables"))
	l.host.run(ip6tables, g.iptables(iptablesV6, true))
	l.host.run(nft, g.nft(true))
	probe := l.probe("in tcp 22 192.0.2.2")
	fuzzReplies(f, l, probe, answer(probe, pb.AnswerKind_ANSWER_KIND_RESET), l.probe("out icmp 0 2001:db8::2"))
}

func FuzzIPSet(f *testing.F) {
	l := newLab(f)
	l.host.run("ipset restore", "create s hash:net,port\nadd s 192.0.2.0/24,tcp:22\nadd s 192.0.2.66,tcp:22 nomatch\n")
	l.host.run(iptables, filterTable("-A INPUT -m set --match-set s src,dst,src -j DROP"))
	fuzzReplies(f, l, l.probe("in tcp 22 192.0.2.2"))
}

func wantCleanResults(t testing.TB, ruleset *Ruleset, packets []Packet) {
	t.Helper()
	for _, p := range packets {
		if text := summary(ruleset.Explain(p)); text != words.Clean(text) {
			t.Errorf("unclean result %q", text)
		}
	}
	ruleset.findLimits(packets[:1], new(sourceLimits))
	for _, table := range ruleset.tables {
		table.Skim(func(rule *rules.Rule) { wantCleanRule(t, site{chain: &rules.Chain{Table: table}, rule: rule}) })
		seen := map[*rules.Chain]bool{nil: true}
		for _, chain := range table.BaseChains {
			wantCleanChains(t, chain, seen)
		}
	}
}

// wantCleanChains goes on to the chains that one leads to.
func wantCleanChains(t testing.TB, chain *rules.Chain, seen map[*rules.Chain]bool) {
	t.Helper()
	if seen[chain] {
		return
	}
	seen[chain] = true
	for _, rule := range chain.Rules() {
		wantCleanRule(t, site{chain: chain, rule: rule})
		for _, statement := range rule.Statements {
			verdict, _ := statement.(rules.Verdict)
			wantCleanChains(t, verdict.Chain, seen)
		}
	}
}

func wantCleanRule(t testing.TB, at site) {
	if text := at.text(); text != words.Clean(text) || utf8.RuneCountInString(text) > 400 {
		t.Errorf("unclean or overlong rule %q", text)
	}
}

// FuzzLegacy replaces the entries of a real table, and the start of its input chain.
func FuzzLegacy(f *testing.F) {
	l, g := newLab(f), newGenerator(1)
	l.host.run("ipset restore", g.expand(ipSets))
	l.host.run(legacy, g.iptables(iptablesV4, true))
	l.host.run(legacy+" --noflush", testdata(f, "cluster.iptables"))
	l.host.run(legacy6, testdata(f, "ufw.ip6tables"))
	for _, version := range []rules.Family{rules.IPv4, rules.IPv6} {
		l.host.must(func() error {
			names, _ := rules.LegacyNames(version)
			for _, name := range names {
				dump, err := rules.DumpLegacy(version, name, rules.MostLegacyBytes)
				if err != nil {
					return err
				}
				f.Add(version == rules.IPv6, dump.Starts[rules.Input], slices.Clone(dump.Entries))
				dump.Close()
			}
			return nil
		})
	}
	packets := []Packet{l.probe("in tcp 22 192.0.2.2"), l.probe("in udp 53 2001:db8::2")}
	withoutNftables := kernelFunc(func(rules.Question, func(rules.Message) error) error { return unix.EPROTONOSUPPORT })

	f.Fuzz(func(t *testing.T, ipv6 bool, start int, entries []byte) {
		dump := &rules.LegacyDump{Version: rules.IPv4, Name: "filter", Starts: map[rules.Hook]int{rules.Input: start}, Entries: entries}
		if ipv6 {
			dump.Version = rules.IPv6
		}
		table, err := rules.DecodeLegacy(dump, rules.ReadIPSets(withoutNftables))
		if err != nil {
			return
		}
		wantCleanResults(t, rulesetOf(t, withoutNftables, legacyReading{LegacyTable: table}), packets)
	})
}
