package lab

import (
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Throttle lets the link send no faster than a rate. On a Port, that is what its host receives.
func (k *Link) Throttle(megabits uint64) {
	k.host.lab.t.Helper()
	const burst, queuesPerSecond = 64 << 10, 30
	rate := megabits * 1e6 / 8
	k.check(k.host.Netlink.QdiscReplace(&netlink.Tbf{
		QdiscAttrs: netlink.QdiscAttrs{LinkIndex: k.State().Attrs().Index, Handle: netlink.MakeHandle(1, 0), Parent: netlink.HANDLE_ROOT},
		Rate:       rate, Buffer: netlink.Xmittime(rate, burst), Limit: uint32(burst + rate/queuesPerSecond),
	}), "shaping it")
}

// Announce sends one LLDP frame from the switch port, which holds for ten minutes.
func (p *Port) Announce(system, name string) {
	p.host.lab.t.Helper()
	const chassisID, portID, lifetime, systemName = 1, 2, 3, 5
	const locallyAssigned, tenMinutes = "\x07", "\x02\x58"
	field := func(kind byte, value string) []byte { return append([]byte{kind << 1, byte(len(value))}, value...) }
	device := p.State().Attrs()
	frame := slices.Concat([]byte{1, 0x80, 0xc2, 0, 0, 0x0e}, device.HardwareAddr, bigEndian(unix.ETH_P_LLDP),
		field(chassisID, locallyAssigned+"chassis"), field(portID, locallyAssigned+name), field(lifetime, tenMinutes), field(systemName, system), field(0, ""))
	p.host.Do(func() {
		fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
		p.check(err, "opening a packet socket")
		defer unix.Close(fd)
		p.check(unix.Sendto(fd, frame, 0, &unix.SockaddrLinklayer{Ifindex: device.Index}), "sending LLDP")
	})
}
