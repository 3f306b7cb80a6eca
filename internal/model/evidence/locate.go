package evidence

import (
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// locate returns where a trace's probes were last seen.
func locate(trace *pb.Trace) Location {
	switch outcome := trace.GetOutcome(); {
	case !tried(outcome), endedAtProxy(trace):
		return Unsent
	case outcome == pb.Outcome_OUTCOME_ADDRESS_UNUSABLE:
		return SourceAddress
	case outcome == pb.Outcome_OUTCOME_NO_ROUTE:
		return SourceRoute
	case trace.GetAtDestination().GetRequest() == nil:
		return locateUnseen(trace)
	}

	to := trace.GetAtDestination()
	ownProxy := trace.GetThroughProxy() && to.GetProxied()
	// A port that is forwarded to a container answers without the host admitting anything.
	served := to.GetRequest().GetAdmitted() || to.GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_ACCEPT && !ownProxy
	switch {
	case !served && to.GetRequest().GetOtherHost():
		return WrongMAC
	case !served && ReachedKubeProxy(trace):
		return Delivered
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

// endedAtProxy reports whether a SYN proxy answered, and was left at that.
func endedAtProxy(trace *pb.Trace) bool {
	from := trace.GetAtSource()
	heard := from.GetAnswer() == nil || trace.GetMethod() == pb.Method_METHOD_FRAME // No firewall expects a frame's answer.
	return trace.GetOutcome() == pb.Outcome_OUTCOME_PROXIED || from.GetProxied() && heard && !trace.GetThroughProxy()
}

// locateUnseen places a probe that the destination did not see.
func locateUnseen(trace *pb.Trace) Location {
	from, to := trace.GetAtSource(), trace.GetAtDestination()
	accepted := trace.GetOutcome() == pb.Outcome_OUTCOME_ANSWERED || from.GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_ACCEPT
	switch {
	case from.GetProxied() && !trace.GetThroughProxy():
		return ReturnFilter
	case trace.GetThroughProxy() && from != nil && from.GetFollowUp() == nil:
		return FollowUpHeld
	case accepted && to == nil && trace.GetThroughProxy():
		return Unplaced
	case accepted && to == nil:
		return Delivered
	case accepted && from != nil && from.GetRequest() == nil: // The source's own NAT has hidden it from both witnesses.
		return Unplaced
	case accepted:
		return Impostor
	case from != nil && from.GetRequest() == nil && trace.GetMethod() != pb.Method_METHOD_FRAME:
		return heldBack(from, SourceRoute, SourceNeighbor, SourceFilter)
	case from == nil || to == nil:
		return Unplaced
	default:
		return WireOut
	}
}

// locateAnswer places a probe whose answer left the destination, and that did not connect.
func locateAnswer(trace *pb.Trace) Location {
	from, to := trace.GetAtSource(), trace.GetAtDestination()
	switch {
	case from == nil && trace.GetOutcome() == pb.Outcome_OUTCOME_REFUSED && to.GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_RESET:
		return Delivered
	case from == nil:
		return Unplaced
	case from.GetAnswerKind() != to.GetAnswerKind(): // None came, or a forged one came first.
		return WireBack
	case from.GetAnswer().GetOtherHost():
		return ReplyWrongMAC
	case !from.GetAnswer().GetAdmitted() && trace.GetMethod() != pb.Method_METHOD_FRAME: // No firewall expects a frame's answer.
		return ReturnFilter
	case trace.GetThroughProxy() && trace.GetOutcome() == pb.Outcome_OUTCOME_TIMEOUT: // What came was the proxy's own answer.
		return WireBack
	default:
		return Delivered
	}
}

func locateFollowUp(trace *pb.Trace) Location {
	from, to := trace.GetAtSource(), trace.GetAtDestination()
	switch {
	case to.GetFollowUp() != nil && to.GetFollowUp().GetAdmitted() == to.GetRequest().GetAdmitted():
		return Delivered
	case to.GetFollowUp() != nil:
		return FollowUpFiltered
	case from == nil:
		return Unplaced
	case from.GetFollowUp() == nil:
		return FollowUpHeld
	default:
		return FollowUpLost
	}
}

// heldBack tells why a host's packet never reached a device.
func heldBack(host *pb.Testimony, route, neighbor, filter Location) Location {
	switch {
	case host.GetHop().GetError() != pb.RouteError_ROUTE_ERROR_UNSPECIFIED:
		return route
	case host.GetHop().GetNeighbor() == pb.NeighborState_NEIGHBOR_STATE_UNRESOLVED && !Blocks(host.GetFirewall()):
		return neighbor
	default:
		return filter
	}
}

// Uneventful reports whether a trace's probes were seen to arrive as they were sent, and their answers too.
func Uneventful(trace *pb.Trace) bool {
	return locate(trace) == Delivered && trace.GetAtDestination().GetRequest() != nil && trace.GetSeenSource() == ""
}
