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
		ruleset := &Ruleset{tables: rules.Decode(messages)}
		for _, p := range packets {
			if text := summary(ruleset.Trace(p)); text != words.Clean(text) {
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
	})
}
