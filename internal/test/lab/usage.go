package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Usage is what a running program has taken of the machine.
type Usage struct {
	CPU                    time.Duration
	Resident, PeakResident int // in bytes, with the pages that it shares
}

// Usage returns what the program has used so far.
func (p *Process) Usage() Usage {
	l := p.host.lab
	l.t.Helper()
	// /proc counts CPU time in ticks, which are too coarse for an idle program. This is the number
	// that clock_getcpuclockid(3) gives to a process's clock.
	clock := int32(^p.cmd.Process.Pid<<3 | 2)
	var cpu unix.Timespec
	l.check(unix.ClockGettime(clock, &cpu), "reading the CPU time of %s", p)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	l.check(err, "reading the status of %s", p)
	bytes := func(field string) (kibibytes int) {
		_, rest, _ := strings.Cut(string(status), field+":")
		_, err := fmt.Sscan(rest, &kibibytes)
		l.check(err, "reading %s of %s", field, p)
		return kibibytes << 10
	}
	return Usage{CPU: time.Duration(cpu.Nano()), Resident: bytes("VmRSS"), PeakResident: bytes("VmHWM")}
}

// ThreadStatuses returns /proc/PID/task/*/status.
func (p *Process) ThreadStatuses() (statuses []string) {
	p.host.lab.t.Helper()
	paths, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", p.cmd.Process.Pid))
	p.host.lab.check(err, "listing the threads of %s", p)
	for _, path := range paths {
		if status, err := os.ReadFile(path); err == nil { // A thread may end.
			statuses = append(statuses, string(status))
		}
	}
	return statuses
}
