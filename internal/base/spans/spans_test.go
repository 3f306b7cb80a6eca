package spans

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestSetHoldsWhatWasAdded(t *testing.T) {
	const limit = 40
	rapid.Check(t, func(t *rapid.T) {
		positions := rapid.SliceOfDistinct(rapid.Uint32Max(limit-1), rapid.ID).Draw(t, "positions")
		slices.Sort(positions)
		var set Set
		for _, position := range positions {
			set.Add(position)
		}
		if !set.Valid(limit) || set.Len() != len(positions) || !slices.Equal(slices.Collect(set.All()), positions) {
			t.Fatalf("%v packs to %v", positions, set)
		}
		for position := range uint32(limit) {
			if set.Contains(position) != slices.Contains(positions, position) {
				t.Fatalf("%v.Contains(%d) is wrong", set, position)
			}
			rank, _ := slices.BinarySearch(positions, position)
			if set.Rank(position) != rank {
				t.Fatalf("%v has %d positions below %d", set, rank, position)
			}
			between := func(p uint32) bool { return position <= p && p <= position+2 }
			if other := (Set{position, position + 2, limit + 5, limit + 6}); set.Overlaps(other) != slices.ContainsFunc(positions, between) || set.Overlaps(other) != other.Overlaps(set) {
				t.Fatalf("%v.Overlaps(%v) is wrong", set, other)
			}
		}
		if again := FromBitmap(set.Bitmap()); !slices.Equal(again, set) {
			t.Fatalf("%v comes back from its bitmap as %v", set, again)
		}
	})
}

func TestMalformedSets(t *testing.T) {
	for _, set := range []Set{{1}, {2, 1}, {0, 3, 3, 4}, {4, 5, 0, 1}, {0, 10}} {
		if set.Valid(10) {
			t.Errorf("%v is taken for valid", set)
		}
	}
}
