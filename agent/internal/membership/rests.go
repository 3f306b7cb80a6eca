package membership

import (
	"net/netip"
	"slices"
	"sync"
	"time"
)

const longestRest = 2 * time.Minute

// seedRests spaces out the joins to a seed that answers and is itself no member, such as the address
// of a Service. Each join exchanges the whole list. The zero value is ready to use.
type seedRests struct {
	mu    sync.Mutex
	seeds map[netip.AddrPort]rest
}

type rest struct {
	length time.Duration
	until  time.Time
}

// note takes in a join. A needless one worked, and brought no news to an agent that has peers.
func (r *seedRests) note(seed netip.AddrPort, needless bool, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !needless {
		delete(r.seeds, seed)
		return
	}
	if r.seeds == nil {
		r.seeds = map[netip.AddrPort]rest{}
	}
	length := min(max(2*r.seeds[seed].length, firstRetry), longestRest)
	r.seeds[seed] = rest{length, now.Add(length)}
}

// due leaves out the targets that rest.
func (r *seedRests) due(targets []netip.AddrPort, now time.Time) []netip.AddrPort {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(targets, func(target netip.AddrPort) bool { return now.Before(r.seeds[target].until) })
}
