//go:build !linux

package onlink

import (
	"fmt"
	"net"
	"net/netip"
)

// Unresolved returns those of some addresses that the kernel may have to ask for. Its tables are not
// read here, so that is every one on the host's own subnets.
func Unresolved(addrs []netip.Addr) (map[netip.Addr]bool, error) {
	own, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("listing this host's addresses: %w", err)
	}
	unresolved := map[netip.Addr]bool{}
	for _, subnet := range own {
		prefix, err := netip.ParsePrefix(subnet.String())
		for _, addr := range addrs {
			if err == nil && prefix.Contains(addr) && !addr.IsLoopback() {
				unresolved[addr] = true
			}
		}
	}
	return unresolved, nil
}
