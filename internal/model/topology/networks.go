package topology

import (
	"fmt"
	"net/netip"
	"strings"
)

// ParseNetworks reads prefixes as an operator writes them. One copied from `ip address`, with its
// host bits set, means its subnet.
func ParseNetworks(texts []string) ([]netip.Prefix, error) {
	networks := make([]netip.Prefix, len(texts))
	for i, text := range texts {
		network, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("%q is not a network; write one like 192.0.2.0/24 or 2001:db8::/64", text)
		}
		networks[i] = network.Masked()
	}
	return networks, nil
}

// OnLink reports whether either of two addresses, given with their prefix lengths, takes the other
// for a neighbour.
func OnLink(a, b netip.Prefix) bool { return a.Contains(b.Addr()) || b.Contains(a.Addr()) }
