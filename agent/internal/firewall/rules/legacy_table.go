package rules

import (
	"errors"
	"slices"
)

var errMalformed = errors.New("its entries are malformed")

// BuiltInChains has the name that iptables gives to each hook's chain.
var BuiltInChains = []string{"PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"}

// legacyPriorities is where each table runs. That of nat only orders it among other nat chains.
var legacyPriorities = map[string]int32{"raw": -300, "mangle": -150, "nat": -100, "filter": 0, "security": 50}

// LegacyTable is a table of iptables-legacy, and the source of its parts.
type LegacyTable struct {
	Table *Table
	Dump  *LegacyDump

	layout *entryLayout
	ipSets IPSets
	// For each chain that a user has made, in order, the offsets of its head and of its first entry.
	heads, starts []int
	chains        map[int]*Chain // Those that the rules so far refer to, by their offsets.
}

// DecodeLegacy turns a dump into a table, which reads from it until that is closed. A rule's handle
// is its number in its chain.
func DecodeLegacy(dump *LegacyDump, sets IPSets) (*LegacyTable, error) {
	t := &LegacyTable{Dump: dump, layout: entryLayouts[dump.Version], ipSets: sets, chains: map[int]*Chain{}}
	t.Table = &Table{Family: dump.Version, Name: dump.Name, Legacy: true, source: t}
	for hook, at := range dump.Starts {
		base := &Base{Hook: hook, Priority: legacyPriorities[dump.Name], NAT: dump.Name == "nat"}
		t.chains[at] = &Chain{Table: t.Table, Name: BuiltInChains[hook], Base: base, offset: at}
	}
	for at := 0; at < len(dump.Entries); {
		e, whole := splitEntry(dump, t.layout, at)
		if !whole {
			return nil, errMalformed
		}
		if e.isHead() {
			t.heads, t.starts = append(t.heads, at), append(t.starts, e.end)
		} else if chain := t.chains[at]; chain != nil {
			t.Table.BaseChains = append(t.Table.BaseChains, chain)
		}
		at = e.end
	}
	if len(t.Table.BaseChains) < len(dump.Starts) {
		return nil, errMalformed
	}
	for _, chain := range t.Table.BaseChains {
		policy := t.visitRules(chain.offset, func(entry) {})
		chain.Base.DropsByDefault = policy.verdict(t.chainAt) == Verdict{Code: Drop}
	}
	return t, nil
}

// Resume goes on with another reading of the ipsets, and forgets the rules that use any.
func (t *LegacyTable) Resume(sets IPSets) {
	t.ipSets = sets
	for _, chain := range t.chains {
		chain.forgetSets()
	}
}

// visitRules goes through the chain at an offset, and returns its last entry, which is its policy or a return.
func (t *LegacyTable) visitRules(at int, visit func(entry)) (last entry) {
	for start := at; at < len(t.Dump.Entries); at = last.end {
		e, _ := splitEntry(t.Dump, t.layout, at)
		if e.isHead() || at != start && t.chains[at] != nil {
			break
		}
		if at != start {
			visit(last)
		}
		last = e
	}
	return last
}

// chainAt returns the chain that starts at an offset, without reading it, or nil.
func (t *LegacyTable) chainAt(offset int) *Chain {
	if i, found := slices.BinarySearch(t.starts, offset); found && t.chains[offset] == nil {
		t.chains[offset] = &Chain{Table: t.Table, Name: t.nameAt(t.heads[i]), offset: offset}
	}
	return t.chains[offset]
}

func (t *LegacyTable) nameAt(head int) string {
	e, _ := splitEntry(t.Dump, t.layout, head)
	return cString(e.target[extensionInfoAt:])
}

func (t *LegacyTable) rulesOf(chain *Chain, wants wanted) (rules []*Rule) {
	var number uint64
	ipSets := func(index uint16) *IPSet {
		chain.usesSets = true
		return t.ipSets(index)
	}
	t.visitRules(chain.offset, func(e entry) {
		number++
		if wants(e.soleDestination()) {
			rules = append(rules, e.rule(number, t.chainAt, ipSets))
		}
	})
	return rules
}

func (t *LegacyTable) skim(visit func(*Rule)) {
	decode := func(e entry) { visit(e.rule(0, func(int) *Chain { return nil }, noIPSets)) }
	for _, chain := range t.Table.BaseChains {
		t.visitRules(chain.offset, decode)
	}
	for _, start := range t.starts {
		t.visitRules(start, decode)
	}
}

func (t *LegacyTable) hasChain(name string) bool {
	return slices.ContainsFunc(t.heads, func(head int) bool { return t.nameAt(head) == name }) ||
		slices.ContainsFunc(t.Table.BaseChains, func(c *Chain) bool { return c.Name == name })
}
