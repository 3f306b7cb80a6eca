package firewall

import (
	"encoding/binary"
	"slices"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
)

// test evaluates a condition. One whose operand does not exist fails, even if it is inverted.
func (w *walk) test(condition rules.Statement, s state) truth {
	switch c := condition.(type) {
	case rules.Compare:
		value, exists := w.load(c.Operand, s)
		return min(exists, compare(value.resized(len(c.Value)), c.Relation, c.Value))
	case rules.Range:
		value, exists := w.load(c.Operand, s)
		return min(exists, value.resized(len(c.From)).within(c.From, c.To).invertedIf(c.Inverted))
	case rules.Lookup:
		key, exists := w.load(c.Key, s)
		_, found := w.consult(c.Set, c.Key, key)
		return min(exists, found.invertedIf(c.Inverted))
	case rules.AnyOf:
		holds := no
		for _, alternative := range c.Conditions {
			holds = max(holds, w.test(alternative, s))
		}
		return holds.invertedIf(c.Inverted)
	default:
		return maybe
	}
}

func compare(value bits, relation rules.Relation, with []byte) truth {
	switch relation {
	case rules.Equal, rules.NotEqual:
		return value.within(with, with).invertedIf(relation == rules.NotEqual)
	case rules.LessOrEqual, rules.Greater:
		return value.within(unknown(len(with)).low, with).invertedIf(relation == rules.Greater)
	case rules.GreaterOrEqual, rules.Less:
		return value.within(with, unknown(len(with)).high).invertedIf(relation == rules.Less)
	default:
		return maybe
	}
}

// find returns the elements of a map that may apply to the packet, and whether one does.
func (w *walk) find(operand rules.Operand, set *rules.Set, s state) ([]*rules.Element, truth) {
	key, exists := w.load(operand, s)
	elements, found := w.consult(set, operand, key)
	if number, ok := operand.(rules.Opaque); ok && coversAll(set, number.Modulus) {
		return elements, yes
	}
	return elements, min(exists, found)
}

// coversAll reports whether a map has an element for each number below a modulus, as a balancer's does.
func coversAll(set *rules.Set, modulus uint32) bool {
	return modulus > 0 && set.KeySize == 4 && len(set.Elements) == int(modulus) &&
		!slices.ContainsFunc(set.Elements, func(e rules.Element) bool { return binary.NativeEndian.Uint32(e.From) >= modulus })
}

// search returns the elements that may hold a key, and whether one does.
func (w *walk) search(set *rules.Set, operand rules.Operand, key bits) (elements []*rules.Element, found truth) {
	parts := slices.Collect(rules.Parts(operand, set.KeySize))
	take := func(element *rules.Element, holds truth) {
		if element.Conditional {
			holds = min(holds, maybe)
		}
		if holds != no {
			elements, found = append(elements, element), max(found, holds)
		}
	}
	w.steps += len(set.Elements)
	ceiling := yes // An exception takes precedence over the elements after it.
	for i := range set.Elements {
		element, holds := &set.Elements[i], yes
		for _, part := range parts {
			holds = min(holds, key.slice(part.Start, part.End).within(element.From[part.Start:part.End], element.To[part.Start:part.End]))
			if holds == no {
				break
			}
		}
		if element.Excepted {
			ceiling = min(ceiling, holds.not())
			continue
		}
		if take(element, min(holds, ceiling)); found == yes && set.OfIPSet {
			break
		}
	}
	if set.CatchAll != nil && found != yes {
		take(set.CatchAll, yes)
	}
	return elements, found
}
