// Package drops asks the kernel why it discarded a packet: by its kfree_skb tracepoint where it can,
// and by its counters and the filters on its devices everywhere. It changes nothing.
package drops

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/privilege"
)

// Drop is a packet that the kernel discarded.
type Drop struct {
	Reason, Function string
	Device           int // zero if it was on none
	// Packet is its start, from the IP header on. It is valid only during the call that it is passed to.
	Packet []byte
}

// ByXDP reports whether an XDP program dropped the packet. The kernel has a reason for that, and mostly gives none.
func (d Drop) ByXDP() bool {
	return d.Reason == "XDP" || d.Reason == unspecified && strings.Contains(d.Function, "xdp")
}

// Tracepoint is a program that is loaded and runs only while something watches. Loading takes
// CAP_BPF and CAP_PERFMON, and watching takes CAP_BPF at most.
type Tracepoint struct {
	err     error
	program *ebpf.Program
	maps    maps
	reasons map[uint32]string

	mu       sync.Mutex
	watches  map[*Watch]bool
	attached *attachment // nil while nothing watches
}

// recordsSize holds a thousand drops between two readings. More are lost, which costs only their reasons.
const recordsSize = 256 << 10

const typesFile = "/sys/kernel/btf/vmlinux"

var (
	errNotLoaded  = errors.New("its agent has not loaded the program that asks")
	errNotAllowed = errors.New("its agent was started without CAP_BPF and CAP_PERFMON")
	errNoTypes    = errors.New("its kernel shows no BTF in /sys/kernel/btf")
)

// Load returns a Tracepoint for the calling thread's network namespace. Err tells whether it is of use.
func Load() *Tracepoint {
	t := &Tracepoint{watches: map[*Watch]bool{}}
	if t.err = t.load(); t.err != nil {
		for _, m := range []*ebpf.Map{t.maps.ports, t.maps.format, t.maps.records} {
			m.Close()
		}
	}
	return t
}

// Err says why the host gives no reasons, as a clause, or is nil.
func (t *Tracepoint) Err() error {
	if t == nil {
		return errNotLoaded
	}
	return t.err
}

func (t *Tracepoint) load() (err error) {
	if !privilege.MayTrace() {
		return errNotAllowed
	}
	// The maps come first: where BPF is refused, that saves reading the types.
	if err := t.maps.create(); err != nil {
		return refusal(err)
	}
	btf, err := os.ReadFile(typesFile)
	if err != nil {
		return errNoTypes
	}
	l, err := readLayout(btf)
	if err != nil {
		return err
	}
	var namespace unix.Stat_t
	if err := unix.Stat("/proc/thread-self/ns/net", &namespace); err != nil {
		return fmt.Errorf("its agent cannot tell its network namespace: %w", err)
	}
	t.reasons = l.reasons
	t.program, err = ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "probemesh_drops", Type: ebpf.RawTracepoint, Instructions: program(l, uint32(namespace.Ino), t.maps),
		License: "Dual BSD/GPL", // The kernel lets no other program read its memory.
	})
	return refusal(err)
}

func (m *maps) create() (err error) {
	if m.records, err = ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.RingBuf, MaxEntries: recordsSize}); err != nil {
		return err
	}
	if m.ports, err = ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: uint32(len(portSet{})), MaxEntries: 1}); err != nil {
		return err
	}
	m.format, err = ebpf.NewMap(&ebpf.MapSpec{
		Type: ebpf.Array, KeySize: 4, ValueSize: uint32(len(symbolFormat)), MaxEntries: 1, Flags: unix.BPF_F_RDONLY_PROG,
		Contents: []ebpf.MapKV{{Key: uint32(0), Value: []byte(symbolFormat)}},
	})
	if err != nil {
		return err
	}
	return m.format.Freeze()
}

// refusal leaves out the library's advice, which is for programmers.
func refusal(err error) error {
	if errno, isErrno := errors.AsType[unix.Errno](err); isErrno {
		err = errno
	}
	if err != nil {
		return fmt.Errorf("its kernel refuses the BPF program that asks (%w)", err)
	}
	return nil
}
