package rules

import (
	"bytes"
	"cmp"
	"slices"
	"sort"

	"golang.org/x/sys/unix"
)

// setBuilder gathers a set's elements, which arrive in no order and over many messages.
type setBuilder struct {
	*Set
	spans      bool // An element may hold more than one key.
	intervals  bool // The elements come as edges.
	edges      []*edge
	conditions []attributes // Those that the set gives to each new element.
}

// edge is where an interval starts, or the first key after it. The kernel keeps intervals of a
// single field as such pairs, and intervals of concatenations whole.
type edge struct {
	Element
	starts bool
}

func newSetBuilder(attrs attributes) *setBuilder {
	set := &Set{KeySize: attrs.size(unix.NFTA_SET_KEY_LEN), ValueSize: attrs.size(unix.NFTA_SET_DATA_LEN)}
	flags := attrs.number(unix.NFTA_SET_FLAGS)
	if flags&unix.NFT_SET_ANONYMOUS == 0 {
		set.Name = attrs.text(unix.NFTA_SET_NAME)
	}
	const concatenated = 0x80 // NFT_SET_CONCAT
	return &setBuilder{
		Set: set, spans: flags&unix.NFT_SET_INTERVAL != 0, intervals: flags&(unix.NFT_SET_INTERVAL|concatenated) == unix.NFT_SET_INTERVAL,
		conditions: conditions(bytes.Clone(attrs), nftaSetExpr, nftaSetExpressions),
	}
}

func (b *setBuilder) add(attrs attributes, verdict Verdict) {
	key := resized(attrs.value(unix.NFTA_SET_ELEM_KEY), b.KeySize)
	element := Element{From: key, To: key, Value: attrs.value(unix.NFTA_SET_ELEM_DATA), Verdict: verdict}
	element.Conditional = len(conditions(attrs, unix.NFTA_SET_ELEM_EXPR, nftaSetElemExpressions)) > 0

	switch flags := attrs.number(unix.NFTA_SET_ELEM_FLAGS); {
	case flags&nftSetElemCatchAll != 0:
		b.CatchAll = cmp.Or(b.CatchAll, &element) // It is known by its pointer, and may come twice.
	case attrs.has(nftaSetElemKeyEnd):
		element.To = resized(attrs.value(nftaSetElemKeyEnd), b.KeySize)
		b.Elements = append(b.Elements, element)
	case b.intervals:
		b.edges = append(b.edges, &edge{element, flags&unix.NFT_SET_ELEM_INTERVAL_END == 0})
	default:
		b.Elements = append(b.Elements, element)
	}
}

func (b *setBuilder) finish() {
	rank := map[bool]int{false: 0, true: 1} // Where two intervals touch, one ends before the next starts.
	slices.SortFunc(b.edges, func(x, y *edge) int {
		return cmp.Or(bytes.Compare(x.From, y.From), rank[x.starts]-rank[y.starts])
	})
	for i, e := range b.edges {
		if !e.starts {
			continue
		}
		next := make([]byte, b.KeySize) // An interval that runs to the greatest key has no end: it wraps to zero.
		if i+1 < len(b.edges) {
			next = b.edges[i+1].From
		}
		e.To = predecessor(next)
		b.Elements = append(b.Elements, e.Element)
	}
	b.sort(func(x, y *Element) int { return bytes.Compare(x.From, y.From) })
	b.edges = nil
}

// sort does without the generic form, which would copy each element to compare it.
func (s *Set) sort(compare func(x, y *Element) int) {
	sort.Slice(s.Elements, func(i, j int) bool { return compare(&s.Elements[i], &s.Elements[j]) < 0 })
}

func predecessor(key []byte) []byte {
	key = slices.Clone(key)
	for i := len(key) - 1; i >= 0; i-- {
		if key[i]--; key[i] != 0xff {
			break
		}
	}
	return key
}

// conditions returns the expressions attached to an element, other than those that only keep
// statistics. A single one has an attribute of its own, and several come as a list.
func conditions(attrs attributes, single, list uint16) []attributes {
	var expressions []attributes
	if attrs.has(single) {
		expressions = append(expressions, attrs.get(single))
	}
	for _, expression := range attrs.get(list).all() {
		expressions = append(expressions, expression)
	}
	return slices.DeleteFunc(expressions, func(e attributes) bool {
		name := e.text(unix.NFTA_EXPR_NAME)
		return name == "counter" || name == "last"
	})
}
