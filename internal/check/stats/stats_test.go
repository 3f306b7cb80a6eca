package stats

import (
	"math"
	"math/bits"
	"testing"

	"pgregory.net/rapid"
)

func TestChanceOfExcessAgreesWithCounting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func(name string) Rate {
			trials := rapid.IntRange(0, 6).Draw(t, name+" trials")
			return Rate{rapid.IntRange(0, trials).Draw(t, name+" hits"), trials}
		}
		a, b := draw("a"), draw("b")
		// Each way to deal the hits among the trials is one bit pattern, with a's in the low bits.
		deals, asUneven := 0.0, 0.0
		for deal := range uint(1) << (a.Trials + b.Trials) {
			if bits.OnesCount(deal) == a.Hits+b.Hits {
				deals++
				if bits.OnesCount(deal&(1<<a.Trials-1)) >= a.Hits {
					asUneven++
				}
			}
		}
		if got := ChanceOfExcess(a, b); math.Abs(got-asUneven/deals) > 1e-9 {
			t.Fatalf("got %g, want %g", got, asUneven/deals)
		}
	})
}

func TestChanceOfAtLeast(t *testing.T) {
	for r, want := range map[Rate]float64{{0, 4}: 1, {3, 4}: 5.0 / 16, {4, 4}: 1.0 / 16} {
		if got := ChanceOfAtLeast(r, 0.5); math.Abs(got-want) > 1e-9 {
			t.Errorf("%v: got %g, want %g", r, got, want)
		}
	}
}
