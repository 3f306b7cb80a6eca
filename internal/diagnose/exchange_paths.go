package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/port"
)

// mishap is a path on which packets get through and the exchange fails.
type mishap struct {
	path
	account *pb.Exchange
	fault   exchangeFault
}

func (m mishap) client() *node { return m.Source.Node }
func (m mishap) server() *node { return m.Destination.Node }

// inService reports whether the fault is the far end's own.
func (m mishap) inService() bool {
	return slices.Contains([]exchangeFault{serviceSilent, serviceHangsUp, serviceForeign, certificateInvalid}, m.fault)
}

// faultOn is faultOf with what is known of the far end: a stand-in answers at once, in one way.
func (d *diagnosis) faultOn(p path, x *pb.Exchange) exchangeFault {
	switch fault := faultOf(x); {
	case !p.StoodIn() || slices.Contains([]exchangeFault{exchangeUntried, exchangeUnconfirmed, exchangeUnconnected, replyEaten, requestDropped}, fault):
		return fault
	case d.Service(p).GetStandInExpired():
		return exchangeUnconnected
	case fault == requestReset || fault == replyHoled:
		return fault
	default:
		return answerIntercepted
	}
}

// failedExchanges comes after the rules about packets, whose causes spoil exchanges too.
func failedExchanges(d *diagnosis) {
	var mishaps []mishap
	for _, record := range d.Report.GetServices() {
		for _, trouble := range record.GetTroubles() {
			for source := range spans.Set(trouble.GetSources()).All() {
				p := d.pathAt(source, record.GetEndpoint(), record.GetPort())
				m := mishap{p, trouble.GetExchange(), d.faultOn(p, trouble.GetExchange())}
				if m.fault > exchangeUnconnected && d.Needed(p) && !interrupted(p) {
					mishaps = append(mishaps, m)
				}
			}
		}
	}
	type kind struct {
		known   *cause
		fault   exchangeFault
		verdict pb.CertificateVerdict
		server  *node
		port    port.Port
	}
	d.spoiled = map[path]*cause{}
	for _, group := range each.GroupBy(mishaps, func(m mishap) kind {
		k := kind{known: d.knownCause(m), fault: m.fault, verdict: m.account.GetCertificate().GetVerdict()}
		if m.inService() {
			k.server, k.port = m.server(), m.Port
		}
		return k
	}) {
		c := group.Key.known
		switch {
		case c != nil && group.Key.fault == replyEaten:
			c.Evidence = append(c.Evidence, fmt.Sprintf("On %s, exchanges fail with full segments and succeed with small ones.", d.labels(group.Items)))
		case c != nil:
		case group.Key.server != nil:
			c = d.serviceFault(group.Items)
		default:
			c = d.wayFault(group.Items)
		}
		for _, m := range group.Items {
			d.spoiled[m.path] = c
		}
	}
}

// knownCause returns an error that has been found already and accounts for a mishap, or nil.
func (d *diagnosis) knownCause(m mishap) *cause {
	if m.fault == serviceForeign || m.fault == certificateInvalid {
		return nil
	}
	ofSize := m.fault == replyEaten
	for _, way := range []pair{m.Pair().Reverse(), m.Pair()} {
		for _, p := range d.Between(way) {
			for _, probe := range d.On(p) {
				if c := d.blame[probe]; c != nil && c.isError() && (probe.Padded() && ofSize || probe.Ordinary() && p == m.path) {
					return c
				}
			}
		}
	}
	for _, c := range each.Where(d.causes, (*cause).isError) {
		aboutSize := c.GetCode() == string(MTUBlackhole) || c.GetCode() == string(MTUMismatch)
		if c.taints != nil && c.taints(m.path) && (aboutSize && ofSize || c.GetCode() == string(BondSlaveLoss) || c.GetCode() == string(LinkLoss)) {
			return c
		}
	}
	return nil
}

func (d *diagnosis) labels(mishaps []mishap) string {
	return words.List(each.Distinct(mishaps, func(m mishap) string { return d.Label(m.path) }))
}

