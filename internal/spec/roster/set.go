package roster

import (
	"iter"
	"math/big"
	"math/bits"
)

// Set is some of a roster's members, a bit for each. It never changes, so rules may share one. Nil is empty.
type Set struct {
	roster *Roster
	bits   big.Int
	size   int
	lowest int // the first word that is not zero
}

// add is for a set that is still being made.
func (s *Set) add(m *Member) {
	if !s.Has(m) {
		s.bits.SetBit(&s.bits, m.position, 1)
		if s.size == 0 || m.position/bits.UintSize < s.lowest {
			s.lowest = m.position / bits.UintSize
		}
		s.size++
	}
}

// SetOf returns the set of some members.
func (r *Roster) SetOf(members ...*Member) *Set {
	s := &Set{roster: r}
	for _, m := range members {
		s.add(m)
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
func (s *Set) Has(m *Member) bool { return s != nil && m != nil && s.bits.Bit(m.position) == 1 }

// All yields the members in the roster's order.
func (s *Set) All() iter.Seq[*Member] { return s.Among(s) }

// Among yields the members that are in another set too, in the roster's order.
func (s *Set) Among(other *Set) iter.Seq[*Member] {
	return func(yield func(*Member) bool) {
		if s.Len() == 0 || other.Len() == 0 {
			return
		}
		own, others := s.bits.Bits(), other.bits.Bits()
		for i := max(s.lowest, other.lowest); i < min(len(own), len(others)); i++ {
			for word := uint(own[i] & others[i]); word != 0; word &= word - 1 {
				if !yield(s.roster.Members[i*bits.UintSize+bits.TrailingZeros(word)]) {
					return
				}
			}
		}
	}
}

// Meets reports whether the sets have a member in common.
func (s *Set) Meets(other *Set) bool {
	for range s.Among(other) {
		return true
	}
	return false
}

// Key is equal for sets that have the same members.
func (s *Set) Key() string {
	if s.Len() == 0 {
		return ""
	}
	return string(s.bits.Bytes())
}

// And returns the members that are in both sets.
func (s *Set) And(other *Set) *Set {
	if s.Len() == 0 || other.Len() == 0 {
		return new(Set)
	}
	return s.combine(other, (*big.Int).And)
}

// Or returns the members that are in either set.
func (s *Set) Or(other *Set) *Set {
	switch {
	case other.Len() == 0:
		return s
	case s.Len() == 0:
		return other
	}
	return s.combine(other, (*big.Int).Or)
}

// Without returns the members that another set lacks.
func (s *Set) Without(other *Set) *Set {
	if s.Len() == 0 || other.Len() == 0 {
		return s
	}
	return s.combine(other, (*big.Int).AndNot)
}

// combine returns one of the two sets if the result is the same, so that it is kept only once.
func (s *Set) combine(other *Set, operation func(result, a, b *big.Int) *big.Int) *Set {
	result := &Set{roster: s.roster}
	operation(&result.bits, &s.bits, &other.bits)
	switch {
	case result.bits.Cmp(&s.bits) == 0:
		return s
	case result.bits.Cmp(&other.bits) == 0:
		return other
	}
	for _, word := range result.bits.Bits() {
		result.size += bits.OnesCount(uint(word))
	}
	result.lowest = int(result.bits.TrailingZeroBits()) / bits.UintSize
	return result
}
