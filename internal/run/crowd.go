package run

import (
	"sync"
	"time"
)

// crowd bounds, by its capacity, how many agents are asked something costly at once.
type crowd chan struct{}

// enter waits for a place, and holds it until leave is called or patience runs out: agents that
// do not answer cost nothing, and must not keep the others waiting.
func (c crowd) enter(patience time.Duration) (leave func()) {
	c <- struct{}{}
	leave = sync.OnceFunc(func() { <-c })
	time.AfterFunc(patience, leave)
	return leave
}
