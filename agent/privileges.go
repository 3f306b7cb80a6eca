package main

import (
	"log/slog"
	"runtime/debug"

	"github.com/probemesh/probemesh/agent/internal/drops"
	"github.com/probemesh/probemesh/agent/internal/privilege"
)

// loadThenRenounce does the one thing that takes CAP_PERFMON, and then gives that up. It must come
// before the agent reads anything from the network.
func loadThenRenounce(log *slog.Logger) (*drops.Tracepoint, error) {
	tracepoint := drops.Load()
	if err := tracepoint.Err(); err != nil {
		log.Debug("the kernel will not say why it drops a packet", "why", err)
	}
	debug.FreeOSMemory() // The kernel's types took megabytes.
	return tracepoint, privilege.Renounce()
}
