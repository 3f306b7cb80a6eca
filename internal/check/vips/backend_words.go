package vips

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/exchanges"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

// name is the endpoint's, with the address if a name leads to it.
func (b *balancer) name() string {
	if b.target.Addr.IsValid() {
		return b.target.HostPort()
	}
	return fmt.Sprintf("%s (%s)", b.target.HostPort(), b.front.Addr())
}

func (b *balancer) backendName(n *evidence.Node) string {
	return fmt.Sprintf("%s, a backend of %s,", n.GetName(), b.name())
}

// tally says where the requests went.
func (b *balancer) tally() string {
	parts := each.Map(b.met(), func(n *evidence.Node) string { return fmt.Sprintf("%s got %d", n.GetName(), len(b.servedBy(n))) })
	if unseen := len(b.servedBy(nil)); unseen > 0 {
		parts = append(parts, fmt.Sprintf("no node was seen to get %d", unseen))
	}
	return fmt.Sprintf("Of %s to %s, %s.", words.Count(len(b.requests), "request"), b.name(), words.List(parts))
}

func (b *balancer) failureLines(failed []*request) []string {
	groups := each.GroupBy(failed, func(r *request) string { return exchanges.Describe(r.Exchange) })
	return each.Map(groups, func(same each.Group[string, *request]) string {
		return fmt.Sprintf("%d of %d requests ended so: %s.", len(same.Items), len(b.requests), same.Key)
	})
}

// typical returns a request that failed as most did, so that the order of the requests decides nothing.
func typical(failed []*request) *request {
	return slices.MaxFunc(each.GroupBy(failed, func(r *request) manner { return r.manner }), func(a, b each.Group[manner, *request]) int {
		return cmp.Or(cmp.Compare(len(a.Items), len(b.Items)), cmp.Compare(b.Key, a.Key))
	}).Items[0]
}

func codeOf(m manner) finding.Code {
	switch m {
	case badCertificate:
		return finding.TLSInvalid
	case silent, hungUp:
		return finding.ServiceStalled
	default:
		return finding.ServiceAbsent
	}
}

const takeOut = " Until then, take it out of the balancer, or give that a health check which notices."

func (b *balancer) failingBackend(n *evidence.Node) *finding.Finding {
	failed := b.servedBy(n)
	r, who := typical(failed), b.backendName(n)
	f := &finding.Finding{Code: codeOf(r.manner), Remedy: "Read the log of the service on " + n.GetName() + "." + takeOut}
	switch r.manner {
	case badCertificate:
		f = exchanges.FindingOf(r.Exchange, who, say.Nodes(each.Distinct(failed, callerOf)))
	case wrongStatus:
		f.Message = fmt.Sprintf("%s answers with HTTP status %d", who, r.GetHttpStatus())
	case silent:
		f.Message = who + " takes requests and does not answer"
	case foreign:
		f.Message = who + " answers in another protocol"
	default:
		f.Message = who + " takes requests and hangs up"
	}
	f.Evidence = slices.Concat(f.Evidence, []string{b.tally()}, b.failureLines(failed))
	if r.seen == nil {
		f.Evidence = append(f.Evidence, "The backend is known by the names in its certificate.")
	}
	return f
}

func (b *balancer) deadBackend(n *evidence.Node, lost []*request) *finding.Finding {
	who, handshakes := b.backendName(n), b.failedHandshakes(n)
	f := &finding.Finding{Code: finding.ServiceAbsent}
	for _, h := range each.AtMost(1, handshakes) {
		f.Evidence = []string{fmt.Sprintf("SYNs from %s reach port %d of %s, and none is accepted.", h.GetSource(), h.GetPort(), h.GetDestination())}
	}
	switch block := b.block(n); {
	case block != nil:
		f.Code, f.Where = finding.FirewallBlock, finding.Place{}.Ingress()
		f.Message = fmt.Sprintf("%s's firewall stops the balancer %s, which calls from %s", n.GetName(), b.name(), block.GetSource())
		f.Evidence = slices.Concat(f.Evidence, say.Rule(block.GetRule()), say.Sets(block.GetRule()))
		f.Remedy = say.RuleRemedy(fmt.Sprintf("Accept %s from %s ahead of that rule, or remove it.", b.backPort(), block.GetSource()), b.backPort(), block.GetRule())
	case slices.ContainsFunc(handshakes, (*pb.Handshakes).GetRefused):
		f.Message = who + " refuses its connections"
		f.Remedy = "Start the service there, or have it listen on the address that the balancer calls." + takeOut
	case len(handshakes) > 0:
		f.Code, f.Message = finding.ServiceStalled, who+" does not answer its connections"
		f.Remedy = "No rule was found to stop them. See whether the service's accept queue is full, and whether the host has a way back to the balancer." + takeOut
	default:
		f.Message = fmt.Sprintf("some requests to %s fail, and none reaches %s", b.name(), n.GetName())
		f.Evidence = []string{fmt.Sprintf("It is the only node that serves %s, or should, and got none.", b.backPort())}
		f.Remedy = "Compare the balancer's list of backends with the nodes' addresses, and check the way from the balancer to " + n.GetName() + "."
	}
	if len(b.met()) > 0 {
		f.Evidence = append(f.Evidence, b.tally())
	}
	f.Evidence = append(f.Evidence, b.failureLines(lost)...)
	return f
}