func (d *diagnosis) wordMishaps(mishaps []mishap) (Code, *pb.Finding) {
	first := mishaps[0]
	service, clients := d.labels(mishaps)+" on "+nodeList(each.Map(mishaps, mishap.server)), nodeList(each.Map(mishaps, mishap.client))
	if first.fault != answerIntercepted {
		return exchangeFinding(first.account, service, clients)
	}
	came := "no whole answer came"
	switch x := first.account; {
	case x.GetHttpStatus() != 0:
		came = fmt.Sprintf("HTTP status %d came, in %s", x.GetHttpStatus(), words.Count(x.GetBytesReceived(), "byte"))
	case x.GetTlsAlert() != "":
		came = fmt.Sprintf("the TLS alert %q came", x.GetTlsAlert())
	case x.GetCertificate() != nil:
		came = "the certificate was " + describeCertificate(x.GetCertificate())
	case x.GetError() != "":
		came += ": " + x.GetError()
	}
	return NetworkBlock, &pb.Finding{
		Message:  fmt.Sprintf("connections from %s to %s open, and the stand-in's answer does not come back", clients, service),
		Evidence: []string{"A stand-in held the port, and always gives the same answer. Instead, " + came + "."},
		Remedy:   "Look for a proxy, or a firewall that reads the data, on the way, and exempt the cluster's traffic. If the node is very busy, raise --probe-timeout.",
	}
}

func (d *diagnosis) serviceFault(mishaps []mishap) *cause {
	code, finding := d.wordMishaps(mishaps)
	finding.Node, finding.Direction = mishaps[0].server().GetName(), pb.Direction_DIRECTION_INGRESS
	if answered := spans.Set(d.Service(mishaps[0].path).GetAnswered()); len(answered) > 0 {
		others := each.Map(slices.Collect(answered.All()), func(i uint32) *node { return d.Endpoints[i].Node })
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("The same exchange went well from %s.", nodeList(others)))
		if code == ServiceStalled {
			code = Unexplained
			finding.Message = fmt.Sprintf("%s on %s answers some nodes, and not %s", d.labels(mishaps), finding.GetNode(), nodeList(each.Map(mishaps, mishap.client)))
			finding.Remedy = "See whether the service is overloaded or admits only some clients, and look for a proxy or firewall on the way from those nodes."
		}
	}
	finding.Evidence = append(finding.Evidence, sparedLine(d.sparedPaths(mishaps)))
	return d.fail(code, finding)
}

// sparedPaths counts the paths to the mishaps' services that were not tried after they had stalled.
func (d *diagnosis) sparedPaths(mishaps []mishap) (paths int) {
	for _, record := range each.Distinct(mishaps, func(m mishap) *pb.ServiceRecord { return d.Service(m.path) }) {
		for _, trouble := range record.GetTroubles() {
			if trouble.GetExchange().GetSpared() {
				paths += len(slices.Collect(spans.Set(trouble.GetSources()).All()))
			}
		}
	}
	return paths
}

// wayFault puts a fault of the network on the node that all its paths have in common, if there is one.
func (d *diagnosis) wayFault(mishaps []mishap) *cause {
	code, finding := d.wordMishaps(mishaps)
	for _, n := range []*node{mishaps[0].server(), mishaps[0].client()} {
		served, asked := each.Count(mishaps, func(m mishap) bool { return m.server() == n }), each.Count(mishaps, func(m mishap) bool { return m.client() == n })
		if served+asked < len(mishaps) {
			continue
		}
		finding.Node, finding.Direction = n.GetName(), direction(asked > 0, served > 0)
		if fault := mishaps[0].fault; fault == replyEaten || fault == replyHoled {
			finding.Direction = direction(served > 0, asked > 0)
		}
		break
	}
	return d.fail(code, finding)
}

