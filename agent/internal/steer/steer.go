// Package steer hands a run's flows to a socket on another port, so that a stand-in can answer on
// a port that stays free for its service. It needs Linux 5.9, CAP_BPF, CAP_NET_ADMIN and CAP_NET_RAW.
//
// A BPF program that is run in place of the kernel's search for a listener does the steering. It is
// not shown the packet, and so cannot see the run's marks. But a raw socket's filter is shown each
// packet just before that search, and leaves a note for it. No other client's flow is touched.
package steer

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/wire"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Kind is a kind of flow, which has a socket of its own.
type Kind uint32

// The kinds. A note of zero is none.
const (
	Handshakes Kind = iota + 1 // marked SYNs
	Exchanges                  // connections from the run's exchange ports
	Datagrams                  // marked UDP

	kinds
)

// Config says what to steer, and where.
type Config struct {
	Mark  wire.Mark
	Ports []port.Port
	// Spoken is those of Ports on which exchanges are steered too.
	Spoken []port.Port
	// Flows are steered as Handshakes even without a mark. Their destination addresses do not count.
	Flows   []wire.Flow
	Sockets map[Kind]syscall.RawConn
}

// Steering lasts until it is closed, or the process ends.
type Steering struct{ held []io.Closer }

// Start begins to steer in the calling thread's network namespace.
func Start(config Config) (_ *Steering, err error) {
	s := new(Steering)
	defer func() {
		if err != nil {
			s.Close()
			err = fmt.Errorf("steering to a stand-in: %w", err)
		}
	}()
	// The programs keep the maps alive, and what they are attached to keeps the programs.
	notes, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: noteSlots})
	if err != nil {
		return nil, err
	}
	defer notes.Close()
	sockets, err := s.socketMap(config.Sockets)
	if err != nil {
		return nil, err
	}
	if err := s.attachLookup(lookupProgram(notes, sockets)); err != nil {
		return nil, err
	}
	if len(config.Flows) > 0 {
		if err := s.attachFlows(config.Flows, sockets); err != nil {
			return nil, err
		}
	}
	if config.Sockets[Handshakes] != nil {
		err = s.attachMarker(unix.IPPROTO_TCP, tcpMarker(notes, config))
	}
	if config.Sockets[Datagrams] != nil && err == nil {
		err = s.attachMarker(unix.IPPROTO_UDP, udpMarker(notes, config))
	}
	return s, err
}

// socketMap keeps the map's descriptor: the kernel may empty one that no process holds.
func (s *Steering) socketMap(sockets map[Kind]syscall.RawConn) (*ebpf.Map, error) {
	byKind, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.SockMap, KeySize: 4, ValueSize: 8, MaxEntries: uint32(kinds)})
	if err != nil {
		return nil, err
	}
	s.held = append(s.held, byKind)
	for kind, socket := range sockets {
		var putErr error
		if err := socket.Control(func(fd uintptr) { putErr = byKind.Put(uint32(kind), uint64(fd)) }); err != nil || putErr != nil {
			return nil, errors.Join(err, putErr)
		}
	}
	return byKind, nil
}

func (s *Steering) attachLookup(code asm.Instructions) error {
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: "probemesh_steer", Type: ebpf.SkLookup, AttachType: ebpf.AttachSkLookup, Instructions: code})
	if err != nil {
		return err
	}
	defer program.Close()
	namespace, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer namespace.Close()
	attached, err := link.AttachNetNs(int(namespace.Fd()), program)
	if err != nil {
		return err
	}
	s.held = append(s.held, attached)
	return nil
}

func (s *Steering) attachMarker(protocol int, code asm.Instructions) error {
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: "probemesh_mark", Type: ebpf.SocketFilter, Instructions: code})
	if err != nil {
		return err
	}
	defer program.Close()
	for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
		fd, err := unix.Socket(family, unix.SOCK_RAW|unix.SOCK_CLOEXEC, protocol)
		if errors.Is(err, unix.EAFNOSUPPORT) {
			continue
		}
		if err != nil {
			return err
		}
		s.held = append(s.held, os.NewFile(uintptr(fd), "marker"))
		if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ATTACH_BPF, program.FD()); err != nil {
			return err
		}
	}
	return nil
}

// Close ends the steering.
func (s *Steering) Close() {
	for _, held := range s.held {
		held.Close()
	}
	s.held = nil
}
