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
}

// DumpLegacy reads a table of the calling thread's network namespace. It must be one that
// LegacyNames has listed: the kernel creates any other that it is asked for.
func DumpLegacy(version Family, name string) (LegacyDump, error) {
	domain := unix.AF_INET
	if version == IPv6 {
		domain = unix.AF_INET6
	}
	fd, err := unix.Socket(domain, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return LegacyDump{}, err
	}
	defer unix.Close(fd)

	const attempts = 10
	for range attempts {
		if dump, err := dumpLegacyOnce(fd, version, name); !errors.Is(err, unix.EAGAIN) {
			return dump, err
		}
	}
	return LegacyDump{}, fmt.Errorf("the table changed during each of %d attempts", attempts)
}

// dumpLegacyOnce reads struct ipt_getinfo and then struct ipt_get_entries, which are alike in IPv6.
func dumpLegacyOnce(fd int, version Family, name string) (LegacyDump, error) {
	const getInfo, getEntries = 64, 65
	const nameSize, hooksAt, startsAt, sizeAt, infoSize, entriesAt = 32, 32, 36, 80, 84, 40
	level, number := unix.SOL_IP, binary.NativeEndian.Uint32
	if version == IPv6 {
		level = unix.SOL_IPV6
	}
	info := resized([]byte(name), infoSize)
	if err := exchangeOption(fd, level, getInfo, info); err != nil {
		return LegacyDump{}, err
	}
	entries := resized(info[:nameSize], entriesAt+int(number(info[sizeAt:])))
	copy(entries[nameSize:], info[sizeAt:])
	if err := exchangeOption(fd, level, getEntries, entries); err != nil {
		return LegacyDump{}, err
	}
	// A new table of the same size would have passed, with its chains elsewhere.
	after := resized([]byte(name), infoSize)
	if err := exchangeOption(fd, level, getInfo, after); err != nil {
		return LegacyDump{}, err
	}
	if string(after) != string(info) {
		return LegacyDump{}, unix.EAGAIN
	}

	dump := LegacyDump{Version: version, Name: name, Starts: map[Hook]int{}, Entries: entries[entriesAt:]}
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
