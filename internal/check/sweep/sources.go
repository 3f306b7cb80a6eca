package sweep

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/cut"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

// rewrittenSources finds address translation between nodes.
func rewrittenSources(c *check.Case) (found []*finding.Finding) {
	const mostLines = 3
	rewritten := each.Where(c.Telling, func(p *evidence.Probe) bool { return p.Trace.GetSeenSource() != "" })
	for _, nat := range cut.InEachNetwork(c.Evidence, cut.Failure{Probes: rewritten, Way: (*evidence.Probe).Pair, Works: c.AnyWorks}) {
		lines := each.Distinct(nat.Probes, func(p *evidence.Probe) string {
			return fmt.Sprintf("%s sees %s's %s as %s.", p.Destination.Node.GetName(), p.Source.Node.GetName(), p.Source.Addr(), p.Trace.GetSeenSource())
		})
		found = append(found, &finding.Finding{
			Code: finding.SourceMismatch, Where: nat.Place(), Breaks: finding.Paths(each.Map(nat.Probes, check.PathOf)),
			Message:  "source addresses are rewritten " + nat.Where(),
			Evidence: each.AtMost(mostLines, lines),
			Remedy:   "Exempt traffic between nodes from NAT. Peers that check certificates or allow lists by address will refuse it.",
		})
	}
	return found
}

// strayDefaultSources warns where an application that binds no address gets one that was not checked.
func strayDefaultSources(c *check.Case) (found []*finding.Finding) {
	stray := each.Where(c.Probes, func(p *evidence.Probe) bool {
		chosen, err := netip.ParseAddr(p.Trace.GetChosenSource())
		checked := func(e *evidence.Endpoint) bool { return e.Held() == chosen && e.Network == p.Source.Network }
		return err == nil && !p.Disturbed() && !slices.ContainsFunc(p.Source.Node.Endpoints, checked)
	})
	for _, group := range each.GroupBy(stray, func(p *evidence.Probe) *evidence.Node { return p.Source.Node }) {
		sample, fate := group.Items[0], "arrived"
		if sample.Lost() {
			fate = "failed"
		}
		chosen := each.Distinct(group.Items, func(p *evidence.Probe) string { return p.Trace.GetChosenSource() })
		f := &finding.Finding{
			Code: finding.SourceMismatch, Where: finding.On(sample.Source.Device()).Egress(), Harmless: true,
			Message:  fmt.Sprintf("%s sends from %s, not %s, unless a program binds its address", group.Key.GetName(), words.List(chosen), sample.Source.Addr()),
			Evidence: []string{fmt.Sprintf("An unbound socket to %s got that source, and its probe %s.", sample.Destination.Addr(), fate)},
			Remedy:   fmt.Sprintf("If peers expect %s, set it as the route's src.", sample.Source.Addr()),
		}
		f.Where.Peers, f.Where.Ports = []string{sample.Destination.Node.GetName()}, []port.Port{sample.Port}
		found = append(found, f)
	}
	return found
}
