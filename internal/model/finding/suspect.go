package finding

import "net/netip"

// Suspect is a place between routers where packets are lost.
type Suspect struct {
	// After is the last router that they were seen to pass, and Hop its position on their way, from 1.
	After netip.Addr
	Hop   int
	// Next is the router that follows, or invalid.
	Next netip.Addr
	// FailingFlows lose packets there. PassingFlows were traced through After, and lost none.
	FailingFlows, PassingFlows int
	// Sent and Lost count the packets of the failing flows.
	Sent, Lost int
	// SilentNext says that a router which does not answer may follow.
	SilentNext bool
	// Last says that only the receiver follows.
	Last bool
	// Refuses says that After itself turns the packets away.
	Refuses bool
}
