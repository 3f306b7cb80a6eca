package diagnose

import (
	"fmt"
	"slices"

	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/evidence"
)

// halfOpenPaths explains the paths that carry a SYN and its answer, and nothing after. On those a
// port test succeeds and every real connection hangs.
func halfOpenPaths(d *diagnosis) {
	stuckAt := func(places ...evidence.Place) []*probe {
		return d.openWhere(func(p *probe) bool { return slices.Contains(places, p.Place) && !d.Works(p.Path) })
	}
	const symptom = "The SYN and its answer get through, so connecting succeeds."

	hostOf := func(p *probe) filter {
		if p.Place == evidence.FollowUpHeld {
			return filter{node: p.Source.Node}
		}
		return filter{node: p.Destination.Node, inbound: true}
	}
	for _, group := range each.GroupBy(stuckAt(evidence.FollowUpHeld, evidence.FollowUpFiltered), hostOf) {
		f, finding := group.Key, group.Key.finding()
		finding.Message = fmt.Sprintf("%s itself drops %s %s %s after the handshake",
			f.node.GetName(), d.portsAsAsked(group.Items), pick(f.inbound, "from", "to"), peersOf(f.node, group.Items))
		finding.Evidence = append([]string{symptom}, blockEvidence(f, group.Items)...)
		finding.Remedy = "See that its firewall accepts established connections."
		d.explain(d.fail(FirewallBlock, finding), group.Items)
	}

	// A bond that spreads one flow's packets gives the next to another slave.
	for _, p := range stuckAt(evidence.FollowUpLost) {
		for _, e := range []*endpoint{p.Source, p.Destination} {
			for _, slave := range e.Stack.Slaves {
				if c := d.found(e.Node, slave, BondSlaveLoss); c != nil && e.Stack.Active(slave) {
					d.explain(c, []*probe{p})
				}
			}
		}
	}

	var failures []failure
	for _, group := range each.GroupBy(stuckAt(evidence.FollowUpLost), networkOf) {
		failures = append(failures, d.newFailure(group.Items, (*probe).Pair, func(way pair) bool {
			return slices.ContainsFunc(d.Between(way), func(p path) bool { return p.Port.IsTCP() && d.Works(p) })
		}))
	}
	for _, c := range cuts(failures, anyMirror) {
		finding := c.finding()
		finding.Message = fmt.Sprintf("what follows the handshake of %s is lost %s", d.portsAsAsked(c.probes), c.where())
		finding.Evidence = []string{symptom, "The next packet leaves and never arrives."}
		finding.Remedy = "Look for a stateful firewall on the way that sees only one direction, as it does when the routes are asymmetric."
		d.explain(d.fail(NetworkBlock, finding), c.probes)
	}
}
