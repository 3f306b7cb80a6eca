package exchanges

import (
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// Fault is what one exchange shows to be wrong.
type Fault int

// The faults. FindingOf words those that are not exported.
const (
	Untried     Fault = iota // The client could not try, which shows nothing.
	Unconfirmed              // It failed, and lacks the follow-ups that would tell why.
	Unconnected              // There was no connection. The exchange cannot tell why.
	Sound                    // The service answered.

	// On the way.
	largeReplyLost
	replyHasGap
	requestDropped
	requestReset
	answerIntercepted // Only an exchange with a stand-in can show it.

	// In the service.
	serviceSilent
	serviceHangsUp
	serviceForeign
	certificateInvalid
)

func (f Fault) saysNothing() bool { return f == Untried || f == Unconfirmed || f == Unconnected }

// LosesReply reports whether the service answered, and the network lost some of that.
func (f Fault) LosesReply() bool { return f == largeReplyLost || f == replyHasGap }

func (f Fault) inService() bool {
	return f == serviceSilent || f == serviceHangsUp || f == serviceForeign || f == certificateInvalid
}

// FaultOf classifies an exchange. One that is nil is Untried.
func FaultOf(x *pb.Exchange) Fault {
	timedOut := x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_TIMEOUT
	switch {
	case x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_UNSPECIFIED:
		return Untried
	case hasBadCertificate(x):
		return certificateInvalid
	case x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_ANSWERED:
		return Sound
	case x.GetStep() == pb.ExchangeStep_EXCHANGE_STEP_CONNECT:
		return Unconnected
	case x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_FOREIGN:
		return serviceForeign
	case x.GetFollowUpDue():
		return Unconfirmed
	case timedOut && x.GetWorksWithSegmentsOf() > 0:
		return largeReplyLost
	case x.GetHttpStatus() != 0 && x.GetOutOfOrder() == 0: // A body may be a stream without end.
		return Sound
	case timedOut && x.GetOutOfOrder() > 0:
		return replyHasGap
	case timedOut && !x.GetAcknowledged():
		return requestDropped
	case timedOut:
		return serviceSilent
	case !x.GetAcknowledged() && x.GetSilenceTolerated():
		return requestReset
	default:
		return serviceHangsUp
	}
}

// faultOn is FaultOf with what is known of the far end: a stand-in answers at once, in one way.
func faultOn(c *check.Case, path evidence.Path, x *pb.Exchange) Fault {
	switch fault := FaultOf(x); {
	case !path.StoodIn(), fault.saysNothing(), fault == largeReplyLost, fault == requestDropped:
		return fault
	case c.Service(path).GetStandInExpired():
		return Unconnected
	case fault == requestReset, fault == replyHasGap:
		return fault
	default:
		return answerIntercepted
	}
}

// Connected reports whether an exchange got as far as a connection.
func Connected(x *pb.Exchange) bool {
	return x.GetStep() > pb.ExchangeStep_EXCHANGE_STEP_CONNECT || x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_ANSWERED
}

func hasBadCertificate(x *pb.Exchange) bool {
	return x.GetCertificate().GetVerdict() > pb.CertificateVerdict_CERTIFICATE_VERDICT_VALID
}
