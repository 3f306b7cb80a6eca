// Package memory keeps large jobs within a small machine.
package memory

import (
	"os"
	"runtime/debug"
)

// CollectSooner trades processor time for memory, for the rest of the process, unless GOGC is set.
// Go lets a heap double between collections, which in a large job is hundreds of megabytes of garbage.
func CollectSooner() {
	const growthPercent = 25
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(growthPercent)
	}
}
