// Package privilege gives up the capabilities that a program which listens must not hold.
package privilege

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
	"kernel.org/pub/linux/libs/security/libcap/psx"
)

// Either one lets a process read all of the kernel's memory.
var renounced = []uintptr{unix.CAP_PERFMON, unix.CAP_SYS_ADMIN}

// sets is a thread's capabilities, in two halves of 32.
type sets [2]unix.CapUserData

func (s *sets) permits(capability uintptr) bool {
	return s[capability/32].Permitted&bit(capability) != 0
}
func (s *sets) enables(capability uintptr) bool {
	return s[capability/32].Effective&bit(capability) != 0
}

func bit(capability uintptr) uint32 { return 1 << (capability % 32) }

func own() (held sets, err error) {
	err = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0])
	return held, err
}

// MayTrace reports whether the process has what it takes to load a program for a tracepoint.
func MayTrace() bool {
	held, err := own()
	return err == nil && (held.enables(unix.CAP_SYS_ADMIN) || held.enables(unix.CAP_PERFMON) && held.enables(unix.CAP_BPF))
}

// Renounce takes CAP_PERFMON and CAP_SYS_ADMIN from every thread, and from all that they may run.
func Renounce() error {
	if err := renounce(); err != nil {
		return fmt.Errorf("giving up CAP_PERFMON and CAP_SYS_ADMIN: %w; allow the capset system call, or start the agent without them", err)
	}
	return nil
}

func renounce() error {
	held, err := own()
	if err != nil || !held.permits(unix.CAP_PERFMON) && !held.permits(unix.CAP_SYS_ADMIN) {
		return err
	}
	// Root would get them back by running any program. This holds where the bounding set cannot be changed.
	if err := inEveryThread(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1); err != nil {
		return err
	}
	kept := new(sets)
	*kept = held
	for _, capability := range renounced {
		if held.permits(capability) && held.enables(unix.CAP_SETPCAP) {
			if err := inEveryThread(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability); err != nil {
				return err
			}
		}
		half := &kept[capability/32] // The ambient set follows these.
		half.Effective &^= bit(capability)
		half.Permitted &^= bit(capability)
		half.Inheritable &^= bit(capability)
	}
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var pinned runtime.Pinner
	defer pinned.Unpin()
	pinned.Pin(header)
	pinned.Pin(kept)
	return inEveryThread(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(kept)))
}

// inEveryThread goes through psx, since the standard library cannot do this in a build with cgo.
func inEveryThread(call, first, second uintptr) error {
	if _, _, errno := psx.Syscall6(call, first, second, 0, 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
