package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// exchangeSteps follows the TLS or HTTP exchange of each path, with the time of each step.
func exchangeSteps(ev *evidence.Evidence, paths []evidence.Path, verdicts func(evidence.Path) *pb.PathVerdict) (rows [][]span) {
	for _, path := range paths {
		x, verdict := ev.Trouble(path), verdicts(path).GetVerdict()
		if ev.Answered(path) {
			x, verdict = ev.Service(path).GetSample(), pb.Verdict_VERDICT_PASSED
		}
		if x == nil {
			continue
		}
		rows = append(rows, step(verdict, ev.Label(path), exchangeTimes(x)))
		if c := x.GetCertificate(); c != nil && !path.StoodIn() {
			rows = append(rows, []span{faint.of("  certificate"), plain.of(certificateSummary(c))})
		}
	}
	return rows
}

func exchangeTimes(x *pb.Exchange) string {
	var parts []string
	reached := func(what string, micros uint32) {
		if micros > 0 {
			parts = append(parts, what+" at "+duration(time.Duration(micros)*time.Microsecond))
		}
	}
	reached("connected", x.GetConnectMicros())
	reached("first byte", x.GetFirstByteMicros())
	reached(x.GetTlsVersion(), x.GetHandshakeMicros())
	switch {
	case x.GetTlsAlert() != "":
		reached(fmt.Sprintf("alert %q", x.GetTlsAlert()), x.GetReplyMicros())
	case x.GetHttpStatus() != 0:
		reached(fmt.Sprintf("status %d", x.GetHttpStatus()), cmp.Or(x.GetReplyMicros(), x.GetFirstByteMicros()))
	}
	parts = append(parts, words.Count(x.GetBytesReceived(), "byte"))
	if x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_TIMEOUT {
		reached("gave up", x.GetPatienceMicros())
	} else if x.GetError() != "" {
		parts = append(parts, x.GetError())
	}
	return strings.Join(parts, ", ")
}

func certificateSummary(c *pb.Certificate) string {
	verified := cmp.Or(c.GetError(), "not verified")
	if c.GetVerdict() == pb.CertificateVerdict_CERTIFICATE_VERDICT_VALID {
		verified = "verified"
	}
	return fmt.Sprintf("%q by %q, for %s, until %s; %s", c.GetSubject(), c.GetIssuer(),
		cmp.Or(words.List(slices.Concat(c.GetNames(), c.GetAddresses())), "no name"), c.GetNotAfter().AsTime().Format(time.DateOnly), verified)
}

// spokenRuns is port.Runs for ports on some of which something is spoken.
func spokenRuns(ports []port.Port, speech map[port.Port]pb.Speech) (runs []port.Range) {
	for _, group := range each.GroupBy(ports, func(p port.Port) pb.Speech { return speech[p] }) {
		for _, run := range port.Runs(group.Items) {
			run.Speech = group.Key
			runs = append(runs, run)
		}
	}
	return runs
}
