package rules

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime/debug"
	"unsafe"

	"golang.org/x/sys/unix"
)

// LegacyDump is a table of iptables-legacy as the kernel gives it.
type LegacyDump struct {
	Version Family
	Name    string
	// Starts has the offset of each built-in chain's first entry.
	Starts  map[Hook]int
	Entries []byte

	outline legacyOutline
	mapping []byte
}

// legacyOutline is struct ipt_getinfo, which is alike in IPv6: a table's name, where each built-in chain
// starts and ends, and how many entries and bytes it has.
type legacyOutline [84]byte

const legacyNameSize = 32

func (o legacyOutline) size() int { return int(binary.NativeEndian.Uint32(o[80:])) }

func (o legacyOutline) starts() map[Hook]int {
	const hooksAt, startsAt = 32, 36
	starts, number := map[Hook]int{}, binary.NativeEndian.Uint32
	for hook := range Postrouting + 1 {
		if number(o[hooksAt:])&(1<<hook) != 0 {
			starts[hook] = int(number(o[startsAt+4*hook:]))
		}
	}
	return starts
}

// MostLegacyBytes bounds the tables of one reading together, since the kernel gives each only whole. It is room for some
// 500,000 of kube-proxy's rules, within the 256 MiB to which the agent's pods are limited.
const MostLegacyBytes = 200 << 20

// Close releases the entries, and ends the use of any table that was made of them.
func (d *LegacyDump) Close() {
	_ = unix.Munmap(d.mapping) // It fails only if there is none.
	d.Entries, d.mapping = nil, nil
}

// LooksCurrent reports whether the kernel's table still has the same outline. It has no generation
// number, so this misses a rule that was replaced by one of the same size.
func (d *LegacyDump) LooksCurrent() bool {
	socket, err := openLegacySocket(d.Version)
	if err != nil {
		return false
	}
	defer socket.close()
	now, err := socket.outline(d.Name)
	return err == nil && now == d.outline
}

// DumpLegacy reads a table of the calling thread's network namespace, if it has at most so many bytes.
// It must be one that LegacyNames has listed: the kernel creates any other that it is asked for.
func DumpLegacy(version Family, name string, room int) (*LegacyDump, error) {
	socket, err := openLegacySocket(version)
	if err != nil {
		return nil, err
	}
	defer socket.close()

	const attempts = 10
	for range attempts {
		if dump, err := socket.dump(name, room); !errors.Is(err, unix.EAGAIN) {
			return dump, err
		}
	}
	return nil, fmt.Errorf("the table changed during each of %d attempts", attempts)
}

// legacySocket has the tables of one IP version as its options.
type legacySocket struct {
	version   Family
	fd, level int
}

func openLegacySocket(version Family) (legacySocket, error) {
	domain, level := unix.AF_INET, unix.SOL_IP
	if version == IPv6 {
		domain, level = unix.AF_INET6, unix.SOL_IPV6
	}
	fd, err := unix.Socket(domain, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	return legacySocket{version, fd, level}, err
}

func (s legacySocket) close() { unix.Close(s.fd) }

func (s legacySocket) outline(name string) (outline legacyOutline, err error) {
	const getInfo = 64
	copy(outline[:legacyNameSize], name)
	err = exchangeOption(s.fd, s.level, getInfo, outline[:])
	return outline, err
}

// dump reads struct ipt_get_entries. It fails with EAGAIN if the table changes meanwhile.
func (s legacySocket) dump(name string, room int) (*LegacyDump, error) {
	const getEntries, entriesAt = 65, 40
	const worthACollection = 8 << 20
	outline, err := s.outline(name)
	if err != nil {
		return nil, err
	}
	if outline.size() > room {
		return nil, fmt.Errorf("%w: the tables of iptables-legacy have more than %d MiB", ErrTooLarge, MostLegacyBytes>>20)
	}
	if outline.size() > worthACollection {
		debug.FreeOSMemory() // The table takes the place of the heap's garbage.
	}
	// On the heap, a large table would let as much garbage gather again, and would outlast its use.
	mapping, err := unix.Mmap(-1, 0, entriesAt+outline.size(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
	if err != nil {
		return nil, err
	}
	dump := &LegacyDump{Version: s.version, Name: name, Starts: outline.starts(), Entries: mapping[entriesAt:], outline: outline, mapping: mapping}
	copy(mapping[:legacyNameSize], name)
	binary.NativeEndian.PutUint32(mapping[legacyNameSize:], uint32(outline.size()))
	var after legacyOutline
	if err = exchangeOption(s.fd, s.level, getEntries, mapping); err == nil {
		after, err = s.outline(name)
	}
	if err == nil && after != outline { // A new table of the same size has passed, with its chains elsewhere.
		err = unix.EAGAIN
	}
	if err != nil {
		dump.Close()
		return nil, err
	}
	return dump, nil
}

// exchangeOption is getsockopt with a buffer that holds the question too, for which x/sys has no call.
func exchangeOption(fd, level, option int, buffer []byte) error {
	size := uint32(len(buffer))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), uintptr(level), uintptr(option),
		uintptr(unsafe.Pointer(&buffer[0])), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return errno
	}
	return nil
}
