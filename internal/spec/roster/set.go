package roster

import (
	"cmp"
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
)

const blockSize = 64

// Set is some of a roster's members. It never changes, so rules may share one. Nil is empty.
// A set of few members is small however large the roster, since a spec may have one for each node.
type Set struct {
	roster *Roster
	blocks []block // those that have a member, in order
	size   int
}

// block has a bit for each of some consecutive members.
type block struct {
	index int
	bits  uint64
}

func blockOf(m *Member) block { return block{m.position / blockSize, 1 << (m.position % blockSize)} }

func (s *Set) find(index int) (position int, found bool) {
	if index < len(s.blocks) && s.blocks[index].index == index { // Large sets have every block.
		return index, true
	}
	return slices.BinarySearchFunc(s.blocks, index, func(b block, index int) int { return cmp.Compare(b.index, index) })
}

// shared returns those of a block's bits that the set has too.
func (s *Set) shared(b block) uint64 {
	if i, found := s.find(b.index); found {
		return s.blocks[i].bits & b.bits
	}
	return 0
}

// add is for a set that is still being made.
func (s *Set) add(b block) {
	if b.bits == 0 {
		return
	}
	i, found := s.find(b.index)
	if !found {
		s.blocks = slices.Insert(s.blocks, i, block{index: b.index})
	}
	s.size += bits.OnesCount64(b.bits &^ s.blocks[i].bits)
	s.blocks[i].bits |= b.bits
}

// SetOf returns the set of some members.
func (r *Roster) SetOf(members ...*Member) *Set {
	s := &Set{roster: r}
	for _, m := range members {
		s.add(blockOf(m))
	}
	return s
}

// Len returns the number of members.
func (s *Set) Len() int {
	if s == nil {
		return 0
	}
	return s.size
}

// Has reports whether a member, which may be nil, is in the set.
func (s *Set) Has(m *Member) bool { return s != nil && m != nil && s.shared(blockOf(m)) != 0 }

// All yields the members in the roster's order.
func (s *Set) All() iter.Seq[*Member] { return s.Among(s) }

// common yields the blocks of the members that both sets have. It goes through the smaller set.
func (s *Set) common(other *Set) iter.Seq[block] {
	return func(yield func(block) bool) {
		smaller, larger := s, other
		if smaller.Len() > larger.Len() {
			smaller, larger = larger, smaller
		}
		if smaller.Len() == 0 {
			return
		}
		for _, b := range smaller.blocks {
			if b.bits = larger.shared(b); b.bits != 0 && !yield(b) {
				return
			}
		}
	}
}

// Among yields the members that are in another set too, in the roster's order.
func (s *Set) Among(other *Set) iter.Seq[*Member] {
	return func(yield func(*Member) bool) {
		for b := range s.common(other) {
			for word := b.bits; word != 0; word &= word - 1 {
				if !yield(s.roster.Members[b.index*blockSize+bits.TrailingZeros64(word)]) {
					return
				}
			}
		}
	}
}

// Meets reports whether the sets have a member in common.
func (s *Set) Meets(other *Set) bool {
	for range s.common(other) {
		return true
	}
	return false
}

// CountAmong returns how many members the sets have in common.
func (s *Set) CountAmong(other *Set) (n int) {
	for b := range s.common(other) {
		n += bits.OnesCount64(b.bits)
	}
	return n
}

// Key is equal for sets that have the same members.
func (s *Set) Key() string {
	var key []byte
	for b := range s.common(s) {
		key = binary.BigEndian.AppendUint64(binary.AppendUvarint(key, uint64(b.index)), b.bits)
	}
	return string(key)
}

// And returns the members that are in both sets. Like Union and Without, it returns a set that it
// was given if the result is the same, so that it is kept only once.
func (s *Set) And(other *Set) *Set {
	switch s.CountAmong(other) {
	case 0:
		return new(Set)
	case s.Len():
		return s
	case other.Len():
		return other
	}
	both := s.roster.SetOf()
	for b := range s.common(other) {
		both.add(b)
	}
	return both
}

// Or returns the members that are in either set.
func (s *Set) Or(other *Set) *Set { return Union(s, other) }

// Union returns the members that are in any of the sets.
func Union(sets ...*Set) *Set {
	if len(sets) == 0 {
		return nil
	}
	largest := slices.MaxFunc(sets, func(a, b *Set) int { return cmp.Compare(a.Len(), b.Len()) })
	adding := each.Where(sets, func(s *Set) bool { return s != largest && s.CountAmong(largest) < s.Len() })
	if len(adding) == 0 {
		return largest
	}
	union := &Set{largest.roster, slices.Clone(largest.blocks), largest.size}
	for _, s := range adding {
		for _, b := range s.blocks {
			union.add(b)
		}
	}
	return union
}

// Without returns the members that another set lacks.
func (s *Set) Without(other *Set) *Set {
	if !s.Meets(other) {
		return s
	}
	rest := s.roster.SetOf()
	for _, b := range s.blocks {
		rest.add(block{b.index, b.bits &^ other.shared(b)})
	}
	return rest
}