// unattended reports whether a path has nothing at its end to speak to, and is judged as TCP.
func (d *diagnosis) unattended(p path) bool {
	guessed := !p.StoodIn() && !p.Destination.Served(p.Port)
	return !p.Attended() || guessed && d.Trouble(p).GetEnd() == pb.ExchangeEnd_EXCHANGE_END_REFUSED
}

// ruleSpoken adds the exchange to a ruling on a path's packets.
func (j judge) ruleSpoken(p path) ruling {
	packets := j.rule(p)
	switch {
	case j.Speech(p) == pb.Speech_SPEECH_UNSPECIFIED:
		return packets
	case j.spoiled[p] != nil && packets.verdict != pb.Verdict_VERDICT_FAILED:
		return ruling{verdict: pb.Verdict_VERDICT_FAILED, cause: j.spoiled[p]}
	case packets.verdict != pb.Verdict_VERDICT_PASSED || j.Answered(p) || j.unattended(p):
		return packets
	}
	if reason := j.whyUnspoken(p); reason != "" {
		return ruling{verdict: pb.Verdict_VERDICT_UNCHECKED, reason: reason}
	}
	return packets
}

// whyUnspoken returns "" if the exchange proves the path although it did not end well.
func (d *diagnosis) whyUnspoken(p path) string {
	const older = " is an older release, which has no TLS or HTTP exchange; upgrade it"
	source, destination, x := p.Source.Node.GetName(), p.Destination.Node.GetName(), d.Trouble(p)
	switch {
	case !p.Source.Node.GetExchanges():
		return "the agent on " + source + older
	case p.StoodIn() && !p.Destination.Node.GetExchanges():
		return "the agent on " + destination + older
	case x.GetWithheld() != "" || faultOf(x) == exchangeUnconfirmed:
		return whyWithheld(x)
	case faultOf(x) == exchangeUntried:
		return "the agent on " + source + " could not make the exchange: " + cmp.Or(x.GetError(), "it gave no result")
	case d.Service(p).GetStandInExpired():
		return "the stand-in on " + destination + " ran out of time before the exchange; check fewer ports or nodes at a time"
	case faultOf(x) == exchangeUnconnected:
		return "a probe got through, and the exchange could not connect: " + x.GetError()
	case d.policy.Authorities(d.Demand(p), p.Port) != "":
		return destination + " showed no certificate to verify: " + cmp.Or(x.GetTlsAlert(), x.GetError())
	default:
		return ""
	}
}

// exchangeNotes says where a pass shows less than the port's name suggests.
func (d *diagnosis) exchangeNotes() (notes []string) {
	if !d.HasExchanges() {
		return nil
	}
	type remark struct{ format, label string }
	var order []remark
	nodes := map[remark]map[*node]bool{}
	for p := range d.Paths() {
		if format := d.remarkOn(p); format != "" {
			r := remark{format, d.Label(p)}
			if nodes[r] == nil {
				order, nodes[r] = append(order, r), map[*node]bool{}
			}
			nodes[r][p.Destination.Node] = true
		}
	}
	for _, r := range order {
		notes = append(notes, fmt.Sprintf(r.format, r.label, nodeList(each.Where(d.Nodes, func(n *node) bool { return nodes[r][n] }))))
	}
	return notes
}

// remarkOn returns the format of a note, which takes a port and nodes, or "".
func (d *diagnosis) remarkOn(p path) string {
	switch {
	case d.Speech(p) == pb.Speech_SPEECH_UNSPECIFIED || !d.Works(p):
		return ""
	case d.unattended(p):
		return "No exchange was made with %s on %s, where nothing listens and no stand-in was bound. The paths were judged as TCP."
	case p.StoodIn() && d.policy.Authorities(d.Demand(p), p.Port) != "":
		return "No certificate was verified for %s on %s: a stand-in held the port."
	case d.Answered(p) && d.Service(p).GetSample().GetTlsAlert() != "":
		return "%s on %s answers with a TLS alert. That proves the path, and not that the service is ready."
	default:
		return ""
	}
}
