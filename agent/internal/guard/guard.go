// Package guard holds the limits that an agent keeps to, whatever it is ordered.
package guard

import (
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/internal/model/port"
)

// Policy says what an agent may probe. An empty list allows everything that is not always forbidden.
type Policy struct {
	Prefixes []netip.Prefix
	Ports    []port.Range
}

// metadata is the addresses at which clouds hand out credentials.
var metadata = []netip.Addr{
	netip.MustParseAddr("fd00:ec2::254"),   // AWS
	netip.MustParseAddr("168.63.129.16"),   // Azure
	netip.MustParseAddr("fd20:ce::254"),    // Google Cloud
	netip.MustParseAddr("100.100.100.200"), // Alibaba Cloud
	netip.MustParseAddr("192.0.0.192"),     // Oracle Cloud
	netip.MustParseAddr("169.254.169.254"), // nearly all
	netip.MustParseAddr("169.254.170.2"),   // Amazon ECS
	netip.MustParseAddr("fe80::a9fe:a9fe"), // OpenStack
}

// Allows reports whether a probe may be sent.
func (p Policy) Allows(destination netip.Addr, target port.Port) bool {
	return p.AllowsAddr(destination) && p.AllowsPort(target)
}

// AllowsAddr reports whether an address may be probed on some port.
func (p Policy) AllowsAddr(destination netip.Addr) bool {
	destination = destination.Unmap().WithZone("")
	unicast := destination.IsGlobalUnicast() || destination.IsLinkLocalUnicast() || destination.IsLoopback()
	if !unicast || slices.Contains(metadata, destination) {
		return false
	}
	return len(p.Prefixes) == 0 || slices.ContainsFunc(p.Prefixes, func(prefix netip.Prefix) bool { return prefix.Contains(destination) })
}

// AllowsPort reports whether a port may be probed, or held by a stand-in.
func (p Policy) AllowsPort(target port.Port) bool {
	return len(p.Ports) == 0 || slices.ContainsFunc(p.Ports, func(r port.Range) bool { return r.Covers(target) })
}
