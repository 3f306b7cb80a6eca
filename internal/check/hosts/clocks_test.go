package hosts

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMostAgreeingAgainstEverySubset(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const limit = 3
		clocks := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) clock {
			return clock{offset: time.Duration(rapid.IntRange(-9, 9).Draw(t, "offset")), uncertainty: time.Duration(rapid.IntRange(0, 3).Draw(t, "error"))}
		}), 1, 6).Draw(t, "clocks")
		sets := make([]int, len(clocks)+1) // by size
		for mask := range 1 << len(clocks) {
			var set []clock
			agree := true
			for i, c := range clocks {
				if mask>>i&1 == 1 {
					agree = agree && !slices.ContainsFunc(set, func(other clock) bool { return c.surelyFrom(other) > limit })
					set = append(set, c)
				}
			}
			if agree {
				sets[len(set)]++
			}
		}
		most, unrivalled := mostAgreeing(clocks, limit)
		if n := len(most); sets[n] == 0 || n < len(clocks) && sets[n+1] > 0 || unrivalled != (sets[n] == 1) {
			t.Fatalf("got %d clocks, unrivalled %v; the sets by size are %v", n, unrivalled, sets)
		}
	})
}
