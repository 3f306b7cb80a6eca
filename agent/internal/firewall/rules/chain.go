package rules

import (
	"bytes"

	"golang.org/x/sys/unix"
)

// Chain is a list of rules, which is read when it is first wanted.
type Chain struct {
	Table *Table
	Name  string
	Base  *Base // Nil for a chain that only other chains lead to.

	contents
	offset int // Of its first entry, in a table of iptables-legacy.
}

// contents is what has been read of a chain.
type contents struct {
	read     bool
	rules    []*Rule
	omitted  []byte // The destinations of the rules that were left out, one after another.
	usesSets bool
}

// forgetSets has the chain read again if it uses any, since their elements change on their own.
func (c *Chain) forgetSets() {
	if c.usesSets {
		c.contents = contents{}
	}
}

// wanted tells whether to decode a rule, given the one destination that it is for, or nil.
type wanted func(destination []byte) bool

// Rules returns all the chain's rules in order.
func (c *Chain) Rules() []*Rule {
	if c.read && c.omitted == nil {
		return c.rules
	}
	earlier := c.rules
	c.contents = contents{read: true}
	c.rules = c.Table.source.rulesOf(c, func([]byte) bool { return true })
	for i, rule := range c.rules { // A rule is known by its pointer.
		if len(earlier) > 0 && earlier[0].Handle == rule.Handle {
			c.rules[i], earlier = earlier[0], earlier[1:]
		}
	}
	return c.rules
}

// RulesTo is Rules for a packet to an address. From a long chain, such as kube-proxy's list of
// Services, it may leave out rules that are for another address and have no other effect.
func (c *Chain) RulesTo(address []byte) []*Rule {
	const long = 64
	if !c.read {
		count := 0
		c.read = true
		c.rules = c.Table.source.rulesOf(c, func(destination []byte) bool {
			count++
			if count <= long || destination == nil || bytes.Equal(destination, address) {
				return true
			}
			c.omitted = append(c.omitted, destination...)
			return false
		})
	}
	if bytes.Contains(c.omitted, address) { // A match across two addresses only costs time.
		return c.Rules()
	}
	return c.rules
}

// soleDestination returns the address that a rule of nftables asks for before it does anything but compare, or nil.
func soleDestination(family Family, rule attributes) []byte {
	if family != IPv4 && family != IPv6 {
		return nil
	}
	_, field := Addresses(family)
	var holder uint32 // The register that has the packet's destination, if one has.
	for _, expression := range rule.get(unix.NFTA_RULE_EXPRESSIONS).all() {
		name, a := expression.get(unix.NFTA_EXPR_NAME), expression.get(unix.NFTA_EXPR_DATA)
		switch {
		case string(name) == "payload\x00" && a.has(unix.NFTA_PAYLOAD_DREG) && payloadOf(a) == field:
			holder = a.number(unix.NFTA_PAYLOAD_DREG)
		case string(name) == "payload\x00" && a.has(unix.NFTA_PAYLOAD_DREG), string(name) == "meta\x00" && a.has(unix.NFTA_META_DREG), string(name) == "bitwise\x00":
			holder = 0
		case string(name) == "cmp\x00":
			value := a.get(unix.NFTA_CMP_DATA).get(unix.NFTA_DATA_VALUE)
			if holder != 0 && holder == a.number(unix.NFTA_CMP_SREG) && Relation(a.number(unix.NFTA_CMP_OP)) == Equal && len(value) == field.Length {
				return value
			}
		default:
			return nil
		}
	}
	return nil
}

// soleDestination returns the address that an entry's header asks for, or nil.
func (e entry) soleDestination() []byte {
	const invertsDestination = 1 << 4
	_, field := Addresses(e.header.version)
	header, size := e.header.info, field.Length
	if header[e.layout.inversions]&invertsDestination != 0 || prefixLength(header[3*size:4*size]) != 8*size {
		return nil
	}
	return header[size : 2*size]
}
