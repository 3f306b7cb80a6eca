package firewall

import (
	"net/netip"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Trace tells what the ruleset does to a packet that is known to have been lost on this host. That
// knowledge settles some doubts: a rule that may have accepted the packet evidently did not.
// It never returns nil.
func (r *Ruleset) Trace(packet Packet) *pb.FirewallMatch {
	return r.matchOf(packet, r.trace)
}

// Explain is Trace with what lies behind the rule: the sets that decide, what becomes of a packet
// that is redirected, a connection that is seen one way only, and kube-proxy's intentions.
func (r *Ruleset) Explain(packet Packet) *pb.FirewallMatch {
	return r.matchOf(packet, r.explain)
}

// Predict is Trace for a packet that may have been lost anywhere. It names a rule only if the
// packet has no way past it, and otherwise returns nil.
func (r *Ruleset) Predict(packet Packet) *pb.FirewallMatch {
	return r.matchOf(packet, r.predict)
}

// BlockOf returns the rule that stops a packet which has no way through, or nil. Unlike Predict, it
// names the one that takes what undecided rules leave.
func (r *Ruleset) BlockOf(packet Packet) *pb.FirewallMatch {
	return r.matchOf(packet, r.blockOf)
}

// RefusesFirst returns the rule of a stateful firewall that stops a probe which opens a connection,
// or nil if the probe may pass. Unlike Trace, it does not suppose that the packet was lost.
func (r *Ruleset) RefusesFirst(packet Packet) *pb.FirewallMatch {
	return r.matchOf(packet, r.refusesFirst)
}

// StaleEntry returns the entry of connection tracking that is in a probe's way, with a new destination
// that no rule gives any longer, or nil. An entry outlives the rule that made it for as long as packets keep coming.
func (r *Ruleset) StaleEntry(packet Packet) *pb.FirewallMatch {
	return r.matchOf(packet, r.staleEntry)
}

// NodePortBlock returns the rule that would stop an incoming packet if a Service had its port, whatever
// pod it led to. It returns nil if there is none, or if kube-proxy would not forward the packet.
func (r *Ruleset) NodePortBlock(packet Packet) *pb.FirewallMatch {
	return r.matchOf(packet, r.nodePortBlock)
}

func (r *Ruleset) matchOf(packet Packet, find func(Packet) *pb.FirewallMatch) (match *pb.FirewallMatch) {
	r.inOneGeneration(func() { match = find(packet.plain()) })
	return match
}

// OneWayForward returns the rule that stops a SYN-ACK which the host forwards without having seen
// its SYN, or nil. The addresses are any of the same IP version as the sample.
func (r *Ruleset) OneWayForward(sample netip.Addr) (match *pb.FirewallMatch) {
	r.inOneGeneration(func() { match = r.oneWayForward(sample) })
	return match
}

// NeighborBlocks returns the rules that are certain to stop ARP or neighbour discovery between one
// of the host's addresses and every address of a prefix, each way.
func (r *Ruleset) NeighborBlocks(own netip.Addr, neighbors netip.Prefix, devices []Device) (blocks []*pb.NeighborBlock) {
	r.inOneGeneration(func() { blocks = r.neighborBlocks(own, neighbors, devices) })
	return blocks
}

// KeepsSource reports whether an outgoing packet that is redirected to a target is certain to leave
// by some devices with the source that it had.
func (r *Ruleset) KeepsSource(packet Packet, target netip.AddrPort, devices []Device) (keeps bool) {
	r.inOneGeneration(func() { keeps = r.keepsSource(packet.plain(), target, devices) })
	return keeps
}

// Translate follows an incoming packet that opens a connection. local says that the host holds its destination.
func (r *Ruleset) Translate(packet Packet, local bool) (t Translation) {
	r.inOneGeneration(func() { t = r.translate(packet.plain(), local) })
	return t
}

// SourceLimits tells on which ports of some incoming SYNs the host counts each source's connections,
// and refuses a source that makes too many. Other packets are ignored. It reads the connections
// that count now from the calling thread's network namespace.
//
// A port may be in several limits. One without a window is on connections that are open at once.
func (r *Ruleset) SourceLimits(packets []Packet) (limits []*pb.SourceLimit) {
	r.inOneGeneration(func() { limits = r.sourceLimits(packets) })
	return limits
}

// ProxiesToItself reports whether nothing but a SYN proxy can take a peer's SYN out of the rules'
// sight, and the SYN that the proxy then sends is not diverted either.
func (r *Ruleset) ProxiesToItself(syn Packet) (proxies bool) {
	r.inOneGeneration(func() { proxies = r.proxiesToItself(syn.plain()) })
	return proxies
}
