package tap

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/rawsyscall"
	"github.com/probemesh/probemesh/agent/internal/wire"
)

// Point is a place in the kernel from which packets can be copied.
type Point struct {
	family, protocol int
	device           int
	groups           []wire.MAC
	joining          []int // the devices that receive the groups
	filter           wire.Filter
	timed, incoming  bool
}

// Timed returns the point with each packet's time of arrival.
func (p Point) Timed() Point {
	p.timed = true
	return p
}

// Incoming returns a point on devices that spares the kernel a copy of each packet that the host sends.
// Before Linux 4.20 it still gets them.
func (p Point) Incoming() Point {
	p.incoming = true
	return p
}

// AllDevices is every network device: before the firewall on the way in, and after it on the way
// out. A packet is copied once for each device that it crosses.
func AllDevices(filter wire.Filter) Point { return Device(0, filter) }

// Device is one network device, which receives the multicast groups while it is tapped.
func Device(index int, filter wire.Filter, groups ...wire.MAC) Point {
	return Point{family: unix.AF_PACKET, device: index, groups: groups, joining: []int{index}, filter: filter}
}

// Joining returns the point with some devices that receive multicast groups while it is tapped.
func (p Point) Joining(devices []int, groups ...wire.MAC) Point {
	p.joining, p.groups = devices, groups
	return p
}

// Admitted is local delivery of one IP protocol, which comes after the firewall's input chain and
// needs no port to be bound.
func Admitted(family, protocol int, filter wire.Filter) Point {
	return Point{family: family, protocol: protocol, filter: filter}
}

// Packet is a copy of a packet. Its data is valid only during the call that it is passed to.
type Packet struct {
	Data   []byte // From the network header on, but see Segment.
	Length int    // before it was cut short
	// Segment is set for an admitted IPv6 packet, whose IP header the kernel keeps.
	Segment *wire.Segment
	Arrived time.Time // at a Timed point

	// The rest is set for a packet on a device.
	Device    int
	EtherType uint16
	Sender    wire.MAC
	VLAN      uint16
	Outgoing  bool
	OtherHost bool // It is addressed to a MAC that is not the device's.
	Unframed  bool // Nothing is known of its frame.
	// SumTrusted says that the kernel will not check its TCP or UDP checksum: the card has done so,
	// or it has crossed only virtual cables and has none yet.
	SumTrusted bool
}

// IsAdmitted reports whether the packet was copied at local delivery.
func (p Packet) IsAdmitted() bool { return p.Device == 0 }

// Size returns the length of the whole IP packet. IPv6 extension headers are not counted in an admitted one.
func (p Packet) Size() int {
	const ipv6Header = 40
	if p.Segment != nil {
		return ipv6Header + p.Length
	}
	return p.Length
}

// Recognise parses the packet as one of a run's.
func (p Packet) Recognise(mark wire.Mark) (wire.Packet, bool) {
	if p.Segment != nil {
		return mark.ParseSegment(*p.Segment)
	}
	return mark.Parse(p.Data)
}

// Checksum checks the packet's sums, as far as they can be told from the copy.
func (p Packet) Checksum() wire.Checksum {
	switch {
	case p.Length > len(p.Data), p.SumTrusted:
		return wire.ChecksumUnknown
	case p.Segment != nil:
		return p.Segment.Checksum()
	default:
		return wire.ChecksumOf(p.Data)
	}
}

// The sizes of receive buffers, which cost memory only while packets wait. The usual one holds a few
// thousand small packets. The deep one lets a tap that is read now and then be read seldom.
const usualBuffer, deepBuffer = 4 << 20, 16 << 20

func (p Point) open(receiveBuffer int) (int, error) {
	kind := unix.SOCK_RAW
	if p.family == unix.AF_PACKET {
		kind = unix.SOCK_DGRAM // without link-layer headers, so that any kind of device will do
	}
	fd, err := unix.Socket(p.family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, p.protocol)
	if err != nil {
		return -1, fmt.Errorf("opening a raw socket: %w", err)
	}
	if err := p.configure(fd, receiveBuffer); err != nil {
		unix.Close(fd)
		return -1, fmt.Errorf("setting up a raw socket: %w", err)
	}
	return fd, nil
}

// AttachFilter puts a filter on a socket of any kind, in place of the one that it had.
// On a TCP socket, recent kernels want CAP_NET_ADMIN.
func AttachFilter(fd int, filter wire.Filter) error {
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})
}

func (p Point) configure(fd, receiveBuffer int) error {
	if err := AttachFilter(fd, p.filter); err != nil {
		return err
	}
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, receiveBuffer) != nil { // It needs CAP_NET_ADMIN.
		if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, receiveBuffer); err != nil {
			return err
		}
	}
	if p.timed {
		if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1); err != nil {
			return err
		}
	}
	if p.protocol == unix.IPPROTO_ESP {
		_ = BypassIPsec(fd, p.family == unix.AF_INET) // Without it, only a policy that covers the peers hides a probe.
	}
	switch p.family {
	case unix.AF_INET:
		return nil
	case unix.AF_INET6:
		return unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1)
	}
	if err := unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_AUXDATA, 1); err != nil {
		return err
	}
	if p.incoming {
		_ = unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1)
	}
	for _, device := range p.joining {
		for _, group := range p.groups {
			membership := unix.PacketMreq{Ifindex: int32(device), Type: unix.PACKET_MR_MULTICAST, Alen: uint16(len(group))}
			copy(membership.Address[:], group[:])
			if err := unix.SetsockoptPacketMreq(fd, unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP, &membership); err != nil {
				return err
			}
		}
	}
	// The socket has had no protocol until now, so nothing got in ahead of the filter.
	return unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: rawsyscall.NetworkOrder(unix.ETH_P_ALL), Ifindex: p.device})
}

// overflowed reports whether a packet socket has lost packets since the last call.
func (p Point) overflowed(fd int) bool {
	if p.family != unix.AF_PACKET {
		return false
	}
	stats, err := unix.GetsockoptTpacketStats(fd, unix.SOL_PACKET, unix.PACKET_STATISTICS)
	return err != nil || stats.Drops > 0
}

// brimming reports whether a raw IP socket is so full that it may have lost packets. Its count of
// drops cannot tell, since that includes what its filter refused.
func (p Point) brimming(fd int) bool {
	if p.family == unix.AF_PACKET {
		return false
	}
	memory, err := rawsyscall.GetOption[rawsyscall.Memory](fd, unix.SOL_SOCKET, unix.SO_MEMINFO)
	return err == nil && memory.Used > memory.Limit/4*3
}
