package vips

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/exchanges"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

const allowAddress = "Allow the address on the port of each node that may hold it: as an allowed address pair, a secondary or alias IP, or in IP source guard and ARP inspection."

// uncarried finds the addresses that a node holds, and that get no further than its port, though its own address does.
func uncarried(c *check.Case, s *scene) (found []*finding.Finding) {
	for _, v := range s.vips {
		holders := v.holders()
		if len(holders) != 1 || v.isContested() || v.isReached() || !canHear(holders[0].node) {
			continue
		}
		calls := unexplained(c, v.remoteCalls())
		f := unansweredQuestions(v, holders[0])
		if f == nil {
			f = unansweredConnections(v, holders[0], calls)
		}
		if f == nil {
			continue
		}
		f.Where.Node, f.Where.Interface = holders[0].node.GetName(), holders[0].GetInterface()
		f.Evidence, f.Visits = append(v.holderLines(), f.Evidence...), keysOf(calls)
		if card := holders[0].node.Host.Link(holders[0].GetLink()); f.Code == finding.SourceFiltered && card != nil && card.GetMac() != holders[0].GetMac() {
			f.Remedy += " It has a MAC of its own, so allow that too, as with spoofchk off or forged transmits, or do without the virtual MAC."
		}
		f = joining(firstFault(c, func(earlier *finding.Finding) bool {
			return earlier.Code == f.Code && earlier.Where.Node == f.Where.Node && f.Code == finding.SourceFiltered
		}), f)
		c, found = c.With(f), append(found, f)
	}
	return found
}

func unansweredQuestions(v *vip, held view) *finding.Finding {
	own := v.ownAddress(held).String()
	askers := each.Where(v.askers(), func(w view) bool { return w.node != held.node })
	witnesses := each.Where(askers, func(w view) bool {
		return slices.ContainsFunc(w.GetOthers(), func(claim *pb.Claim) bool { return claim.GetAddress() == own })
	})
	if len(witnesses) == 0 || slices.ContainsFunc(askers, func(w view) bool { return len(w.GetAnswers()) > 0 }) {
		return nil
	}
	name, protocol := held.node.GetName(), say.Resolution(v.addr)
	f := &finding.Finding{
		Code: finding.SourceFiltered, Where: finding.Place{Peers: say.Names(nodesOf(askers))}, Remedy: allowAddress,
		Message: fmt.Sprintf("the network carries %s's own address, and not the virtual IP %s that it holds", name, v.addr),
		Evidence: []string{fmt.Sprintf("%s got no answer to %s for it. %s got one for %s.",
			say.Nodes(nodesOf(askers)), protocol, say.Nodes(nodesOf(witnesses)), own)},
	}
	switch {
	case held.GetAnswersSent() > 0:
		f.Where, f.Evidence = f.Where.Egress(), append(f.Evidence, fmt.Sprintf("The questions reach %s, and its answers leave it.", name))
	case held.GetQuestionsHeard() == 0:
		f.Where, f.Evidence = f.Where.Ingress(), append(f.Evidence, fmt.Sprintf("The questions for it never reach %s.", name))
	default:
		f.Code, f.Message = finding.ServiceAbsent, fmt.Sprintf("%s holds the virtual IP %s, and does not answer %s for it", name, v.addr, protocol)
		f.Evidence = append(f.Evidence, fmt.Sprintf("The questions reach %s, and no answer leaves it.", name))
		f.Remedy = "See arp_ignore and arp_filter on its interface, and the host's rules for ARP and ICMPv6."
	}
	return f
}

func unansweredConnections(v *vip, held view, calls []visit) *finding.Finding {
	timedOut := each.Where(calls, func(call visit) bool { return call.GetExchange().GetEnd() == pb.ExchangeEnd_EXCHANGE_END_TIMEOUT })
	witnesses := each.Where(v.views, func(w view) bool {
		return exchanges.Connected(w.GetToHolder()) || w.GetToHolder().GetEnd() == pb.ExchangeEnd_EXCHANGE_END_REFUSED
	})
	refused := slices.ContainsFunc(calls, func(call visit) bool { return call.GetExchange().GetEnd() == pb.ExchangeEnd_EXCHANGE_END_REFUSED })
	if len(timedOut) == 0 || len(witnesses) == 0 || refused {
		return nil
	}
	name := held.node.GetName()
	arrived := each.Where(held.node.GetSightings().GetHandshakes(), func(h *pb.Handshakes) bool {
		return h.GetDestination() == v.addr.String() && slices.Contains(callersOf(timedOut), v.ownerOf(h.GetSource()))
	})
	f := &finding.Finding{
		Code: finding.SourceFiltered, Where: finding.Place{Peers: say.Names(callersOf(timedOut)), Ports: portsOf(timedOut)}, Remedy: allowAddress,
		Message: fmt.Sprintf("the network carries %s's own address, and not the virtual IP %s that it holds", name, v.addr),
		Evidence: []string{fmt.Sprintf("%s got no answer from it. %s got one from the same port of %s.",
			say.Nodes(callersOf(timedOut)), say.Nodes(nodesOf(witnesses)), v.ownAddress(held))},
	}
	switch {
	case slices.ContainsFunc(arrived, func(h *pb.Handshakes) bool { return h.GetAccepted() || h.GetRefused() }):
		f.Where, f.Evidence = f.Where.Egress(), append(f.Evidence, fmt.Sprintf("Their SYNs reach %s, and its answers leave it.", name))
	case len(arrived) == 0 && slices.ContainsFunc(witnesses, view.onLink): // Beyond a router, a route may be all that is missing.
		f.Where, f.Evidence = f.Where.Ingress(), slices.Concat(f.Evidence, []string{fmt.Sprintf("Their SYNs never reach %s.", name)}, v.answerLines())
	default:
		return nil
	}
	return f
}

func portsOf(visits []visit) []port.Port {
	return each.Distinct(visits, func(v visit) port.Port { return v.target.Port })
}
