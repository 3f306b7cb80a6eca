package run

import (
	"os"
	"runtime/debug"
)

// collectSoonerIfMany trades processor time for memory, for the rest of the process. Go lets a heap
// double between collections, which from a few hundred nodes on is hundreds of megabytes of garbage.
func collectSoonerIfMany(agents int) {
	const many, growthPercent = 500, 25
	if agents >= many && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(growthPercent)
	}
}
