package sweep

import (
	"iter"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// mostRepeats is about how many failed paths one round repeats, beyond those that cover every end.
const mostRepeats = 4096

// coverFirst returns the doubts that it takes to have one for each port of each source and
// destination, and then a sample of the others.
func coverFirst(doubts iter.Seq[evidence.Doubt]) (chosen []evidence.Doubt) {
	type end struct {
		check.Side
		port.Port
	}
	covered, covering, troubles := map[end]bool{}, map[evidence.Path]bool{}, map[check.Side]int{}
	for doubt := range doubts {
		sides := check.SidesOf(doubt.Path)
		troubles[sides[0]]++
		troubles[sides[1]]++
		if from, to := (end{sides[0], doubt.Port}), (end{sides[1], doubt.Port}); !covered[from] || !covered[to] {
			chosen, covering[doubt.Path], covered[from], covered[to] = append(chosen, doubt), true, true, true
		}
	}
	// A path between two ends that have little other trouble may be all that there is of its fault.
	rarity := func(doubt evidence.Doubt) float64 {
		sides := check.SidesOf(doubt.Path)
		return 1 / float64(max(troubles[sides[0]], troubles[sides[1]]))
	}
	others := each.Among(doubts, func(doubt evidence.Doubt) bool { return !covering[doubt.Path] })
	return append(chosen, samplePairs(others, rarity)...)
}

// samplePairs takes each doubt with a chance in proportion to its weight, unless there is room for
// all. It takes a pair's doubts together: the ports that fail on the same pairs make one finding.
func samplePairs(doubts iter.Seq[evidence.Doubt], weight func(evidence.Doubt) float64) (sample []evidence.Doubt) {
	count, total := 0, 0.0
	for doubt := range doubts {
		count++
		total += weight(doubt)
	}
	var pair evidence.Pair
	taking, owed := false, 0.0
	for doubt := range doubts {
		chance := 1.0
		if count > mostRepeats {
			chance = min(1, mostRepeats*weight(doubt)/total)
		}
		if doubt.Pair() != pair {
			pair, taking = doubt.Pair(), chance == 1 || owed >= 0
		}
		owed += chance
		if taking {
			sample = append(sample, doubt)
			owed--
		}
	}
	return sample
}
