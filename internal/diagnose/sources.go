package diagnose

import (
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

// rewrittenSources finds address translation between nodes.
func rewrittenSources(d *diagnosis) {
	rewritten := each.Where(d.probes, func(p *probe) bool { return p.Trace.GetSeenSource() != "" })
	var failures []failure
	for _, network := range each.GroupBy(rewritten, networkOf) {
		failures = append(failures, d.newFailure(network.Items, (*probe).Pair,
			func(way pair) bool { return slices.ContainsFunc(d.Between(way), d.Works) }))
	}
	for _, c := range cuts(failures, anyMirror) {
		const mostLines = 3
		lines := each.Distinct(c.probes, func(p *probe) string {
			return fmt.Sprintf("%s sees %s's %s as %s.", p.Destination.Node.GetName(),
				p.Source.Node.GetName(), p.Source.Addr(), p.Trace.GetSeenSource())
		})
		finding := c.finding()
		finding.Message = "source addresses are rewritten " + c.where()
		finding.Evidence = lines[:min(len(lines), mostLines)]
		finding.Remedy = "Exempt traffic between nodes from NAT. Peers that check certificates or allow lists by address will refuse it."
		paths := setOf(each.Map(c.probes, pathOf))
		cause := d.fail(SourceMismatch, finding)
		cause.absolute, cause.taints = true, func(p path) bool { return paths[p] }
		d.explain(cause, each.Where(c.probes, func(p *probe) bool { return !p.Lost() }))
	}
}

// strayDefaultSources warns where an application that binds no address gets one that was not checked.
func strayDefaultSources(d *diagnosis) {
	stray := each.Where(d.Probes, func(p *probe) bool {
		chosen, err := netip.ParseAddr(p.Trace.GetChosenSource())
		return err == nil && !disturbed(p) && !slices.ContainsFunc(p.Source.Node.Endpoints,
			func(e *endpoint) bool { return e.Addr() == chosen && e.Network == p.Source.Network })
	})
	for _, group := range each.GroupBy(stray, func(p *probe) *node { return p.Source.Node }) {
		sample := group.Items[0]
		finding := deviceOf(sample.Source).finding()
		finding.Direction = pb.Direction_DIRECTION_EGRESS
		finding.Message = fmt.Sprintf("%s sends from %s, not %s, unless a program binds its address", group.Key.GetName(),
			words.List(each.Distinct(group.Items, func(p *probe) string { return p.Trace.GetChosenSource() })), sample.Source.Addr())
		finding.Evidence = []string{fmt.Sprintf("An unbound socket to %s got that source, and its probe %s.",
			sample.Destination.Addr(), pick(sample.Lost(), "failed", "arrived"))}
		finding.Remedy = fmt.Sprintf("If peers expect %s, set it as the route's src.", sample.Source.Addr())
		d.warn(SourceMismatch, finding).concerns(sample.Path)
	}
}
