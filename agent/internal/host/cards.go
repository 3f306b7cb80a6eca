package host

import (
	"math"
	"unsafe"

	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

// describeCard adds the speeds and the errors of a card, or of whatever else is a bond's slave.
func describeCard(link *pb.Link) {
	device, err := netlink.LinkByIndex(int(link.GetIndex()))
	if err != nil {
		return // It has just gone.
	}
	if link.GetCarrier() {
		link.SpeedMbps, link.HalfDuplex = negotiated(device.Attrs().Name)
	}
	if link.GetSpeedMbps() > 0 {
		link.TopSpeedMbps = topSpeed(device.Attrs().Name)
	}
	if link.GetKind() == pb.LinkKind_LINK_KIND_HARDWARE {
		link.Errors = errorsOf(device)
	}
}

// negotiated returns zero where the driver will not say.
func negotiated(name string) (mbps uint32, halfDuplex bool) {
	const half = 0 // DUPLEX_HALF
	var settings ethtool.EthtoolCmd
	mbps, err := settings.CmdGet(name)
	if err != nil || mbps == 0 || mbps == math.MaxUint16 || mbps == math.MaxUint32 {
		return 0, false
	}
	return mbps, settings.Duplex == half
}

// linkSettings is struct ethtool_link_settings, with room for the longest masks that it can announce.
type linkSettings struct {
	command uint32
	_       [11]byte
	words   int8 // in each mask
	_       [32]byte
	masks   [3 * math.MaxInt8]uint32 // The modes that the card supports come first.
}

// topSpeed returns the highest speed that a card supports, or zero. The older call has no bits for
// 50 Gbit/s and more, and the library's form of this one prints to standard output, which may be an SSH session.
func topSpeed(name string) (mbps uint32) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	settings := &linkSettings{command: unix.ETHTOOL_GLINKSETTINGS}
	request := struct {
		name [unix.IFNAMSIZ]byte
		data *linkSettings
		_    [16]byte
	}{data: settings}
	copy(request.name[:unix.IFNAMSIZ-1], name)
	ask := func() bool {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request)))
		return errno == 0
	}
	if !ask() { // The first answer has only the length of the masks, negated.
		return 0
	}
	settings.words = -settings.words
	if !ask() || settings.words < 2 {
		return 0
	}
	return uint32(ethtool.SupportedSpeed(uint64(settings.masks[1])<<32|uint64(settings.masks[0])) / 1e6)
}

// errorsOf returns nil for a device that has counted none.
func errorsOf(device netlink.Link) *pb.LinkErrors {
	counted := device.Attrs().Statistics
	if counted == nil || counted.RxCrcErrors+counted.TxCarrierErrors == 0 {
		return nil
	}
	return &pb.LinkErrors{Interface: words.Clean(device.Attrs().Name), Crc: counted.RxCrcErrors, Carrier: counted.TxCarrierErrors}
}

// Errors reads the counters of the running cards among some links again, and returns those that are not zero.
func Errors(links []*pb.Link) (all []*pb.LinkErrors) {
	for _, link := range links {
		if link.GetKind() != pb.LinkKind_LINK_KIND_HARDWARE || !link.GetUp() {
			continue
		}
		if device, err := netlink.LinkByIndex(int(link.GetIndex())); err == nil && errorsOf(device) != nil {
			all = append(all, errorsOf(device))
		}
	}
	return all
}
