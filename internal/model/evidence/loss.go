package evidence

import (
	"fmt"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Lost reports whether the probe was sent and did not complete its exchange.
func (p *Probe) Lost() bool { return p.LastSeen != Delivered && p.LastSeen != Unsent }

// FailedForCertain rules out what only a witness could have told from success: a datagram, which
// has no answer, and the reset of a port on which nothing listens.
func (p *Probe) FailedForCertain() bool {
	if p.LastSeen != Unplaced {
		return p.Lost()
	}
	switch p.Trace.GetOutcome() {
	case pb.Outcome_OUTCOME_SENT:
		return false
	case pb.Outcome_OUTCOME_REFUSED:
		return p.Destination.Served(p.Port)
	default:
		return true
	}
}

// Disturbed reports whether the probe's fate may be due to what interrupted its path, and so is no
// sign of any other cause. One that both ends bore witness to came before either dropped out.
func (p *Probe) Disturbed() bool {
	witnessed := p.Trace.GetAtSource() != nil && p.Trace.GetAtDestination() != nil
	return p.Changed() || p.Interrupted() && !witnessed
}

// Way returns the direction of the packet that was lost: the request's, or the answer's.
func (p *Probe) Way() Pair {
	if p.LastSeen.OnReturn() {
		return p.Pair().Reverse()
	}
	return p.Pair()
}

// Sender returns the testimony of the host that sent the lost packet, or tried to.
func (p *Probe) Sender() *pb.Testimony {
	if p.LastSeen.OnReturn() {
		return p.Trace.GetAtDestination()
	}
	return p.Trace.GetAtSource()
}

// Departure returns the sighting of the lost packet at its sender, or nil if it reached no device.
func (p *Probe) Departure() *pb.Sighting {
	if p.LastSeen.OnReturn() {
		return p.Sender().GetAnswer()
	}
	return p.Sender().GetRequest()
}

// Receiver returns the testimony of the host that the lost packet was for, and its sighting there.
func (p *Probe) Receiver() (*pb.Testimony, *pb.Sighting) {
	if p.LastSeen.OnReturn() {
		return p.Trace.GetAtSource(), p.Trace.GetAtSource().GetAnswer()
	}
	return p.Trace.GetAtDestination(), p.Trace.GetAtDestination().GetRequest()
}

// Gateway returns the router by which the lost packet was to go, or "" if its peer is on the link.
func (p *Probe) Gateway() string { return p.Sender().GetHop().GetNextHop().GetGateway() }

// WaitsForGateway reports whether the lost packet was held for want of a router's MAC.
func (p *Probe) WaitsForGateway() bool { return p.LastSeen.Stalled() && p.Gateway() != "" }

// Filter is a place on a host where packets are discarded.
type Filter struct {
	Node    *Node
	Inbound bool
	Rule    string // empty if it cannot be told
}

// Filter returns the place that discarded a probe which was filtered.
func (p *Probe) Filter() Filter {
	f := Filter{Node: p.Way().From.Node, Inbound: p.LastSeen.Arrived(), Rule: RuleText(p.Firewall())}
	if f.Inbound {
		f.Node = p.Way().To.Node
	}
	return f
}

// Firewall returns what the ruleset of the host that discarded a probe says of it.
func (p *Probe) Firewall() *pb.FirewallMatch {
	if receiver, _ := p.Receiver(); p.LastSeen.Arrived() {
		return receiver.GetFirewall()
	}
	return p.Sender().GetFirewall()
}

// RuleText returns a matched rule with its table and chain, or "" if no rule was matched.
func RuleText(match *pb.FirewallMatch) string {
	switch entry := match.GetEntry(); {
	case entry != nil:
		return fmt.Sprintf("conntrack entry of IP protocol %d from %s to %s, with no rule behind it", entry.GetProtocol(), entry.GetSource(), entry.GetDestination())
	case match.GetChain() == "":
		return ""
	case match.GetLegacy():
		return fmt.Sprintf("%stables-legacy table %s, chain %s: %s", match.GetFamily(), match.GetTable(), match.GetChain(), match.GetRule())
	default:
		return fmt.Sprintf("table %s %s, chain %s: %s", match.GetFamily(), match.GetTable(), match.GetChain(), match.GetRule())
	}
}

// Blocks reports whether a ruleset certainly stops a packet.
func Blocks(match *pb.FirewallMatch) bool {
	return match.GetAction() == pb.FirewallAction_FIREWALL_ACTION_DROP || match.GetAction() == pb.FirewallAction_FIREWALL_ACTION_REJECT
}
