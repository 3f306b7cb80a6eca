package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

// notes says what the run did not look at, so that a pass is not taken for more than it is.
func (d *diagnosis) notes() []string {
	if d.Report.GetRequest().GetMembersOnly() {
		return d.nodeNotes()
	}
	return slices.Concat(d.barredNotes(), d.nodeNotes(), d.changeNotes(), d.probeNotes(), d.countedNotes(), d.pacingNotes(), d.arpNotes(), d.tunnelNotes(), d.nameNotes, d.targetNotes(), d.scopeNotes())
}

func (d *diagnosis) scopeNotes() (notes []string) {
	if len(d.Nodes) == 1 && d.Nodes[0].Reached() && len(d.policy.Rules) > 0 {
		notes = append(notes, pick(d.Nodes[0].GetLogin() != nil, "There is one host, so there is no path to check. Name the others after --ssh.",
			"The mesh has one node, so there is no path to check. Start agents on the others with --join."))
	}
	notes = slices.Concat(notes, d.policy.CoverageNotes(d.Report.GetCoverage()), d.policy.Notes())
	for _, rule := range d.idleRules() {
		notes = append(notes, fmt.Sprintf("The rule at %s got no path; `probemeshctl plan` with the same flags shows which addresses are left out.", rule.GetOrigin()))
	}
	lonely := each.Where(d.Report.GetExclusions(),
		func(x *pb.Exclusion) bool { return x.GetReason() == pb.ExclusionReason_EXCLUSION_REASON_NO_PEER })
	if len(lonely) > 0 && len(d.Endpoints) > 0 {
		notes = append(notes, fmt.Sprintf("Not checked, for want of a peer on its subnet or routes: %s. --network or --all-addresses insists.",
			excludedList(lonely)))
	}
	checked := each.Where(d.Nodes, func(n *node) bool { return len(n.Endpoints) > 0 })
	for _, network := range each.GroupBy(d.Endpoints, func(e *endpoint) string { return e.Network }) {
		members := setOf(each.Map(network.Items, func(e *endpoint) *node { return e.Node }))
		outsiders := each.Where(checked, func(n *node) bool { return !members[n] })
		if len(outsiders) > 0 && len(outsiders) <= len(members) && !d.policy.KeepsToNetworks() && d.policy.Spec == nil {
			notes = append(notes, fmt.Sprintf("%s %s no address in %s. If every node needs one, give --network.",
				nodeList(outsiders), pick(len(outsiders) == 1, "has", "have"), network.Key))
		}
	}
	return notes
}

func (d *diagnosis) nodeNotes() []string {
	notes := slices.Concat(d.loginNotes(), d.reachNotes())
	for _, group := range each.GroupBy(d.Nodes, func(n *node) string { return n.GetInterruption() }) {
		if group.Key != "" {
			what := pick(slices.ContainsFunc(group.Items, (*node).Reached), "dropped out of the run", "took no part in the run")
			notes = append(notes, fmt.Sprintf("%s %s: %s.", nodeList(group.Items), what, group.Key))
		}
	}
	blind := each.Where(d.Nodes, func(n *node) bool { return len(n.Endpoints) > 0 && !n.GetWitnessing() && n.GetInterruption() == "" })
	if len(blind) > 0 {
		notes = append(notes, fmt.Sprintf("Without CAP_NET_RAW on %s, packet size, bond slaves, duplicate addresses, what follows a handshake and the place of a loss were not checked there.", nodeList(blind)))
	}
	if n, slave := d.namedSlave(); d.namedSlaveIdle() {
		notes = append(notes, fmt.Sprintf("No probe was seen to get through by %s.", device{n, slave}))
	}
	return notes
}

func (d *diagnosis) probeNotes() (notes []string) {
	sized := map[*endpoint]bool{}
	for _, p := range d.probes {
		sized[p.Source] = sized[p.Source] || p.Padded() && (p.Carried() || d.blame[p] != nil)
	}
	unsized := each.Where(d.Endpoints, func(e *endpoint) bool {
		return !sized[e] && slices.ContainsFunc(d.Endpoints, func(peer *endpoint) bool {
			return slices.ContainsFunc(d.Between(pair{From: e, To: peer}),
				func(p path) bool { return p.Witnessed() && !interrupted(p) && d.Swept(p) && !p.Counted() })
		})
	})
	if len(unsized) > 0 {
		notes = append(notes, fmt.Sprintf("Packet size was not checked from %s: a real service is handed no data, and some firewalls refuse a padded SYN. Add icmp or a free UDP port.",
			words.List(each.Distinct(unsized, func(e *endpoint) string { return deviceOf(e).String() }))))
	}

	var refused []*node
	for _, p := range d.Probes {
		if d.distrusted[p.Path] && d.Swept(p.Path) {
			refused = append(refused, p.Source.Node)
		}
	}
	if len(refused) > 0 {
		notes = append(notes, fmt.Sprintf("On some paths from %s connections work and crafted packets are stopped, so only one flow was checked there.", nodeList(refused)))
	}

	narrow := each.Where(d.probes, func(p *probe) bool { return p.ReportedMTU() > 0 })
	for _, group := range each.GroupBy(narrow, (*probe).ReportedMTU) {
		notes = append(notes, fmt.Sprintf("The path MTU from %s to %s is %d, and a router reports it properly.",
			nodeList(each.Map(group.Items, func(p *probe) *node { return p.Source.Node })), nodeList(each.Map(group.Items, func(p *probe) *node { return p.Destination.Node })), group.Key))
	}

	if stray := d.openWhere(func(p *probe) bool {
		return p.Ordinary() && failedForCertain(p) && d.Works(p.Path) && !interrupted(p.Path)
	}); len(stray) > 0 {
		notes = append(notes, fmt.Sprintf("%d of %d probes failed on paths that work, too few to show a fault. --thorough sends more.",
			len(stray), len(d.probes)))
	}
	return notes
}
