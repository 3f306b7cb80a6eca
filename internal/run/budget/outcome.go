package budget

import pb "github.com/probemesh/probemesh/gen/probemesh/v1"

// Outcome is what an exchange says about the load on its service.
type Outcome int

const (
	// Nothing came of it: the agent could not try, or was refused at once.
	Nothing Outcome = iota
	// Unreached is a connection that did not come about.
	Unreached
	// Connected does not show whether the service answers: nothing was asked, it hung up, or the network failed.
	Connected
	// Answered means that the service replied, in whatever protocol.
	Answered
	// Endless is an HTTP reply whose body does not end, with small segments either.
	Endless
	// Stalled means that the service took the request, and that small segments brought no reply either.
	Stalled
	// TimedOut is a timeout on an open connection, which a follow-up could explain.
	TimedOut
	// Unfinished is TimedOut in the body of an HTTP reply, with no gap in it.
	Unfinished
	// Reset is a reset, which a follow-up could explain.
	Reset
)

func (o Outcome) needsFollowUp() bool { return o == TimedOut || o == Unfinished || o == Reset }

// OutcomeOf classifies an agent's account, which may be nil.
func OutcomeOf(x *pb.Exchange) Outcome {
	timedOut := x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_TIMEOUT
	replied := x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_ANSWERED || x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_FOREIGN
	inBody := timedOut && x.GetHttpStatus() != 0 && x.GetOutOfOrder() == 0
	switch {
	case x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_UNSPECIFIED || x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_REFUSED:
		return Nothing
	case replied && x.GetSpeech() == pb.Speech_SPEECH_UNSPECIFIED: // The kernel accepts for a hung service too.
		return Connected
	case x.GetStep() == pb.ExchangeStep_EXCHANGE_STEP_CONNECT:
		return Unreached
	case x.GetFollowUpDue() && inBody:
		return Unfinished
	case x.GetFollowUpDue() && timedOut:
		return TimedOut
	case x.GetFollowUpDue():
		return Reset
	case inBody && x.GetWorksWithSegmentsOf() == 0:
		return Endless
	case replied || x.GetHttpStatus() != 0 || x.GetWorksWithSegmentsOf() > 0:
		return Answered
	case timedOut && x.GetAcknowledged() && x.GetOutOfOrder() == 0:
		return Stalled
	default:
		return Connected
	}
}
