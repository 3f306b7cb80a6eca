package plan

import (
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// RuleSet is the rules that apply from one address to another.
type RuleSet []*Rule

// Between returns the rules that apply to a pair, whether or not a run tried it.
func (p *Policy) Between(pair evidence.Pair) (rules RuleSet) {
	source, destination := p.Member(pair.From.Node.GetName()), p.Member(pair.To.Node.GetName())
	for i := range p.Rules {
		rule := &p.Rules[i]
		covers := func(e *evidence.Endpoint) bool {
			return slices.ContainsFunc([]netip.Addr{e.Addr(), e.Held()}, rule.covers)
		}
		if rule.GetAcrossSubnets() && pair.From.OnLinkWith(pair.To) {
			continue
		}
		if rule.Sources.Has(source) && rule.Destinations.Has(destination) && covers(pair.From) && covers(pair.To) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// Needed returns the parts of a range that must be open, and those that must be blocked.
func (rules RuleSet) Needed(within port.Range) (open, blocked []port.Range) {
	// The answer can change only where some rule's range begins or ends.
	edges := []int{int(within.First), int(within.Last) + 1}
	for _, rule := range rules {
		for _, r := range rule.Ranges {
			if r.Carrier().Overlaps(within.Carrier()) {
				edges = append(edges, int(max(r.First, within.First)), int(min(r.Last, within.Last))+1)
			}
		}
	}
	slices.Sort(edges)
	edges = slices.Compact(edges)
	for i, first := range edges[:len(edges)-1] {
		part := port.Range{Protocol: within.Protocol, First: uint16(first), Last: uint16(edges[i+1] - 1)}
		p := port.Port{Protocol: part.Protocol, Number: part.First}
		asking := each.Where(rules, func(r *Rule) bool { return r.has(p) })
		if len(asking) == 0 {
			continue
		}
		shutsTunnel := func(r *Rule) bool { // A firewall cannot tell a tunnel from its UDP port.
			return r.GetExpect() == pb.Expectation_EXPECTATION_BLOCKED &&
				slices.ContainsFunc(r.Ranges, func(ports port.Range) bool { return ports != ports.Carrier() && ports.Carrier().Contains(p) })
		}
		switch expect := slices.MaxFunc(asking, func(a, b *Rule) int { return a.outranks(*b, p) }).GetExpect(); {
		case expect == pb.Expectation_EXPECTATION_BLOCKED, slices.ContainsFunc(rules, shutsTunnel):
			blocked = append(blocked, part)
		case !evidence.Bars(expect):
			open = append(open, part)
		}
	}
	return open, blocked
}
