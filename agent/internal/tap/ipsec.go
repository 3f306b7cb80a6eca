package tap

import (
	"errors"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// BypassIPsec exempts one socket from the host's IPsec policies, as an IKE daemon does with its own.
// They would wrap an ESP probe in a live association on its way out, and on its way in hide it from
// a raw socket for not having been decrypted. It needs CAP_NET_ADMIN.
func BypassIPsec(fd int, ipv4 bool) error {
	family, level, option := unix.AF_INET6, unix.IPPROTO_IPV6, unix.IPV6_XFRM_POLICY
	if ipv4 {
		family, level, option = unix.AF_INET, unix.IPPROTO_IP, unix.IP_XFRM_POLICY
	}
	const in, out = 0, 1
	for _, direction := range []uint8{in, out} {
		allow := nl.XfrmUserpolicyInfo{Sel: nl.XfrmSelector{Family: uint16(family)}, Dir: direction}
		// Other errors come from a kernel that has not loaded the means to set any policy.
		if err := unix.SetsockoptString(fd, level, option, string(allow.Serialize())); errors.Is(err, unix.EPERM) {
			return err
		}
	}
	return nil
}
