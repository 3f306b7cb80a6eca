package plan

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/internal/spec/roster"
)

// party is one end of a rule: some nodes' addresses in some prefixes. However many rules a spec has,
// they name few parties or small ones, so work is done for each party and not for each rule.
type party struct {
	members  *roster.Set
	prefixes []netip.Prefix // Empty is anything.
	// sends and receives are the rules of which it is the source, and the destination.
	sends, receives []int
}

func (p *party) covers(addr netip.Addr) bool {
	return len(p.prefixes) == 0 || contains(p.prefixes, addr)
}

// parties is the distinct ends of the rules.
type parties struct {
	all []*party
	// from and to are, for each rule, positions in all.
	from, to []int32
}

func partiesOf(rules []Rule) (p parties) {
	type identity struct{ members, prefixes string }
	positions, keys := map[identity]int32{}, map[*roster.Set]string{}
	find := func(members *roster.Set, prefixes []netip.Prefix) int32 {
		if _, known := keys[members]; !known { // Many rules may share a large set.
			keys[members] = members.Key()
		}
		key := identity{keys[members], fmt.Sprint(prefixes)}
		if _, known := positions[key]; !known {
			positions[key], p.all = int32(len(p.all)), append(p.all, &party{members: members, prefixes: prefixes})
		}
		return positions[key]
	}
	for i, rule := range rules {
		from, to := find(rule.Sources, rule.Prefixes), find(rule.Destinations, rule.Prefixes)
		p.from, p.to = append(p.from, from), append(p.to, to)
		p.all[from].sends, p.all[to].receives = append(p.all[from].sends, i), append(p.all[to].receives, i)
	}
	return p
}

// between returns the rules from any of some parties to any of others, in order. It goes through
// the rules of the end that has fewer.
func (p parties) between(sources, destinations []int32) (rules []int) {
	sent, received := 0, 0
	for _, i := range sources {
		sent += len(p.all[i].sends)
	}
	for _, i := range destinations {
		received += len(p.all[i].receives)
	}
	keep := func(candidates []int, farEnd, among []int32) {
		for _, rule := range candidates {
			if _, found := slices.BinarySearch(among, farEnd[rule]); found {
				rules = append(rules, rule)
			}
		}
	}
	if sent <= received {
		for _, i := range sources {
			keep(p.all[i].sends, p.to, destinations)
		}
	} else {
		for _, i := range destinations {
			keep(p.all[i].receives, p.from, sources)
		}
	}
	slices.Sort(rules)
	return rules
}
