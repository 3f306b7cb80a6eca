package probe

import (
	"sync"

	"github.com/probemesh/probemesh/agent/internal/wire"
)

// Lost is the flows whose probes are known to have been dropped, so that senders need not wait for
// their answers. It is safe for concurrent use, and a nil one has none.
type Lost struct{ flows sync.Map }

// Add takes in a flow, all of whose probes have been sent.
func (l *Lost) Add(flow wire.Flow) { l.flows.Store(flow, true) }

func (l *Lost) has(flow wire.Flow) bool {
	if l == nil {
		return false
	}
	_, lost := l.flows.Load(flow)
	return lost
}
