package firewall

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	"github.com/probemesh/probemesh/agent/internal/firewall/syntax"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

// lookup is a search of a named set or map that came to a definite result.
type lookup struct {
	table   *rules.Table
	set     *rules.Set
	operand rules.Operand
	key     bits
	element *rules.Element // Nil if none holds the key.
}

func (l lookup) is(set *rules.Set, key bits) bool {
	return l.set == set && bytes.Equal(l.key.low, key.low) && bytes.Equal(l.key.high, key.high)
}

// consult searches a set for a rule, and keeps a record of it.
func (w *walk) consult(set *rules.Set, operand rules.Operand, key bits) ([]*rules.Element, truth) {
	key = key.resized(set.KeySize)
	set.Fetch(key.only())
	elements, found := w.searchOnce(set, operand, key)
	if set.Name == "" || found == maybe {
		return elements, found
	}
	if w.reversed != nil && w.reversed.is(set, key) {
		return nil, found.not()
	}
	if !slices.ContainsFunc(w.lookups, func(l lookup) bool { return l.is(set, key) }) {
		l := lookup{table: w.stage.Table, set: set, operand: operand, key: key}
		if found == yes {
			l.element = elements[len(elements)-1]
		}
		w.lookups = append(w.lookups, l)
	}
	return elements, found
}

// search is a key that was sought in a set.
type search struct {
	set       *rules.Set
	low, high string
}

type searchResult struct {
	elements []*rules.Element
	found    truth
}

// searchOnce remembers the searches of a large set, which each of a source's probes would repeat.
func (w *walk) searchOnce(set *rules.Set, operand rules.Operand, key bits) ([]*rules.Element, truth) {
	const large = 256
	if len(set.Elements) < large {
		return w.search(set, operand, key)
	}
	asked := search{set, string(key.low), string(key.high)}
	result, remembered := w.ruleset.searches[asked]
	if !remembered {
		result.elements, result.found = w.search(set, operand, key)
		w.ruleset.searches[asked] = result
	}
	return result.elements, result.found
}

// decidingSets tries the other result of each search. An element counts if the rule that stops the
// packet would not do so without it, and a missing one if the packet would get through with it.
func (w *walk) decidingSets() (deciding []*pb.SetMembership) {
	const mostTried = 16
	for _, l := range w.lookups[:min(mostTried, len(w.lookups))] {
		if l.isGenerated() || l.element == nil && !bytes.Equal(l.key.low, l.key.high) {
			continue
		}
		other := w.ruleset.newWalk(w.packet)
		other.reversed = &l
		other.run(w.start)
		stillStops := func(s stop) bool { return slices.ContainsFunc(w.stops, func(t stop) bool { return t.site.is(s.site) }) }
		if other.surelyAdmits() || l.element != nil && !other.abandoned && !slices.ContainsFunc(other.stops, stillStops) {
			deciding = append(deciding, l.membership(w.packet.family()))
		}
	}
	return deciding
}

// isGenerated reports whether a cluster's own programs keep the set, and would undo a change to it.
func (l lookup) isGenerated() bool {
	return l.table.Name == kubeProxyTable || strings.HasPrefix(l.set.Name, kubePrefix) || strings.HasPrefix(l.set.Name, "cali")
}

func (l lookup) membership(version rules.Family) *pb.SetMembership {
	element := cmp.Or(l.element, &rules.Element{From: l.key.low, To: l.key.low})
	m := &pb.SetMembership{Name: words.Clean(l.set.Name), Present: l.element != nil, Element: syntax.Element(version, l.operand, l.set, element)}
	if !l.set.OfIPSet {
		m.Family, m.Table = l.table.Family.String(), words.Clean(l.table.Name)
	}
	return m
}
