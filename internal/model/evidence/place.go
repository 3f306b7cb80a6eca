package evidence

import (
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Place is where a probe's exchange ended. The places of loss are in the order that it passes them.
type Place int

// The places.
const (
	Unsent Place = iota // It was never handed to the kernel.

	SourceAddress     // The source address could not be bound.
	SourceRoute       // The source has no route.
	SourceFilter      // It was routed, and never reached a device.
	SourceNeighbor    // The next hop did not answer ARP or neighbour discovery.
	WireOut           // It left, and never arrived.
	Impostor          // It never arrived, and something else accepted it.
	WrongMAC          // It arrived addressed to another MAC.
	DestinationFilter // It arrived, and was not admitted.
	Backlog           // It was admitted, and the service's accept queue was full.
	ReplyRoute        // The destination has no route back.
	ReplyFilter       // It was admitted, and no answer reached a device.
	ReplyNeighbor     // The destination's next hop did not answer.
	WireBack          // The answer left, and never arrived.
	ReplyWrongMAC     // The answer arrived addressed to another MAC.
	ReturnFilter      // The answer arrived, and was not admitted.

	FollowUpHeld     // The handshake was answered, and the next packet never reached a device.
	FollowUpLost     // That packet left, and never arrived.
	FollowUpFiltered // It arrived, and was not admitted.

	Unwitnessed // It failed, and a witness that could have told where is lacking.
	Delivered   // It was admitted, and if it has an answer, that came back.
)

// OnReturn reports whether the request got through and its answer did not.
func (p Place) OnReturn() bool { return ReplyRoute <= p && p <= ReturnFilter }

// OnWire reports whether a packet left one host and never reached the other.
func (p Place) OnWire() bool { return p == WireOut || p == WireBack }

// Stalled reports whether a packet was waiting for its next hop's MAC.
func (p Place) Stalled() bool { return p == SourceNeighbor || p == ReplyNeighbor }

// Filtered reports whether a host discarded a packet that it could have passed on.
func (p Place) Filtered() bool {
	return p == SourceFilter || p == DestinationFilter || p == ReplyFilter || p == ReturnFilter
}

// Way returns the direction of the packet that was lost: the request's, or the answer's.
func (p *Probe) Way() Pair {
	if p.Place.OnReturn() {
		return p.Pair().Reverse()
	}
	return p.Pair()
}

// Sender returns the testimony of the host that sent the lost packet, or tried to.
func (p *Probe) Sender() *pb.Testimony {
	if p.Place.OnReturn() {
		return p.Trace.GetAtDestination()
	}
	return p.Trace.GetAtSource()
}

// Departure returns the sighting of the lost packet at its sender, or nil if it reached no device.
func (p *Probe) Departure() *pb.Sighting {
	if p.Place.OnReturn() {
		return p.Sender().GetAnswer()
	}
	return p.Sender().GetRequest()
}

// Receiver returns the testimony of the host that the lost packet was for, and its sighting there.
func (p *Probe) Receiver() (*pb.Testimony, *pb.Sighting) {
	if p.Place.OnReturn() {
		return p.Trace.GetAtSource(), p.Trace.GetAtSource().GetAnswer()
	}
	return p.Trace.GetAtDestination(), p.Trace.GetAtDestination().GetRequest()
}

func locate(trace *pb.Trace) Place {
	switch outcome := trace.GetOutcome(); {
	case !tried(outcome):
		return Unsent
	case outcome == pb.Outcome_OUTCOME_ADDRESS_UNUSABLE:
		return SourceAddress
	case outcome == pb.Outcome_OUTCOME_NO_ROUTE:
		return SourceRoute
	case trace.GetAtDestination().GetRequest() == nil:
		return locateUnseen(trace)
	}

	to := trace.GetAtDestination()
	// A port that is forwarded to a container answers without the host admitting anything.
	served := to.GetRequest().GetAdmitted() || to.GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_ACCEPT
	switch {
	case !served && to.GetRequest().GetOtherHost():
		return WrongMAC
	case !served && trace.GetAimedAt() != "": // balance-tlb discards what any slave but one receives.
		return Delivered
	case !served:
		return DestinationFilter
	case trace.GetFollowedUp():
		return locateFollowUp(trace)
	case port.FromProto(trace.GetPort()).IsOneWay(), trace.GetOutcome() == pb.Outcome_OUTCOME_ANSWERED:
		return Delivered
	case to.GetAnswer() == nil && to.GetBacklogFull():
		return Backlog
	case to.GetAnswer() == nil:
		return heldBack(to, ReplyRoute, ReplyNeighbor, ReplyFilter)
	default:
		return locateAnswer(trace)
	}
}

// locateUnseen places a probe that the destination did not see.
func locateUnseen(trace *pb.Trace) Place {
	from, to := trace.GetAtSource(), trace.GetAtDestination()
	accepted := trace.GetOutcome() == pb.Outcome_OUTCOME_ANSWERED || from.GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_ACCEPT
	switch {
	case accepted && to == nil:
		return Delivered
	case accepted && from != nil && from.GetRequest() == nil: // The source's own NAT has hidden it from both witnesses.
		return Unwitnessed
	case accepted:
		return Impostor
	case from != nil && from.GetRequest() == nil && trace.GetMethod() != pb.Method_METHOD_FRAME:
		return heldBack(from, SourceRoute, SourceNeighbor, SourceFilter)
	case from == nil || to == nil:
		return Unwitnessed
	default:
		return WireOut
	}
}

// locateAnswer places a probe whose answer left the destination, and that did not connect.
func locateAnswer(trace *pb.Trace) Place {
	from, to := trace.GetAtSource(), trace.GetAtDestination()
	switch {
	case from == nil && trace.GetOutcome() == pb.Outcome_OUTCOME_REFUSED && to.GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_RESET:
		return Delivered
	case from == nil:
		return Unwitnessed
	case from.GetAnswerKind() != to.GetAnswerKind(): // None came, or a forged one came first.
		return WireBack
	case from.GetAnswer().GetOtherHost():
		return ReplyWrongMAC
	case !from.GetAnswer().GetAdmitted() && trace.GetMethod() != pb.Method_METHOD_FRAME: // No firewall expects a frame's answer.
		return ReturnFilter
	default:
		return Delivered
	}
}

func locateFollowUp(trace *pb.Trace) Place {
	from, to := trace.GetAtSource(), trace.GetAtDestination()
	switch {
	case to.GetFollowUp() != nil && to.GetFollowUp().GetAdmitted() == to.GetRequest().GetAdmitted():
		return Delivered
	case to.GetFollowUp() != nil:
		return FollowUpFiltered
	case from == nil:
		return Unwitnessed
	case from.GetFollowUp() == nil:
		return FollowUpHeld
	default:
		return FollowUpLost
	}
}

// heldBack tells why a host's packet never reached a device.
func heldBack(host *pb.Testimony, route, neighbor, filter Place) Place {
	switch {
	case host.GetHop().GetError() != pb.RouteError_ROUTE_ERROR_UNSPECIFIED:
		return route
	case host.GetHop().GetNeighbor() == pb.NeighborState_NEIGHBOR_STATE_UNRESOLVED && !Blocks(host.GetFirewall()):
		return neighbor
	default:
		return filter
	}
}

// Blocks reports whether a ruleset certainly stops a packet.
func Blocks(match *pb.FirewallMatch) bool {
	return match.GetAction() == pb.FirewallAction_FIREWALL_ACTION_DROP || match.GetAction() == pb.FirewallAction_FIREWALL_ACTION_REJECT
}
