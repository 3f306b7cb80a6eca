// Package spans packs sets of positions as runs, the form in which a report lists endpoints.
package spans

import (
	"iter"
	"slices"
)

// Set is pairs of first and last position, in ascending order.
type Set []uint32

// Add adds a position that is greater than all in the set.
func (s *Set) Add(position uint32) {
	if last := len(*s) - 1; last > 0 && (*s)[last]+1 == position {
		(*s)[last] = position
		return
	}
	*s = append(*s, position, position)
}

// Valid reports whether s is well formed, with every position below limit.
// The other methods assume that it is.
func (s Set) Valid(limit int) bool {
	for i := 2; i < len(s); i += 2 {
		if s[i] == s[i-1] {
			return false
		}
	}
	return len(s)%2 == 0 && slices.IsSorted(s) && (len(s) == 0 || int64(s[len(s)-1]) < int64(limit))
}

// All yields the positions in order.
func (s Set) All() iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for i := 0; i < len(s); i += 2 {
			for position := s[i]; position <= s[i+1]; position++ {
				if !yield(position) {
					return
				}
			}
		}
	}
}

// Len returns the number of positions.
func (s Set) Len() int {
	n := 0
	for i := 0; i < len(s); i += 2 {
		n += int(s[i+1]-s[i]) + 1
	}
	return n
}

// Contains reports whether a position is in the set.
func (s Set) Contains(position uint32) bool {
	i, isBound := slices.BinarySearch(s, position)
	return isBound || i%2 == 1
}

// Rank returns how many of the set's positions are less than one.
func (s Set) Rank(position uint32) int {
	n := 0
	for i := 0; i < len(s) && s[i] < position; i += 2 {
		n += int(min(s[i+1]+1, position) - s[i])
	}
	return n
}

// Overlaps reports whether two sets have a position in common.
func (s Set) Overlaps(other Set) bool {
	for len(s) > 0 && len(other) > 0 {
		switch {
		case s[1] < other[0]:
			s = s[2:]
		case other[1] < s[0]:
			other = other[2:]
		default:
			return true
		}
	}
	return false
}

// Bitmap returns the set with position n as bit n%8 of byte n/8.
func (s Set) Bitmap() []byte {
	if len(s) == 0 {
		return nil
	}
	bitmap := make([]byte, s[len(s)-1]/8+1)
	for position := range s.All() {
		bitmap[position/8] |= 1 << (position % 8)
	}
	return bitmap
}

// FromBitmap undoes Bitmap.
func FromBitmap(bitmap []byte) (s Set) {
	for position := range uint32(len(bitmap) * 8) {
		if bitmap[position/8]&(1<<(position%8)) != 0 {
			s.Add(position)
		}
	}
	return s
}
