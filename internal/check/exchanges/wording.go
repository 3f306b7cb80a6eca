package exchanges

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// FindingOf words the fault of an exchange that got a connection. service names the far end, as in
// "6443/tls on n1", and clients those that fared alike. The caller says where the cause lies.
func FindingOf(x *pb.Exchange, service, clients string) *finding.Finding {
	request, protocol := "HTTP request", "HTTP"
	if x.GetStep() == pb.ExchangeStep_EXCHANGE_STEP_HANDSHAKE {
		request, protocol = "TLS handshake", "TLS"
	}
	waited, came := Patience(x), "nothing came"
	if x.GetBytesReceived() > 0 {
		came = "only " + words.Count(x.GetBytesReceived(), "byte") + " came"
	}
	findFilter := "Look for a rule that reads the data, in both hosts' firewalls and in any firewall, proxy or intrusion prevention system " +
		"between them, and let " + protocol + " through on this port."

	switch FaultOf(x) {
	case largeReplyLost:
		gap := ""
		if x.GetOutOfOrder() > 0 {
			gap = "A later part of the reply arrived, and the part before it never did."
		}
		return worded(finding.MTUBlackhole, fmt.Sprintf("%s answers, and its large packets do not reach %s", service, clients),
			`Give every hop the MTU of the hosts, or lower theirs, and let ICMP "too big" errors through.`,
			fmt.Sprintf("The %s was sent, and %s in %s.", request, came, waited), gap,
			fmt.Sprintf("The same exchange succeeds with segments of %d bytes in place of %d.", x.GetWorksWithSegmentsOf(), x.GetSegmentSize()))
	case replyHasGap:
		return worded(finding.NetworkBlock, fmt.Sprintf("%s answers, and a part of its reply never reaches %s", service, clients),
			findFilter+" If there is none, look for heavy loss.",
			fmt.Sprintf("Later segments arrived, and the gap before them was not filled in %s. Asking for small segments did not cure it.", waited))
	case requestDropped:
		return worded(finding.NetworkBlock,
			fmt.Sprintf("connections from %s to %s open, and are dropped once they carry %s", clients, service, protocol), findFilter,
			fmt.Sprintf("The %s, a small packet, was not acknowledged in %s. A host acknowledges data even for a hung service.", request, waited))
	case requestReset:
		return worded(finding.NetworkBlock,
			fmt.Sprintf("connections from %s to %s open, and are reset once they carry %s", clients, service, protocol), findFilter,
			fmt.Sprintf("The %s was never acknowledged, and drew a reset. A connection that carried nothing stayed open.", request))
	case serviceSilent:
		return worded(finding.ServiceStalled, fmt.Sprintf("%s accepts connections and does not answer the %s", service, request),
			"See whether the service is hung or overloaded, or is a proxy with nothing behind it. If it is only slow, raise --probe-timeout.",
			fmt.Sprintf("From %s, the request was acknowledged, and %s in %s.", clients, came, waited),
			"No gap in the reply was seen, and asking for small segments did not cure it.")
	case serviceHangsUp:
		ended := "closed"
		if x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_RESET {
			ended = "reset"
		}
		return worded(finding.ServiceStalled, fmt.Sprintf("%s accepts connections and hangs up without answering the %s", service, request),
			"Read the service's log: it may not speak "+protocol+", or be a proxy with nothing behind it. "+
				"If it saw no connection, look for a proxy or firewall on the way.",
			fmt.Sprintf("From %s, %s before the connection was %s.", clients, came, ended))
	case serviceForeign:
		return worded(finding.ServiceAbsent,
			fmt.Sprintf("%s answers in %s, not in %s", service, cmp.Or(x.GetSpokenInstead(), "another protocol"), protocol),
			"See which program holds the port and how it is set up. If it is the right one, ask for the protocol that it speaks.",
			fmt.Sprintf("That was the answer to the %s from %s.", request, clients))
	case certificateInvalid:
		flaw, remedy := certificateFlaw(x.GetCertificate())
		return worded(finding.TLSInvalid, fmt.Sprintf("the certificate of %s %s", service, flaw), remedy,
			"It is "+DescribeCertificate(x.GetCertificate())+".",
			fmt.Sprintf("Verified on %s: %s.", clients, x.GetCertificate().GetError()))
	default:
		return worded(finding.Unexplained, fmt.Sprintf("%s could not connect to %s", clients, service),
			"Run the check again, and see whether the service is restarting or limits its connections.", "The error was: "+x.GetError()+".")
	}
}

