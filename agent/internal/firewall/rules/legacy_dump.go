package rules

import (
	"encoding/binary"
	"errors"
	"fmt"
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

	mapping []byte
}

// mostLegacyBytes is room for some 700,000 of kube-proxy's rules. The kernel gives a table only whole.
const mostLegacyBytes = 256 << 20

// Close releases the entries, and ends the use of any table that was made of them.
func (d *LegacyDump) Close() {
	_ = unix.Munmap(d.mapping) // It fails only if there is none.
	d.Entries, d.mapping = nil, nil
}

// DumpLegacy reads a table of the calling thread's network namespace. It must be one that
// LegacyNames has listed: the kernel creates any other that it is asked for.
func DumpLegacy(version Family, name string) (*LegacyDump, error) {
	domain := unix.AF_INET
	if version == IPv6 {
		domain = unix.AF_INET6
	}
	fd, err := unix.Socket(domain, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)

	const attempts = 10
	for range attempts {
		if dump, err := dumpLegacyOnce(fd, version, name); !errors.Is(err, unix.EAGAIN) {
			return dump, err
		}
	}
	return nil, fmt.Errorf("the table changed during each of %d attempts", attempts)
}

// dumpLegacyOnce reads struct ipt_getinfo and then struct ipt_get_entries, which are alike in IPv6.
func dumpLegacyOnce(fd int, version Family, name string) (*LegacyDump, error) {
	const getInfo, getEntries = 64, 65
	const nameSize, hooksAt, startsAt, sizeAt, infoSize, entriesAt = 32, 32, 36, 80, 84, 40
	level, number := unix.SOL_IP, binary.NativeEndian.Uint32
	if version == IPv6 {
		level = unix.SOL_IPV6
	}
	info := resized([]byte(name), infoSize)
	if err := exchangeOption(fd, level, getInfo, info); err != nil {
		return nil, err
	}
	size := int(number(info[sizeAt:]))
	if size > mostLegacyBytes {
		return nil, fmt.Errorf("%w: the %s table of iptables-legacy has more than %d MiB", ErrTooLarge, name, mostLegacyBytes>>20)
	}
	// On the heap, a large table would let as much garbage gather again, and would outlast its use.
	mapping, err := unix.Mmap(-1, 0, entriesAt+size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
	if err != nil {
		return nil, err
	}
	dump := &LegacyDump{Version: version, Name: name, Starts: map[Hook]int{}, Entries: mapping[entriesAt:], mapping: mapping}
	copy(mapping, info[:nameSize])
	copy(mapping[nameSize:], info[sizeAt:])
	after := resized([]byte(name), infoSize)
	if err = exchangeOption(fd, level, getEntries, mapping); err == nil {
		err = exchangeOption(fd, level, getInfo, after)
	}
	if err == nil && string(after) != string(info) { // A new table of the same size has passed, with its chains elsewhere.
		err = unix.EAGAIN
	}
	if err != nil {
		dump.Close()
		return nil, err
	}

	for hook := range Postrouting + 1 {
		if number(info[hooksAt:])&(1<<hook) != 0 {
			dump.Starts[hook] = int(number(info[startsAt+4*hook:]))
		}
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
