package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

// exchangeFault is what one exchange shows to be wrong.
type exchangeFault int

const (
	exchangeSound       exchangeFault = iota // The service answered.
	exchangeUntried                          // The client could not try, which shows nothing.
	exchangeUnconfirmed                      // It failed, and lacks the follow-ups that would tell why.
	exchangeUnconnected                      // There was no connection. The exchange cannot tell why.
	replyEaten
	replyHoled
	requestDropped
	requestReset
	serviceSilent
	serviceHangsUp
	serviceForeign
	certificateInvalid
	answerIntercepted // Only an exchange with a stand-in can show it.
)

func faultOf(x *pb.Exchange) exchangeFault {
	timedOut := x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_TIMEOUT
	switch {
	case x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_UNSPECIFIED:
		return exchangeUntried
	case x.GetCertificate().GetVerdict() > pb.CertificateVerdict_CERTIFICATE_VERDICT_VALID:
		return certificateInvalid
	case x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_ANSWERED:
		return exchangeSound
	case x.GetStep() == pb.ExchangeStep_EXCHANGE_STEP_CONNECT:
		return exchangeUnconnected
	case x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_FOREIGN:
		return serviceForeign
	case x.GetFollowUpDue():
		return exchangeUnconfirmed
	case timedOut && x.GetWorksWithSegmentsOf() > 0:
		return replyEaten
	case x.GetHttpStatus() != 0 && x.GetOutOfOrder() == 0: // A body may be a stream without end.
		return exchangeSound
	case timedOut && x.GetOutOfOrder() > 0:
		return replyHoled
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

// whyWithheld says why an exchange was not tried, or not followed up.
func whyWithheld(x *pb.Exchange) string {
	switch {
	case !x.GetFollowUpDue():
		return "the exchange was not tried: " + x.GetWithheld()
	case x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_TIMEOUT:
		return "the exchange timed out, and was not repeated to learn why: " + x.GetWithheld()
	default:
		return "the exchange was reset, and was not repeated to learn why: " + x.GetWithheld()
	}
}

// sparedLine is the evidence of how many paths a stalled service was spared, or "" if none.
func sparedLine(paths int) string {
	if paths == 0 {
		return ""
	}
	return fmt.Sprintf("To spare the service, the run left %s to it unchecked.", words.Count(paths, "more path"))
}

// exchangeFinding words the fault of an exchange that got a connection. service names the far end,
// as in "6443/tls on n1", and clients those that fared alike. The caller says where the cause lies.
func exchangeFinding(x *pb.Exchange, service, clients string) (Code, *pb.Finding) {
	request := pick(x.GetStep() == pb.ExchangeStep_EXCHANGE_STEP_HANDSHAKE, "TLS handshake", "HTTP request")
	protocol := pick(x.GetStep() == pb.ExchangeStep_EXCHANGE_STEP_HANDSHAKE, "TLS", "HTTP")
	waited := time.Duration(x.GetPatienceMicros()) * time.Microsecond
	came := pick(x.GetBytesReceived() == 0, "nothing came", "only "+words.Count(int(x.GetBytesReceived()), "byte")+" came")
	finding := func(message, remedy string, evidence ...string) *pb.Finding {
		return &pb.Finding{Message: message, Remedy: remedy, Evidence: evidence}
	}
	filter := fmt.Sprintf("Look for a rule that reads the data, in both hosts' firewalls and in any firewall, proxy or intrusion prevention system between them, and let %s through on this port.", protocol)
	switch faultOf(x) {
	case replyEaten:
		return MTUBlackhole, finding(
			fmt.Sprintf("%s answers, and its large packets do not reach %s", service, clients),
			"Give every hop the MTU of the hosts, or lower theirs, and let ICMP \"too big\" errors through.",
			fmt.Sprintf("The %s was sent, and %s in %s.", request, came, waited),
			pick(x.GetOutOfOrder() > 0, "A later part of the reply arrived, and the part before it never did.", ""),
			fmt.Sprintf("The same exchange succeeds with segments of %d bytes in place of %d.", x.GetWorksWithSegmentsOf(), x.GetSegmentSize()))
	case replyHoled:
		return NetworkBlock, finding(
			fmt.Sprintf("%s answers, and a part of its reply never reaches %s", service, clients), filter+" If there is none, look for heavy loss.",
			fmt.Sprintf("Later segments arrived, and the gap before them was not filled in %s. Asking for small segments did not cure it.", waited))
	case requestDropped:
		return NetworkBlock, finding(
			fmt.Sprintf("connections from %s to %s open, and are dropped once they carry %s", clients, service, protocol), filter,
			fmt.Sprintf("The %s, a small packet, was not acknowledged in %s. A host acknowledges data even for a hung service.", request, waited))
	case requestReset:
		return NetworkBlock, finding(
			fmt.Sprintf("connections from %s to %s open, and are reset once they carry %s", clients, service, protocol), filter,
			fmt.Sprintf("The %s was never acknowledged, and drew a reset. A connection that carried nothing stayed open.", request))
	case serviceSilent:
		return ServiceStalled, finding(
			fmt.Sprintf("%s accepts connections and does not answer the %s", service, request),
			"See whether the service is hung or overloaded, or is a proxy with nothing behind it. If it is only slow, raise --probe-timeout.",
			fmt.Sprintf("From %s, the request was acknowledged, and %s in %s.", clients, came, waited),
			"No gap in the reply was seen, and asking for small segments did not cure it.")
	case serviceHangsUp:
		return ServiceStalled, finding(
			fmt.Sprintf("%s accepts connections and hangs up without answering the %s", service, request),
			"Read the service's log: it may not speak "+protocol+", or be a proxy with nothing behind it. If it saw no connection, look for a proxy or firewall on the way.",
			fmt.Sprintf("From %s, %s before the connection was %s.", clients, came, pick(x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_RESET, "reset", "closed")))
	case serviceForeign:
		return ServiceAbsent, finding(
			fmt.Sprintf("%s answers in %s, not in %s", service, cmp.Or(x.GetSpokenInstead(), "another protocol"), protocol),
			"See which program holds the port and how it is set up. If it is the right one, ask for the protocol that it speaks.",
			fmt.Sprintf("That was the answer to the %s from %s.", request, clients))
	case certificateInvalid:
		flaw, remedy := certificateFlaw(x.GetCertificate())
		return TLSInvalid, finding(fmt.Sprintf("the certificate of %s %s", service, flaw), remedy,
			"It is "+describeCertificate(x.GetCertificate())+".",
			fmt.Sprintf("Verified on %s: %s.", clients, x.GetCertificate().GetError()))
	default:
		return Unexplained, finding(fmt.Sprintf("%s could not connect to %s", clients, service),
			"Run the check again, and see whether the service is restarting or limits its connections.", "The error was: "+x.GetError()+".")
	}
}

func certificateFlaw(c *pb.Certificate) (flaw, remedy string) {
	switch c.GetVerdict() {
	case pb.CertificateVerdict_CERTIFICATE_VERDICT_EXPIRED:
		return "has expired", "Renew the certificate. If its dates are right, set the client's clock."
	case pb.CertificateVerdict_CERTIFICATE_VERDICT_NOT_YET_VALID:
		return "is not valid yet", "Set the clocks of the client and of the host that issued the certificate."
	case pb.CertificateVerdict_CERTIFICATE_VERDICT_WRONG_NAME:
		return "is for other names", "Issue it again with the name or address that clients use, or see whether they reach the wrong machine."
	case pb.CertificateVerdict_CERTIFICATE_VERDICT_UNKNOWN_AUTHORITY:
		return "is not signed by the given authority", "See whether the CA file is this cluster's, and whether another machine or a proxy answers in the service's place."
	default:
		return "does not verify", "Issue it again as a server certificate of the given authority."
	}
}

// describeCertificate gives what an operator would compare with the certificate that they expect.
func describeCertificate(c *pb.Certificate) string {
	const layout = "2006-01-02 15:04"
	names := slices.Concat(c.GetNames(), c.GetAddresses())
	return fmt.Sprintf("%q, issued by %q for %s, valid from %s to %s UTC", c.GetSubject(), c.GetIssuer(),
		pick(len(names) == 0, "no name", words.List(names)), c.GetNotBefore().AsTime().Format(layout), c.GetNotAfter().AsTime().Format(layout))
}
