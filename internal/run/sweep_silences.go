package run

import (
	"slices"
	"sync"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// silences is the destinations that have answered a source on none of its ports. A source that begins
// later takes them first, and so sends its other probes while it waits.
type silences struct {
	mu   sync.Mutex
	left map[*evidence.Endpoint]bool
}

func (s *silences) learn(row *sweepRow, turns []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, turn := range turns {
		had := func(outcome pb.Outcome) bool { return slices.Contains(row.outcomesAt(turn), byte(outcome)) }
		if had(pb.Outcome_OUTCOME_TIMEOUT) && !had(pb.Outcome_OUTCOME_ANSWERED) && !had(pb.Outcome_OUTCOME_REFUSED) {
			s.left[row.pairAt(turn).To] = true
		}
	}
}

// putFirst keeps the turns' order otherwise.
func (s *silences) putFirst(row *sweepRow, turns []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var silent, others []int
	for _, turn := range turns {
		if s.left[row.pairAt(turn).To] {
			silent = append(silent, turn)
		} else {
			others = append(others, turn)
		}
	}
	copy(turns, append(silent, others...))
}
