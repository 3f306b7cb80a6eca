package host

import (
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// ClockSync returns the kernel's view of the wall clock.
func ClockSync() pb.ClockSync {
	var state unix.Timex // With no mode set, adjtimex only reads.
	switch _, err := unix.Adjtimex(&state); {
	case err != nil:
		return pb.ClockSync_CLOCK_SYNC_UNSPECIFIED
	case state.Status&unix.STA_UNSYNC != 0:
		return pb.ClockSync_CLOCK_SYNC_UNSYNCHRONIZED
	default:
		return pb.ClockSync_CLOCK_SYNC_SYNCHRONIZED
	}
}
