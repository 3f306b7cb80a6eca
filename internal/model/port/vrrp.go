package port

import "net/netip"

// VRRP is probed from node to node, and is mostly sent to these groups (RFC 9568, section 5.1).
var (
	VRRPGroup4 = netip.MustParseAddr("224.0.0.18")
	VRRPGroup6 = netip.MustParseAddr("ff02::12")
)
