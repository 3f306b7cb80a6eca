package firewall

import (
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

// FuzzMessage replaces one message of a real dump. Whatever comes of it must be safe to trace and print.
func FuzzMessage(f *testing.F) {
	l := newLab(f)
	g := newGenerator(1)
	l.host.run("ipset restore", g.expand(ipSets))
	l.host.run(iptables, g.iptables(iptablesV4, true))
	l.host.run(iptables+" --noflush", testdata(f, "cluster.iptables"))
	l.host.run(ip6tables, g.iptables(iptablesV6, true))
	l.host.run(nft, g.nft(true))
	var dump []rules.Message
	l.host.must(func() (err error) {
		dump, err = rules.Dump()
		return err
	})
	for i, message := range dump {
		f.Add(uint(i), message.Body)
	}
	probe := l.probe("in tcp 22 192.0.2.2")
	packets := []Packet{probe, answer(probe, pb.AnswerKind_ANSWER_KIND_RESET), l.probe("out icmp 0 2001:db8::2")}

	f.Fuzz(func(t *testing.T, index uint, body []byte) {
		messages := slices.Clone(dump)
		messages[index%uint(len(dump))].Body = body
		wantCleanResults(t, &Ruleset{tables: rules.Decode(messages, noIPSets)}, packets)
	})
}

func wantCleanResults(t *testing.T, ruleset *Ruleset, packets []Packet) {
	t.Helper()
	for _, p := range packets {
		if text := summary(ruleset.Explain(p)); text != words.Clean(text) {
			t.Errorf("unclean result %q", text)
		}
	}
	ruleset.findLimits(packets[:1], new(sourceLimits))
	for _, table := range ruleset.tables {
		for _, chain := range table.Chains {
			for _, rule := range chain.Rules {
				if text := (site{chain: chain, rule: rule}).text(); text != words.Clean(text) || utf8.RuneCountInString(text) > 400 {
					t.Errorf("unclean or overlong rule %q", text)
				}
			}
		}
	}
}

func noIPSets(uint16) *rules.IPSet { return nil }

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
				dump, err := rules.DumpLegacy(version, name)
				if err != nil {
					return err
				}
				f.Add(version == rules.IPv6, dump.Starts[rules.Input], dump.Entries)
			}
			return nil
		})
	}
	packets := []Packet{l.probe("in tcp 22 192.0.2.2"), l.probe("in udp 53 2001:db8::2")}

	f.Fuzz(func(t *testing.T, ipv6 bool, start int, entries []byte) {
		dump := rules.LegacyDump{Version: rules.IPv4, Name: "filter", Starts: map[rules.Hook]int{rules.Input: start}, Entries: entries}
		if ipv6 {
			dump.Version = rules.IPv6
		}
		table, err := rules.DecodeLegacy(dump, noIPSets)
		if err != nil {
			return
		}
		wantCleanResults(t, &Ruleset{tables: []*rules.Table{table}}, packets)
	})
}

// FuzzIPSet replaces the list of a set that a real rule uses.
func FuzzIPSet(f *testing.F) {
	l := newLab(f)
	l.host.run("ipset restore", "create s hash:net,port\nadd s 192.0.2.0/24,tcp:22\nadd s 192.0.2.66,tcp:22 nomatch\n")
	l.host.run(iptables, filterTable("-A INPUT -m set --match-set s src,dst,src -j DROP"))
	var dump, list []rules.Message
	l.host.must(func() (err error) {
		if dump, err = rules.Dump(); err == nil {
			list, err = rules.DumpIPSet("s")
		}
		return err
	})
	f.Add(list[0].Body)
	packets := []Packet{l.probe("in tcp 22 192.0.2.2")}

	f.Fuzz(func(t *testing.T, body []byte) {
		set := rules.DecodeIPSet([]rules.Message{{Body: body}}, func(name string) *rules.IPSet { return &rules.IPSet{Name: name} })
		wantCleanResults(t, &Ruleset{tables: rules.Decode(dump, func(uint16) *rules.IPSet { return set })}, packets)
	})
}
