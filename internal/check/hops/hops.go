// Package hops says where between the routers a finding's packets are lost. It traces failing and
// passing flows with their own tuples, and votes over their routes, as 007 (NSDI 2018) and NetBouncer
// (NSDI 2019) do. It makes no finding of its own, and changes no verdict.
//
// A path through a SYN proxy, or with a masqueraded source, is not traced. A stateful firewall
// drops traced answers, which follow no request. If no real answer gets through it either, it may be
// named for a loss that lies further on. One narrow link among equal-cost paths is found only if some
// pair's full-size packet takes it.
package hops

import (
	"cmp"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// Check is the hop. Its probes come after all rounds, from a Tracer.
var Check = check.Check{Rules: []check.Rule{{Rank: check.Remarks, Find: placeLosses}}}

// NetworkCodes are the findings that leave open where in the network the cause is.
var NetworkCodes = []finding.Code{finding.NetworkBlock, finding.Partition, finding.FlowLoss, finding.PacketLoss, finding.MTUBlackhole}

// LastRank is that of the last rule which lays lost probes to one of those.
const LastRank = check.PathMTU

// fault is a finding with its packets that were handed to a router, and never arrived.
type fault struct {
	*finding.Finding
	lost     []evidence.Leg
	channels map[evidence.Channel]bool
}

func faultsOf(c *check.Case) (faults []fault) {
	for _, f := range c.Faults() {
		if !slices.Contains(NetworkCodes, f.Code) {
			continue
		}
		var lost []evidence.Leg
		for _, p := range f.Claims {
			if c.Claimant(p) == f && p.Padded() == (f.Code == finding.MTUBlackhole) {
				lost = append(lost, each.Where(p.Legs(), func(l evidence.Leg) bool { return l.Lost && isRouted(l) })...)
			}
		}
		if len(lost) > 0 {
			faults = append(faults, fault{f, lost, each.Set(each.Map(lost, evidence.Leg.Channel))})
		}
	}
	return faults
}

// owns reports whether a traced flow is of the kind that the fault loses.
func (f fault) owns(r evidence.Route) bool {
	return f.channels[r.Channel()] && r.Padded() == (f.Code == finding.MTUBlackhole)
}

// departure returns the sender's way to the receiver.
func departure(l evidence.Leg) *pb.Hop {
	if l.Reply {
		return l.Probe.Trace.GetAtDestination().GetHop()
	}
	return l.Probe.Trace.GetAtSource().GetHop()
}

// isRouted reports whether a packet went as traffic does, and to a router.
func isRouted(l evidence.Leg) bool {
	if l.Probe.Framed() {
		return false
	}
	if hop := departure(l); hop.GetNextHop() != nil {
		return hop.GetNextHop().GetGateway() != ""
	}
	return !l.From.OnLinkWith(l.To)
}

// placeLosses gives each fault on a routed way its suspects, and its paragraph for the network team.
func placeLosses(c *check.Case) (found []*finding.Finding) {
	faults := faultsOf(c)
	if len(faults) == 0 {
		return nil
	}
	m := newRouteMap(c.Routes)
	lossy := m.lossyLinks()
	for _, f := range faults {
		suspects := refusals(f)
		if len(suspects) == 0 {
			suspects = slices.Concat(m.deadEnds(f, lossy), m.lossySuspects(f, lossy))
		}
		slices.SortStableFunc(suspects, func(a, b suspect) int { return cmp.Or(b.FailingFlows-a.FailingFlows, b.Lost-a.Lost) })
		lines := whereLines(suspects)
		if len(suspects) == 0 {
			lines = []string{whyNone(c, f, m, lossy)}
		}
		found = append(found, &finding.Finding{
			Joins: f.Finding, Evidence: lines, Ticket: ticket(c, f, suspects, m),
			Suspects: each.Map(suspects, func(s suspect) finding.Suspect { return s.Suspect }),
		})
	}
	return found
}
