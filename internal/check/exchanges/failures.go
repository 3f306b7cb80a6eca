package exchanges

import (
	"cmp"
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

// failure is a path on which packets get through and the exchange fails.
type failure struct {
	evidence.Path
	exchange *pb.Exchange
	fault    Fault
}

func (f failure) client() *evidence.Node { return f.Source.Node }
func (f failure) server() *evidence.Node { return f.Destination.Node }

// symptom is equal for the failures that have one cause.
type symptom struct {
	known       *finding.Finding
	fault       Fault
	certificate pb.CertificateVerdict
	// If the fault is in the service:
	server *evidence.Node
	port   port.Port
}

// failedExchanges comes after the rules about packets, whose causes break exchanges too.
func failedExchanges(c *check.Case) (found []*finding.Finding) {
	for _, alike := range each.GroupBy(failures(c), func(f failure) symptom { return symptomOf(c, f) }) {
		var f *finding.Finding
		switch {
		case alike.Key.known != nil:
			f = moreOf(c, alike.Key.known, alike.Items)
		case alike.Key.fault.inService():
			f = serviceFault(c, alike.Items)
		default:
			f = networkFault(c, alike.Items)
		}
		f.Breaks = finding.Paths(each.Map(alike.Items, func(f failure) evidence.Path { return f.Path }))
		found = append(found, f)
	}
	return found
}

func failures(c *check.Case) (failed []failure) {
	for _, record := range c.Report.GetServices() {
		for _, trouble := range record.GetTroubles() {
			for source := range spans.Set(trouble.GetSources()).All() {
				path := c.PathAt(source, record.GetEndpoint(), record.GetPort())
				fault := faultOn(c, path, trouble.GetExchange())
				if fault != Sound && !fault.saysNothing() && c.Needed(path) && !path.Interrupted() {
					failed = append(failed, failure{path, trouble.GetExchange(), fault})
				}
			}
		}
	}
	return failed
}

func symptomOf(c *check.Case, f failure) symptom {
	s := symptom{fault: f.fault, certificate: f.exchange.GetCertificate().GetVerdict()}
	if wrongAnswer := f.fault == serviceForeign || f.fault == certificateInvalid; !wrongAnswer { // No loss of packets gives one.
		s.known = cmp.Or(claimantBehind(c, f), faultAffecting(c, f))
	}
	if f.fault.inService() {
		s.server, s.port = f.server(), f.Port
		s.known = cmp.Or(s.known, takenPort(c, f))
	}
	return s
}

// takenPort returns the finding that what listens is not the service at all, or nil.
func takenPort(c *check.Case, f failure) *finding.Finding {
	for _, fault := range c.Faults() {
		if fault.Code == finding.PortTaken && fault.Where.Node == f.server().GetName() && fault.Concerns(f.Port) {
			return fault
		}
	}
	return nil
}

// claimantBehind returns the fault that lost probes as it would the failed exchange's packets, or nil.
func claimantBehind(c *check.Case, f failure) *finding.Finding {
	for _, path := range slices.Concat(c.Between(f.Pair().Reverse()), c.Between(f.Pair())) {
		for _, p := range c.On(path) {
			alike := p.Padded() && f.fault == largeReplyLost || p.Ordinary() && path == f.Path
			if claimant := c.Claimant(p); alike && claimant != nil && !claimant.Harmless {
				return claimant
			}
		}
	}
	return nil
}

// faultAffecting returns a fault that makes the path unsafe in a way that accounts for the failure, or nil.
func faultAffecting(c *check.Case, f failure) *finding.Finding {
	for _, entry := range c.Entries() {
		root := cmp.Or(entry.Joins, entry)
		losesLarge := root.Code == finding.MTUBlackhole || root.Code == finding.MTUMismatch
		losesAny := root.Code == finding.BondSlaveLoss || root.Code == finding.LinkLoss
		if fits := losesAny || losesLarge && f.fault == largeReplyLost; fits && !root.Harmless && entry.Affects.Has(f.Path) {
			return root
		}
	}
	return nil
}

func moreOf(c *check.Case, known *finding.Finding, failed []failure) *finding.Finding {
	f := &finding.Finding{Joins: known}
	if failed[0].fault == largeReplyLost {
		f.Evidence = []string{fmt.Sprintf("On %s, exchanges fail with full segments and succeed with small ones.", portLabels(c, failed))}
	}
	return f
}

func serviceFault(c *check.Case, failed []failure) *finding.Finding {
	f := wordFailures(c, failed)
	f.Where = finding.Place{Node: failed[0].server().GetName()}.Ingress()
	var served []*evidence.Node
	for source := range spans.Set(c.Service(failed[0].Path).GetAnswered()).All() {
		served = append(served, c.Endpoints[source].Node)
	}
	if len(served) > 0 {
		f.Evidence = append(f.Evidence, fmt.Sprintf("The same exchange went well from %s.", say.Nodes(served)))
	}
	if len(served) > 0 && f.Code == finding.ServiceStalled {
		f.Code = finding.Unexplained
		f.Message = fmt.Sprintf("%s on %s answers some nodes, and not %s", portLabels(c, failed), f.Where.Node, clientList(failed))
		f.Remedy = "See whether the service is overloaded or admits only some clients, and look for a proxy or firewall on the way from those nodes."
	}
	f.Evidence = append(f.Evidence, SparedLine(sparedPaths(c, failed)))
	return f
}

// sparedPaths counts the paths to the failures' services that were not tried after they had stalled.
func sparedPaths(c *check.Case, failed []failure) (paths int) {
	for _, record := range each.Distinct(failed, func(f failure) *pb.ServiceRecord { return c.Service(f.Path) }) {
		for _, trouble := range record.GetTroubles() {
			if trouble.GetExchange().GetSpared() {
				paths += spans.Set(trouble.GetSources()).Len()
			}
		}
	}
	return paths
}

func networkFault(c *check.Case, failed []failure) *finding.Finding {
	f := wordFailures(c, failed)
	f.Where = commonEnd(failed)
	return f
}

// commonEnd returns the node that all the failed paths have in common, if there is one.
func commonEnd(failed []failure) finding.Place {
	for _, n := range []*evidence.Node{failed[0].server(), failed[0].client()} {
		asServer := each.Count(failed, func(f failure) bool { return f.server() == n })
		asClient := each.Count(failed, func(f failure) bool { return f.client() == n })
		if asServer+asClient < len(failed) {
			continue
		}
		place := finding.Place{Node: n.GetName()}
		if failed[0].fault.LosesReply() {
			return place.Facing(asServer > 0, asClient > 0)
		}
		return place.Facing(asClient > 0, asServer > 0)
	}
	return finding.Place{}
}

func wordFailures(c *check.Case, failed []failure) *finding.Finding {
	service := portLabels(c, failed) + " on " + say.Nodes(each.Map(failed, failure.server))
	if failed[0].fault == answerIntercepted {
		return interception(failed[0].exchange, service, clientList(failed))
	}
	return FindingOf(failed[0].exchange, service, clientList(failed))
}

func portLabels(c *check.Case, failed []failure) string {
	return words.List(each.Distinct(failed, func(f failure) string { return c.Label(f.Path) }))
}

func clientList(failed []failure) string { return say.Nodes(each.Map(failed, failure.client)) }
