package lab

import (
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// Hook is a place in a host's firewall, and the name of the chain there in the table "inet site".
type Hook string

// The hooks.
const (
	Input   Hook = "input"
	Output  Hook = "output"
	Forward Hook = "forward"
)

var hookNumbers = map[Hook]*nftables.ChainHook{
	Input: nftables.ChainHookInput, Output: nftables.ChainHookOutput, Forward: nftables.ChainHookForward,
}

// Chain is a place where packets can be filtered. The first rule that decides wins, and what
// none decides passes.
type Chain struct {
	host   *Host
	name   string
	hook   *nftables.ChainHook
	device string // the switch port, or empty in a host's firewall
}

// Firewall returns a chain of the host's own firewall.
func (h *Host) Firewall(hook Hook) *Chain {
	return &Chain{host: h, name: string(hook), hook: hookNumbers[hook]}
}

// FromHost returns what the port receives. No host can see what is dropped there.
func (p *Port) FromHost() *Chain {
	return &Chain{host: p.host, name: p.Name + "_in", hook: nftables.ChainHookIngress, device: p.Name}
}

// ToHost returns what the port sends. Filtering there takes Linux 5.16.
func (p *Port) ToHost() *Chain {
	return &Chain{host: p.host, name: p.Name + "_out", hook: nftables.ChainHookEgress, device: p.Name}
}

func (c *Chain) onSwitch() bool     { return c.device != "" }
func (c *Chain) leavesSwitch() bool { return c.hook == nftables.ChainHookEgress }

// Drop discards packets silently.
func (c *Chain) Drop(matches ...Match) *Rule {
	c.host.lab.t.Helper()
	return c.add(matches, &expr.Verdict{Kind: expr.VerdictDrop})
}

// Accept exempts packets from later rules.
func (c *Chain) Accept(matches ...Match) *Rule {
	c.host.lab.t.Helper()
	return c.add(matches, &expr.Verdict{Kind: expr.VerdictAccept})
}

// Reject answers packets with "port unreachable".
func (c *Chain) Reject(matches ...Match) *Rule {
	c.host.lab.t.Helper()
	return c.add(matches, &expr.Reject{Type: unix.NFT_REJECT_ICMPX_UNREACH, Code: unix.NFT_REJECT_ICMPX_PORT_UNREACH})
}

// Reset answers TCP segments as a closed port would.
func (c *Chain) Reset(matches ...Match) *Rule {
	c.host.lab.t.Helper()
	return c.add(matches, &expr.Reject{Type: unix.NFT_REJECT_TCP_RST})
}

// Count only counts packets.
func (c *Chain) Count(matches ...Match) *Rule {
	c.host.lab.t.Helper()
	return c.add(matches)
}

func (c *Chain) add(matches []Match, action ...expr.Any) *Rule {
	c.host.lab.t.Helper()
	table := &nftables.Table{Family: nftables.TableFamilyINet, Name: "site"}
	if c.onSwitch() {
		table = &nftables.Table{Family: nftables.TableFamilyNetdev, Name: "wire"}
	}
	chain := &nftables.Chain{
		Table: table, Name: c.name, Type: nftables.ChainTypeFilter,
		Hooknum: c.hook, Priority: nftables.ChainPriorityFilter, Device: c.device,
	}
	steps := append(append(all(matches...)(c), &expr.Counter{}), action...)
	rule := &Rule{host: c.host, chain: chain}
	c.host.withNftables("adding a rule to "+c.name, func(conn *nftables.Conn) error {
		if _, err := conn.ListChain(table, c.name); err != nil { // Some kernels refuse to add a port's chain twice.
			conn.AddTable(table)
			conn.AddChain(chain)
		}
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: steps})
		if err := conn.Flush(); err != nil {
			return err
		}
		rules, err := conn.GetRules(table, chain)
		if err == nil {
			rule.handle = rules[len(rules)-1].Handle
		}
		return err
	})
	return rule
}

// Rule is a rule in a chain.
type Rule struct {
	host   *Host
	chain  *nftables.Chain
	handle uint64
}

// Packets returns how many packets the rule has matched.
func (r *Rule) Packets() (packets int) {
	r.host.lab.t.Helper()
	r.host.withNftables("reading a counter", func(conn *nftables.Conn) error {
		rules, err := conn.GetRules(r.chain.Table, r.chain)
		for _, rule := range rules {
			for _, step := range rule.Exprs {
				if counter, ok := step.(*expr.Counter); ok && rule.Handle == r.handle {
					packets = int(counter.Packets)
				}
			}
		}
		return err
	})
	return packets
}

// Remove takes the rule away, and with it the fault.
func (r *Rule) Remove() {
	r.host.lab.t.Helper()
	r.host.withNftables("removing a rule", func(conn *nftables.Conn) error {
		if err := conn.DelRule(&nftables.Rule{Table: r.chain.Table, Chain: r.chain, Handle: r.handle}); err != nil {
			return err
		}
		return conn.Flush()
	})
}

func (h *Host) withNftables(doing string, f func(*nftables.Conn) error) {
	h.lab.t.Helper()
	var err error
	h.Do(func() { err = f(new(nftables.Conn)) })
	h.check(err, "%s", doing)
}

// Nft applies a ruleset in nft's language, for what Match cannot say. It needs the nft program.
func (h *Host) Nft(ruleset string) {
	h.lab.t.Helper()
	h.start(strings.NewReader(ruleset+"\n"), "nft", "-f", "-").Wait().mustSucceed()
}
