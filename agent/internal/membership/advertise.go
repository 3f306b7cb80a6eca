package membership

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/internal/model/topology"
)

// OwnAddresses returns the addresses at which other hosts may reach this one, the likeliest first.
func OwnAddresses(host *topology.Host) []netip.Addr {
	candidates := slices.DeleteFunc(slices.Clone(host.Addresses), func(a topology.Address) bool {
		return !a.Global() || !a.Usable() || host.Reach(a.Link) == topology.Internal
	})
	first := func(a, b bool) int {
		switch {
		case a == b:
			return 0
		case a:
			return -1
		default:
			return 1
		}
	}
	slices.SortStableFunc(candidates, func(a, b topology.Address) int {
		return cmp.Or(
			first(topology.Running(a.Link), topology.Running(b.Link)),
			first(host.HasGatewayOn(a.Link), host.HasGatewayOn(b.Link)),
			cmp.Compare(host.Reach(b.Link), host.Reach(a.Link)),
			first(!a.IsSingleIP(), !b.IsSingleIP()), // A lone address is likely to float.
			first(a.Addr().Is4(), b.Addr().Is4()),
		)
	})
	addrs := make([]netip.Addr, len(candidates))
	for i, candidate := range candidates {
		addrs[i] = candidate.Addr()
	}
	return addrs
}

// Advertised picks the address to gossip from: the one that the kernel would use to reach a seed,
// since the other members are evidently on that network. Failing that, it is the first of own.
func Advertised(seeds []netip.AddrPort, own []netip.Addr) (netip.Addr, error) {
	var loopback netip.Addr
	for _, seed := range seeds {
		conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(seed)) // This sends nothing.
		if err != nil {
			continue
		}
		source := conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
		conn.Close()
		if !source.IsLoopback() {
			return source, nil
		}
		loopback = source // Debian resolves a host's own name to a loopback address.
	}
	switch {
	case len(own) > 0:
		return own[0], nil
	case loopback.IsValid():
		return loopback, nil
	default:
		return netip.Addr{}, errors.New("this host has no address that others could reach; bring its network up, or name one with --advertise")
	}
}
