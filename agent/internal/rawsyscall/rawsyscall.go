// Package rawsyscall makes system calls that never block, without telling Go's scheduler.
//
// The scheduler takes a call for blocked after 20 µs, which a handshake or a busy host exceeds. It
// then moves the goroutine's work to another thread and watches closely for a while. In a sweep,
// that costs nearly as much as the handshakes do. Every socket given here must be non-blocking.
package rawsyscall

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

func result(errno unix.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}

// Bind is bind(2).
func Bind(fd int, addr netip.AddrPort) error { return withAddress(unix.SYS_BIND, fd, addr) }

// Connect is connect(2).
func Connect(fd int, addr netip.AddrPort) error { return withAddress(unix.SYS_CONNECT, fd, addr) }

// Disconnect ends a TCP socket's connection, with a reset if it has one, and leaves it fit for another.
func Disconnect(fd int) error {
	raw := unix.RawSockaddr{Family: unix.AF_UNSPEC}
	_, _, errno := unix.RawSyscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(&raw)), unsafe.Sizeof(raw))
	return result(errno)
}

func withAddress(call uintptr, fd int, addr netip.AddrPort) error {
	var errno unix.Errno
	if number := NetworkOrder(addr.Port()); addr.Addr().Is4() {
		raw := unix.RawSockaddrInet4{Family: unix.AF_INET, Port: number, Addr: addr.Addr().As4()}
		_, _, errno = unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&raw)), unsafe.Sizeof(raw))
	} else {
		raw := unix.RawSockaddrInet6{Family: unix.AF_INET6, Port: number, Addr: addr.Addr().As16()}
		_, _, errno = unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&raw)), unsafe.Sizeof(raw))
	}
	return result(errno)
}

// Sockaddr returns an address as the calls of package unix take it.
func Sockaddr(addr netip.AddrPort) unix.Sockaddr {
	if addr.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}
	}
	return &unix.SockaddrInet6{Addr: addr.Addr().As16(), Port: int(addr.Port())}
}

// LocalAddress is getsockname(2).
func LocalAddress(fd int) (netip.AddrPort, error) {
	var raw unix.RawSockaddrInet6
	size := uint32(unsafe.Sizeof(raw))
	_, _, errno := unix.RawSyscall(unix.SYS_GETSOCKNAME, uintptr(fd), uintptr(unsafe.Pointer(&raw)), uintptr(unsafe.Pointer(&size)))
	addr := netip.AddrFrom16(raw.Addr)
	if raw.Family == unix.AF_INET {
		addr = netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(&raw)).Addr)
	}
	return netip.AddrPortFrom(addr, NetworkOrder(raw.Port)), result(errno)
}

// Option is the types of the socket options that are used here.
type Option interface {
	int32 | unix.Linger | unix.TCPInfo | Memory
}

// Memory is what SO_MEMINFO gives.
type Memory struct {
	Used, Limit uint32 // the bytes in a socket's receive buffer, and its size
	_           [unix.SK_MEMINFO_DROPS - 2]uint32
	Drops       uint32 // which include what its filter refused
}

// SetOption is setsockopt(2).
func SetOption[T Option](fd, level, name int, value T) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_SETSOCKOPT, uintptr(fd), uintptr(level), uintptr(name),
		uintptr(unsafe.Pointer(&value)), unsafe.Sizeof(value), 0)
	return result(errno)
}

// GetOption is getsockopt(2).
func GetOption[T Option](fd, level, name int) (value T, err error) {
	size := uint32(unsafe.Sizeof(value))
	_, _, errno := unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), uintptr(level), uintptr(name),
		uintptr(unsafe.Pointer(&value)), uintptr(unsafe.Pointer(&size)), 0)
	return value, result(errno)
}

// Close is close(2). It is not for a packet socket, whose closing waits for the other processors.
func Close(fd int) { _, _, _ = unix.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0) }

// Poll is poll(2) without waiting. It reports whether any of the descriptors is ready.
func Poll(polls []unix.PollFd) (ready bool, err error) {
	var atOnce unix.Timespec
	n, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(unsafe.SliceData(polls))), uintptr(len(polls)), uintptr(unsafe.Pointer(&atOnce)), 0, 0, 0)
	return errno == 0 && n > 0, result(errno)
}

// Way is the addresses of a packet, and the device that it must take, if any.
type Way struct {
	From, To netip.Addr
	Device   uint32
}

// MostSent is how many packets Send takes.
const MostSent = 2

// Send is sendmmsg(2) for a raw IP socket. It returns how many of the packets went, and an error only if none did.
func Send(fd int, way Way, packets ...[]byte) (int, error) {
	var header unix.Msghdr
	var control []byte
	if way.To.Is4() {
		header.Name, header.Namelen = (*byte)(unsafe.Pointer(&unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: way.To.As4()})), unix.SizeofSockaddrInet4
		control = unix.PktInfo4(&unix.Inet4Pktinfo{Spec_dst: way.From.As4(), Ifindex: int32(way.Device)})
	} else {
		header.Name, header.Namelen = (*byte)(unsafe.Pointer(&unix.RawSockaddrInet6{Family: unix.AF_INET6, Addr: way.To.As16()})), unix.SizeofSockaddrInet6
		control = unix.PktInfo6(&unix.Inet6Pktinfo{Addr: way.From.As16(), Ifindex: way.Device})
	}
	header.Control, header.Iovlen = &control[0], 1
	header.SetControllen(len(control))
	var vectors [MostSent]unix.Iovec
	var messages [MostSent]Message
	for i, packet := range packets {
		vectors[i].Base = unsafe.SliceData(packet)
		vectors[i].SetLen(len(packet))
		messages[i].Msghdr, messages[i].Iov = header, &vectors[i]
	}
	return transfer(unix.SYS_SENDMMSG, fd, messages[:len(packets)], 0)
}

// Message is struct mmsghdr.
type Message struct {
	unix.Msghdr
	Length uint32
}

// Receive is recvmmsg(2). It returns how many messages it has filled.
func Receive(fd int, messages []Message, flags int) (int, error) {
	return transfer(unix.SYS_RECVMMSG, fd, messages, flags)
}

func transfer(call uintptr, fd int, messages []Message, flags int) (int, error) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&messages[0])), uintptr(len(messages)), uintptr(flags), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// NetworkOrder converts in either direction.
func NetworkOrder(n uint16) uint16 {
	var bytes [2]byte
	binary.BigEndian.PutUint16(bytes[:], n)
	return binary.NativeEndian.Uint16(bytes[:])
}
