package hops

import (
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

const (
	// mostSenders bounds the addresses that trace, however many paths fail.
	mostSenders = 16
	// flowsPerSender is as many as a router answers at once. failingPerSender of them have lost a packet.
	flowsPerSender   = burst
	failingPerSender = 4
	// The packets that measure a flow: a few tell dead from alive, and a rate of loss takes more.
	fewCopies  = 8
	manyCopies = 32
)

// MayBeNeeded reports, without a diagnosis, whether a run could have anything to trace.
func MayBeNeeded(ev *evidence.Evidence) bool {
	drawn := ev.Report.GetRequest().GetPair() != nil
	return slices.ContainsFunc(ev.Probes, func(p *evidence.Probe) bool {
		return (drawn || p.Lost()) && slices.ContainsFunc(p.Legs(), func(l evidence.Leg) bool { return (drawn || l.Lost) && isRouted(l) })
	})
}

// traceable reports whether crafted packets can stand for a leg, and keep the run's promises.
// A probe with a low TTL may still arrive, so a port that counts SYNs gets none.
func traceable(c *check.Case, l evidence.Leg) bool {
	p := l.Probe
	switch {
	case !isRouted(l), p.Counted(), p.Proxied(), p.Interrupted(), !p.Witnessed(), c.Distrusted(p.Path), p.Trace.GetSeenSource() != "":
		return false
	case p.Padded():
		return p.Crafted() && !p.MustBeEmpty() && p.Trace.GetAtSource().GetAnswerKind() != pb.AnswerKind_ANSWER_KIND_TOO_BIG
	default:
		return true
	}
}

// chooseFlows returns the flows to trace.
func chooseFlows(c *check.Case) (flows []*flow) {
	var failing [][]*flow
	copies := fewCopies
	for _, f := range each.Where(faultsOf(c), func(f fault) bool { return len(refusals(f)) == 0 }) {
		lost := each.Where(f.lost, func(l evidence.Leg) bool { return traceable(c, l) })
		if f.Code == finding.PacketLoss && len(lost) > 0 {
			copies = manyCopies
		}
		// The largest of a search for the size are the surest to be lost.
		slices.SortStableFunc(lost, func(a, b evidence.Leg) int { return b.Probe.Size() - a.Probe.Size() })
		failing = append(failing, inTurnBy(flowsOf(lost), func(f *flow) netip.Prefix { return f.Way().From.Masked() }))
	}
	for _, sender := range each.AtMost(mostSenders, each.GroupBy(inTurn(failing), func(f *flow) *evidence.Endpoint { return f.Way().From })) {
		flows = append(flows, flowsFrom(c, sender.Key, sender.Items)...)
	}
	if c.Report.GetRequest().GetPair() != nil {
		flows = append(flows, flowsToDraw(c, flows)...)
	}
	for _, f := range flows {
		f.copies = copies
	}
	return flows
}

// flowsFrom takes some of an address's failing flows, and passing ones to hold against them.
func flowsFrom(c *check.Case, sender *evidence.Endpoint, failing []*flow) []*flow {
	failed := each.Set(each.Map(failing, func(f *flow) evidence.HalfFlow { return f.HalfFlow }))
	type kind struct {
		to     netip.Prefix
		stream evidence.Stream
		padded bool
	}
	chosen := each.AtMost(failingPerSender, inTurnBy(inTurnBy(failing, (*flow).Way), func(f *flow) kind {
		return kind{f.Way().To.Masked(), f.Channel().Stream, f.Padded()}
	}))

	// The same flow with small packets shows what follows a narrow link.
	var twins []*flow
	for _, f := range each.Where(chosen, (*flow).Padded) {
		twins = append(twins, newFlow(f.HalfFlow, 0, f.Trace.GetFlowLabel(), true))
	}
	streams := each.Set(each.Map(chosen, func(f *flow) evidence.Stream { return f.Channel().Stream }))
	var alike, others []evidence.Leg
	for _, l := range c.LegsFrom[sender] {
		switch {
		case l.Lost || !l.Small() || failed[l.HalfFlow()] || !traceable(c, l):
		case streams[l.Channel().Stream]:
			alike = append(alike, l)
		default:
			others = append(others, l)
		}
	}
	// Senders begin at different receivers, so that together they cover more of the network.
	spread := func(legs []evidence.Leg) []*flow {
		first := int(sender.Position) * len(legs) / len(c.Endpoints)
		return inTurnBy(flowsOf(slices.Concat(legs[first:], legs[:first])), func(f *flow) netip.Prefix { return f.Way().To.Masked() })
	}
	return each.AtMost(flowsPerSender, slices.Concat(chosen, twins, spread(alike), spread(others)))
}

// flowsToDraw returns a passing flow for each routed way of a single pair that has none yet.
func flowsToDraw(c *check.Case, chosen []*flow) (flows []*flow) {
	drawn := each.Set(each.Map(each.Where(chosen, func(f *flow) bool { return f.passed && !f.Reply }), (*flow).Way))
	for _, l := range c.Legs {
		if !l.Lost && !l.Reply && l.Small() && !drawn[l.Pair] && traceable(c, l) {
			flows, drawn[l.Pair] = append(flows, flowsOf([]evidence.Leg{l})...), true
		}
	}
	return each.AtMost(mostSenders, flows)
}

// flowsOf returns the flows of some legs, each once.
func flowsOf(legs []evidence.Leg) []*flow {
	return each.Map(each.GroupBy(legs, evidence.Leg.HalfFlow), func(alike each.Group[evidence.HalfFlow, evidence.Leg]) *flow {
		l, label := alike.Items[0], uint32(0)
		// A kernel labels its IPv6 flows at random, and routers may hash on that. A label of our own keeps them as varied.
		if l.From.Addr().Is6() && (l.Reply || l.Probe.BySocket()) {
			label = uint32(l.Probe.SourcePort)
		}
		return newFlow(alike.Key, l.Probe.Size(), label, !l.Lost)
	})
}

// inTurn takes one item from each queue, again and again.
func inTurn[T any](queues [][]T) (all []T) {
	for turn := 0; len(queues) > 0; turn++ {
		queues = each.Where(queues, func(queue []T) bool { return turn < len(queue) })
		for _, queue := range queues {
			all = append(all, queue[turn])
		}
	}
	return all
}

// inTurnBy orders items so that the first few have as many different keys as they can.
func inTurnBy[T any, K comparable](items []T, key func(T) K) []T {
	return inTurn(each.Map(each.GroupBy(items, key), func(group each.Group[K, T]) []T { return group.Items }))
}
