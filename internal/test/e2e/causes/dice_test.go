package causes

import "math/rand/v2"

// dice make every choice of a case, so that its seed alone decides it.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// between includes both bounds.
func (d dice) between(low, high int) int { return low + d.IntN(high-low+1) }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func shuffled[T any](d dice, items []T) []T {
	var mixed []T
	for _, i := range d.Perm(len(items)) {
		mixed = append(mixed, items[i])
	}
	return mixed
}
