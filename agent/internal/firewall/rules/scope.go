package rules

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// scope is the source of a table of nftables. It has the names that the rules so far refer to.
type scope struct {
	reader  *Reader
	table   *Table
	chains  map[string]*Chain // Nil while skimming.
	sets    map[string]*setBuilder
	limits  map[string]Limit
	setUses int // How often a rule has referred to a set or an ipset.
}

func newScope(reader *Reader, family Family, name string) *scope {
	s := &scope{reader: reader, chains: map[string]*Chain{}, sets: map[string]*setBuilder{}, limits: map[string]Limit{}}
	s.table = &Table{Family: family, Name: name, source: s}
	return s
}

func (s *scope) isSkimming() bool { return s.chains == nil }

// ask is for a part of the table. Every kind of question names that first.
func (s *scope) ask(command, flags uint16, take func(attributes), attrs ...*nl.RtAttr) error {
	attrs = append([]*nl.RtAttr{textAttribute(unix.NFTA_TABLE_NAME, s.table.Name)}, attrs...)
	return s.reader.ask(command, flags, s.table.Family, func(_ Family, reply attributes) { take(reply) }, attrs...)
}

func (s *scope) rulesOf(chain *Chain, wants wanted) (rules []*Rule) {
	const long = 1000
	earlierUses, count := s.setUses, 0
	s.reader.fail(s.ask(unix.NFT_MSG_GETRULE, forAll, func(attrs attributes) {
		s.reader.hold()
		count++
		if count == long {
			s.checkLength(chain)
		}
		if wants(soleDestination(s.table.Family, attrs)) {
			rules = append(rules, s.decodeRule(attrs))
		}
	}, textAttribute(unix.NFTA_RULE_CHAIN, chain.Name)))
	chain.usesSets = s.setUses > earlierUses
	return rules
}

// checkLength is for a chain that has proved long. The kernel counts the jumps to a chain with its
// rules, and a short one, such as KUBE-MARK-MASQ, may have very many.
func (s *scope) checkLength(chain *Chain) {
	var uses uint32
	err := s.ask(unix.NFT_MSG_GETCHAIN, forOne, func(attrs attributes) { uses = attrs.number(unix.NFTA_CHAIN_USE) }, textAttribute(unix.NFTA_CHAIN_NAME, chain.Name))
	if uses > mostInChain {
		err = fmt.Errorf("%w: the chain %s has more than %d rules", ErrTooLarge, chain.Name, mostInChain)
	}
	s.reader.fail(err)
}

// forgetSets returns how many rules it still holds.
func (s *scope) forgetSets() (held int) {
	clear(s.sets)
	for _, chain := range s.chains {
		chain.forgetSets()
		held += len(chain.rules)
	}
	return held
}

func (s *scope) skim(visit func(*Rule)) {
	skimming := &scope{reader: s.reader, table: s.table, sets: map[string]*setBuilder{}, limits: s.limits}
	s.reader.fail(s.ask(unix.NFT_MSG_GETSET, forAll, skimming.addSet))
	s.reader.fail(s.ask(unix.NFT_MSG_GETRULE, forAll, func(attrs attributes) { visit(skimming.decodeRule(attrs)) }))
}

func (s *scope) hasChain(name string) bool {
	err := s.ask(unix.NFT_MSG_GETCHAIN, forOne, func(attributes) {}, textAttribute(unix.NFTA_CHAIN_NAME, name))
	if !errors.Is(err, unix.ENOENT) {
		s.reader.fail(err)
	}
	return err == nil
}

// chain returns the chain of a name, without reading it.
func (s *scope) chain(name string) *Chain {
	if name == "" || s.isSkimming() {
		return nil
	}
	chain := s.chains[name]
	if chain == nil {
		chain = &Chain{Table: s.table, Name: name}
		s.chains[name] = chain
	}
	return chain
}

func (s *scope) ipSet(index uint16) *IPSet {
	if s.isSkimming() {
		return nil
	}
	s.setUses++
	return s.reader.ipSets(index)
}
