package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
	"kernel.org/pub/linux/libs/security/libcap/psx"
)

const (
	// timerSlack is how late a wait may end.
	timerSlack = 500 * time.Microsecond
	// ballastSize is about the garbage of one run.
	ballastSize = 4 << 20
)

// ballast is never touched, so it takes no memory. Go lets a heap double between collections, and
// the agent's is so small that it would otherwise collect several times in a run.
var ballast []byte //nolint:unused // Only the collector looks at it.

// keepModest suits the process to hosts that have other work to do.
func keepModest() {
	// The agent's work is the kernel's for the most part. Further threads would only wake each
	// other, and each processor has its own share of memory.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	ballast = make([]byte, ballastSize)
	threads, _ := os.ReadDir("/proc/self/task") // Later ones inherit the policy.
	for _, thread := range threads {
		if id, err := strconv.Atoi(thread.Name()); err == nil {
			scheduleAsBatch(id)
		}
	}
	// Each time the process wakes, Go's monitor thread wakes fifty times more, 20 µs apart. Slack leaves a few of those.
	_, _, _ = psx.Syscall3(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(timerSlack.Nanoseconds()), 0)
}

// scheduleAsBatch leaves a thread its share of the processor, and keeps it from interrupting another
// task when it wakes. A policy that the operator chose stays.
func scheduleAsBatch(thread int) {
	if attr, err := unix.SchedGetAttr(thread, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
		attr.Policy = unix.SCHED_BATCH
		_ = unix.SchedSetAttr(thread, attr, 0) // It works without, at more cost.
	}
}

// returnMemory gives back what a burst of work took, once that is over. The runtime would keep it
// for minutes, since an idle program makes too little garbage to start a collection.
func returnMemory(ctx context.Context, busy func() bool) {
	const interval, quiet, slack = 4 * time.Second, 1 << 20, 1 << 20
	allocated, least := readMemory()
	for ticks := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		before := allocated
		var held uint64
		if allocated, held = readMemory(); allocated-before < quiet && held > least+slack && !busy() {
			debug.FreeOSMemory()
			_, least = readMemory()
		}
	}
}

// readMemory returns the bytes ever allocated, and those that the process holds now.
func readMemory() (allocated, held uint64) {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64(), samples[1].Value.Uint64() - samples[2].Value.Uint64()
}
