// Package rules reads the kernel's rules, those of nftables and of iptables-legacy, into plain data.
//
// The kernel holds a rule as a program for a small register machine, into which iptables-nft mixes
// matches and targets of its own. Both are turned back into the same few statements, so that one
// evaluator and one printer serve them.
//
// The netlink attributes are read here and not by github.com/google/nftables, which leaves out the
// expressions that it does not know. A rule that has lost a condition blames the innocent.
package rules

import (
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// Family is the kind of traffic that a table sees.
type Family uint8

// The families.
const (
	Inet   Family = unix.NFPROTO_INET
	IPv4   Family = unix.NFPROTO_IPV4
	IPv6   Family = unix.NFPROTO_IPV6
	Netdev Family = unix.NFPROTO_NETDEV
	Bridge Family = unix.NFPROTO_BRIDGE
	ARP    Family = unix.NFPROTO_ARP
)

// String returns the family as nft writes it.
func (f Family) String() string {
	if name, ok := map[Family]string{Inet: "inet", IPv4: "ip", IPv6: "ip6", Netdev: "netdev", Bridge: "bridge", ARP: "arp"}[f]; ok {
		return name
	}
	return strconv.Itoa(int(f))
}

// Table is a table that is in force. Dormant ones are left out. Its parts are read when they are
// first wanted, so it is meant for one goroutine at a time.
type Table struct {
	Family     Family
	Name       string
	BaseChains []*Chain // Oldest first.
	Legacy     bool     // It is one of iptables-legacy.

	source source
	has    map[string]bool // What HasChain has found.
}

// source is where a table's parts come from.
type source interface {
	rulesOf(chain *Chain, wants wanted) []*Rule
	skim(visit func(*Rule))
	hasChain(name string) bool
}

// HasChain reports whether the table has a chain of that name.
func (t *Table) HasChain(name string) bool {
	if t.has == nil {
		t.has = map[string]bool{}
	}
	if _, known := t.has[name]; !known {
		t.has[name] = t.source.hasChain(name)
	}
	return t.has[name]
}

// Translates reports whether the table has a nat chain for an IP version.
func (t *Table) Translates(version Family) bool {
	return (t.Family == version || t.Family == Inet) && slices.ContainsFunc(t.BaseChains, func(c *Chain) bool { return c.Base.NAT })
}

// Skim visits every rule, also where no packet can come, and keeps none. It is slow in a large table.
// The rules lack the chains that they lead to, the elements of their sets, and their ipsets.
func (t *Table) Skim(visit func(*Rule)) { t.source.skim(visit) }

// Base is how a base chain is attached to the network stack.
type Base struct {
	Hook           Hook
	Priority       int32
	Devices        []string // For ingress and egress. A final "*" stands for any ending.
	NAT            bool
	DropsByDefault bool
}

// Hook is a place in the network stack.
type Hook uint32

// The hooks, numbered as in the inet family. It has no egress.
const (
	Prerouting Hook = iota
	Input
	Forward
	Output
	Postrouting
	Ingress
	Egress
)

// Rule is statements that run in order until one does not match or gives a verdict.
type Rule struct {
	Handle     uint64
	Statements []Statement
	Comment    string
}

// Set is a set or a map. One that has a name in a table has only the elements that Fetch has read.
type Set struct {
	Name      string // Empty for one that is written out in its rule.
	KeySize   int
	ValueSize int
	Elements  []Element
	CatchAll  *Element // Applies to every key that no element holds.
	OfIPSet   bool     // It belongs to no table, and the first element that holds a key decides.

	fetch func(key []byte) // Nil once it has them all.
}

// Fetch reads the elements that may hold a key, or with nil, all.
func (s *Set) Fetch(key []byte) {
	if s.fetch != nil {
		s.fetch(key)
	}
}

// Element is a span of keys, and what a map gives for them. In a concatenation, each part of the
// key has a span of its own.
type Element struct {
	From, To    []byte // Inclusive, and both of the set's KeySize.
	Value       []byte
	Verdict     Verdict
	Conditional bool // It carries a limit or a quota of its own, and so matches only at times.
	Excepted    bool // Its keys are not in the set: "nomatch" of ipset.
}
