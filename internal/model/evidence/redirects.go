package evidence

import (
	"net/netip"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// RedirectedTo returns the addresses to which a rule sends a packet, as far as they are known.
func RedirectedTo(match *pb.FirewallMatch) (addrs []netip.Addr) {
	for _, target := range match.GetRedirectedTo() {
		if socket, err := netip.ParseAddrPort(target); err == nil {
			addrs = append(addrs, socket.Addr())
		} else if addr, err := netip.ParseAddr(target); err == nil {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}