func interception(x *pb.Exchange, service, clients string) *finding.Finding {
	came := "no whole answer came"
	switch {
	case x.GetHttpStatus() != 0:
		came = fmt.Sprintf("HTTP status %d came, in %s", x.GetHttpStatus(), words.Count(x.GetBytesReceived(), "byte"))
	case x.GetTlsAlert() != "":
		came = fmt.Sprintf("the TLS alert %q came", x.GetTlsAlert())
	case x.GetCertificate() != nil:
		came = "the certificate was " + DescribeCertificate(x.GetCertificate())
	case x.GetError() != "":
		came += ": " + x.GetError()
	}
	return worded(finding.NetworkBlock, fmt.Sprintf("connections from %s to %s open, and the test listener's answer does not come back", clients, service),
		"Look for a proxy, or a firewall that reads the data, on the way, and exempt the cluster's traffic. If the node is very busy, raise --probe-timeout.",
		"A test listener held the port, and always gives the same answer. Instead, "+came+".")
}

func worded(code finding.Code, message, remedy string, lines ...string) *finding.Finding {
	return &finding.Finding{Code: code, Message: message, Remedy: remedy, Evidence: lines}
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
		return "is not signed by the given authority",
			"See whether the CA file is this cluster's, and whether another machine or a proxy answers in the service's place."
	default:
		return "does not verify", "Issue it again as a server certificate of the given authority."
	}
}

// DescribeCertificate gives what an operator would compare with the certificate that they expect.
func DescribeCertificate(c *pb.Certificate) string {
	const layout = "2006-01-02 15:04"
	names := words.List(slices.Concat(c.GetNames(), c.GetAddresses()))
	return fmt.Sprintf("%q, issued by %q for %s, valid from %s to %s UTC", c.GetSubject(), c.GetIssuer(),
		cmp.Or(names, "no name"), c.GetNotBefore().AsTime().Format(layout), c.GetNotAfter().AsTime().Format(layout))
}

var endWords = map[pb.ExchangeEnd]string{
	pb.ExchangeEnd_EXCHANGE_END_REFUSED: "refused", pb.ExchangeEnd_EXCHANGE_END_UNREACHABLE: "unreachable",
	pb.ExchangeEnd_EXCHANGE_END_TIMEOUT: "no answer", pb.ExchangeEnd_EXCHANGE_END_RESET: "reset",
	pb.ExchangeEnd_EXCHANGE_END_CLOSED: "closed", pb.ExchangeEnd_EXCHANGE_END_FOREIGN: "another protocol",
}

// Describe lists how far an exchange got, as in "TLS 1.3, HTTP 200".
func Describe(x *pb.Exchange) string {
	var steps []string
	if x.GetTlsVersion() != "" {
		steps = append(steps, x.GetTlsVersion())
	} else if Connected(x) && x.GetHttpStatus() == 0 {
		steps = append(steps, "connected")
	}
	if hasBadCertificate(x) {
		steps = append(steps, "bad certificate")
	} else if x.GetCertificate().GetVerdict() == pb.CertificateVerdict_CERTIFICATE_VERDICT_VALID {
		steps = append(steps, "verified")
	}
	if x.GetTlsAlert() != "" {
		steps = append(steps, "TLS alert: "+x.GetTlsAlert())
	}
	if x.GetHttpStatus() != 0 {
		steps = append(steps, fmt.Sprint("HTTP ", x.GetHttpStatus()))
	} else if end := endWords[x.GetEnd()]; end != "" {
		steps = append(steps, end)
	}
	return strings.Join(steps, ", ")
}

// Patience is how long the client waited.
func Patience(x *pb.Exchange) time.Duration {
	return time.Duration(x.GetPatienceMicros()) * time.Microsecond
}

// WhyWithheld says why an exchange was not tried, or not followed up.
func WhyWithheld(x *pb.Exchange) string {
	switch {
	case !x.GetFollowUpDue():
		return "the exchange was not tried: " + x.GetWithheld()
	case x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_TIMEOUT:
		return "the exchange timed out, and was not repeated to learn why: " + x.GetWithheld()
	default:
		return "the exchange was reset, and was not repeated to learn why: " + x.GetWithheld()
	}
}

// SparedLine is the evidence of how many paths a stalled service was spared, or "" if none.
func SparedLine(paths int) string {
	if paths == 0 {
		return ""
	}
	return fmt.Sprintf("To spare the service, the run left %s to it unchecked.", words.Count(paths, "more path"))
}