func (b *balancer) passedOver(n *evidence.Node) *finding.Finding {
	known := "Nothing came to it from the balancer, not even a health check."
	if len(b.handshakes(n)) > 0 {
		known = "It accepts connections from the balancer's address, which may be health checks."
	}
	return &finding.Finding{
		Code: finding.ServiceAbsent, Message: fmt.Sprintf("the balancer %s sends no request to %s, which serves %s", b.name(), n.GetName(), b.backPort()),
		Evidence: []string{b.tally(), known},
		Remedy:   "Add it to the balancer, or see why the balancer takes it for down. If it is kept in reserve, waive this.",
	}
}

func (b *balancer) failingShare(failed []*request) *finding.Finding {
	f := &finding.Finding{
		Code: codeOf(typical(failed).manner), Where: finding.Place{Ports: []port.Port{b.target.Port}},
		Message:  fmt.Sprintf("%s fails %d of %d requests, and serves the others", b.name(), len(failed), len(b.requests)),
		Evidence: append(b.failureLines(failed), "The same node was served at one time and not at another, so the fault is no caller's."),
		Remedy:   "Look in the balancer's status for a backend that is down, and try each backend by its own address.",
	}
	if len(b.met()) > 0 {
		f.Evidence = append(f.Evidence, b.tally())
	} else {
		f.Evidence = append(f.Evidence, "Its backends could not be told apart.")
	}
	if c := typical(failed).GetCertificate(); typical(failed).manner == badCertificate {
		f.Evidence = append(f.Evidence, fmt.Sprintf("The bad certificate is %s: %s.", exchanges.DescribeCertificate(c), c.GetError()))
	}
	return f
}

func (b *balancer) oddCertificate(shown []*request) *finding.Finding {
	c, who := shown[0].GetCertificate(), "a backend of "+b.name()
	f := &finding.Finding{
		Code: finding.TLSInvalid, Where: finding.Place{Ports: []port.Port{b.backPort()}},
		Evidence: []string{"It is " + exchanges.DescribeCertificate(c) + ".", "Other requests were shown a certificate without that flaw."},
		Remedy:   "Issue it again, with the name or address that clients use.",
		Harmless: !b.target.GetKubernetesApi(), // whose clients are certain to verify it
	}
	if backends := each.Distinct(shown, func(r *request) *evidence.Node { return r.backend }); len(backends) == 1 && backends[0] != nil {
		who, f.Where.Node = b.backendName(backends[0]), backends[0].GetName()
	}
	f.Message = fmt.Sprintf("the certificate of %s %s", who, b.flawOf(c))
	return f
}

// backendNotes says which backends were met, and what is not known of them.
func backendNotes(s *scene) (notes []check.Caveat) {
	for _, b := range each.Where(s.balancers(), func(b *balancer) bool { return slices.ContainsFunc(b.requests, (*request).good) }) {
		switch {
		case len(b.met()) > 0:
			notes = append(notes, check.Note("%s", strings.Join(slices.Concat([]string{b.tally()}, b.unmetLines(), b.selfLines()), " ")))
		case b.target.Speech == pb.Speech_SPEECH_UNSPECIFIED && b.looksBalanced():
			note := check.Note("If %s is a proxy, it accepts connections even with no backend. Write tls:// or https:// to have those checked.", b.name())
			note.Routine = slices.ContainsFunc(b.Nodes, b.isFront)
			notes = append(notes, note)
		case b.looksBalanced():
			notes = append(notes, check.Routine("No backends of %s could be told apart in %s.", b.name(), words.Count(len(b.requests), "request")))
		}
	}
	return notes
}

func (b *balancer) unmetLines() []string {
	if unmet := each.Where(b.unmet(), func(n *evidence.Node) bool { return b.listens(n) && len(b.failedHandshakes(n)) == 0 }); len(unmet) > 0 {
		return []string{fmt.Sprintf("None came to %s, where %s is served too.", say.Nodes(unmet), b.backPort())}
	}
	return nil
}

func (b *balancer) selfLines() []string {
	unproved := each.Where(b.met(), func(n *evidence.Node) bool {
		return n.Host.LinkOf(b.front.Addr()) == nil && !b.hindered[n] && !slices.ContainsFunc(b.servedBy(n), func(r *request) bool { return r.caller == n && r.good() })
	})
	if len(unproved) == 0 || !b.keepsSources() {
		return nil
	}
	return []string{fmt.Sprintf("It keeps its callers' addresses, and no request showed whether %s can reach %s through it.",
		say.Nodes(unproved), words.Agree(len(unproved), "itself", "themselves"))}
}
