package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// getsThrough reports whether anything shows that a barred path is not blocked. One flow is enough.
func (d *diagnosis) getsThrough(p path) bool {
	doubt, doubted := d.Doubt(p)
	return !doubted || doubt.Outcome == pb.Outcome_OUTCOME_ANSWERED || slices.ContainsFunc(d.On(p), func(probe *probe) bool {
		return probe.Place == evidence.Delivered || probe.Place == evidence.Backlog || probe.Trace.GetOutcome() == pb.Outcome_OUTCOME_ANSWERED
	})
}

func (d *diagnosis) barredWith(expect pb.Expectation, keep func(path) bool) (paths []path) {
	for p := range d.Barred() {
		if d.Demand(p).GetExpect() == expect && keep(p) {
			paths = append(paths, p)
		}
	}
	return paths
}

func sourceNode(p path) *node      { return p.Source.Node }
func destinationNode(p path) *node { return p.Destination.Node }

func unexpectedlyOpen(d *diagnosis) {
	for _, group := range each.GroupBy(d.barredWith(pb.Expectation_EXPECTATION_BLOCKED, d.getsThrough), sourceNode) {
		sample, open := group.Items[0], setOf(group.Items)
		finding := &pb.Finding{
			Node: group.Key.GetName(), Direction: pb.Direction_DIRECTION_EGRESS,
			Message: fmt.Sprintf("%s reaches %s on %s, which must be blocked", group.Key.GetName(),
				nodeList(each.Map(group.Items, destinationNode)), portsOn(group.Items)),
			Evidence: []string{fmt.Sprintf("%s got through, such as %s.", words.Count(len(group.Items), "path"), sample)},
			Remedy:   "Block it on either host or between them. If it is meant to be open, change the rule.",
		}
		for _, rule := range d.rulesOf(sample) {
			finding.Evidence = append(finding.Evidence, rule.GetOrigin()+" wants it blocked.")
		}
		if !sample.Destination.Node.HasService(sample.Port) {
			finding.Evidence = append(finding.Evidence, "No service listens there yet, and nothing would keep this node from one.")
		}
		c := d.fail(UnexpectedOpen, finding)
		c.absolute, c.taints = true, func(p path) bool { return open[p] }
	}
}

func (j judge) ruleBarred(p path) ruling {
	doubt, _ := j.Doubt(p)
	either := j.Demand(p).GetExpect() == pb.Expectation_EXPECTATION_EITHER
	switch open := j.getsThrough(p); {
	case open && !either:
		i := slices.IndexFunc(j.tainting, func(c *cause) bool { return c.GetCode() == string(UnexpectedOpen) && c.taints(p) })
		return ruling{verdict: pb.Verdict_VERDICT_FAILED, cause: j.tainting[i]}
	case interrupted(p) || !open && !doubt.Tried():
		return ruling{verdict: pb.Verdict_VERDICT_UNCHECKED, reason: j.whyUnchecked(p, doubt)}
	case open:
		return ruling{verdict: pb.Verdict_VERDICT_PASSED}
	}
	if reason := j.whyNotShownBlocked(doubt); reason != "" {
		return ruling{verdict: pb.Verdict_VERDICT_UNCHECKED, reason: reason}
	}
	return ruling{verdict: pb.Verdict_VERDICT_PASSED}
}

// whyNotShownBlocked returns what else could have kept a probe from getting through, or "" if only
// a block could: its destination was alive, and listening for it.
func (d *diagnosis) whyNotShownBlocked(doubt evidence.Doubt) string {
	p, probes := doubt.Path, d.On(doubt.Path)
	destination := p.Destination.Node
	witnessed := destination.GetWitnessing() && !slices.ContainsFunc(probes, func(probe *probe) bool { return probe.Trace.GetAtDestination() == nil })
	standIn := destination.Port(p.Port).GetStandIn() && doubt.Outcome != pb.Outcome_OUTCOME_REFUSED // It may have expired.
	listening := p.Port.IsTCP() && (p.Destination.Served(p.Port) || standIn)
	if !witnessed && !listening && d.Demand(p).GetExpect() == pb.Expectation_EXPECTATION_BLOCKED {
		return "it seems blocked, but " + destination.GetName() + " had neither a listener nor a witness for it; give its agent CAP_NET_RAW"
	}
	// The sweep alone is believed only where the destination was sure to notice a probe, and noticed none.
	if len(probes) == 0 && (doubt.Admitted || destination.GetTallyIncomplete()) && d.Demand(p).GetExpect() == pb.Expectation_EXPECTATION_BLOCKED {
		return "it seems blocked, but " + destination.GetName() + pick(doubt.Admitted, " admitted the probe", " was too busy to note every probe") +
			", and there were too many such paths to try each again; check fewer at a time"
	}
	filtered := each.Where(probes, func(probe *probe) bool { return probe.Place.Filtered() })
	for _, probe := range filtered {
		action := filtering(probe).GetFirewall().GetAction()
		if action == pb.FirewallAction_FIREWALL_ACTION_REDIRECT || action == pb.FirewallAction_FIREWALL_ACTION_LIMIT {
			return fmt.Sprintf("%s does not block it, but %s", filterOf(probe).node.GetName(),
				pick(action == pb.FirewallAction_FIREWALL_ACTION_LIMIT, "limits its rate", "forwards it to where no witness can follow"))
		}
	}
	onHost := len(filtered) > 0 || doubt.Outcome == pb.Outcome_OUTCOME_NO_ROUTE
	for _, e := range []*endpoint{p.Destination, p.Source} {
		if !topology.Running(e.Link) || doubt.Outcome == pb.Outcome_OUTCOME_ADDRESS_UNUSABLE || !onHost && !d.alive()[e] {
			return fmt.Sprintf("it seems blocked, but nothing shows that %s is on the network at all", deviceOf(e))
		}
	}
	return ""
}

// liveEndpoints returns those that have exchanged a packet with anything.
func (d *diagnosis) liveEndpoints() map[*endpoint]bool {
	alive := map[*endpoint]bool{}
	for p := range d.Paths() {
		if d.Works(p) {
			alive[p.Source], alive[p.Destination] = true, true
		}
	}
	for _, e := range d.Endpoints {
		alive[e] = alive[e] || slices.ContainsFunc(e.Node.GetSolicitations(),
			func(s *pb.Solicitation) bool { return s.GetSource() == e.Addr().String() && s.GetMac() != "" })
	}
	return alive
}

// barredNotes shows what stops the paths that are blocked as expected: a rule that is there on
// purpose can still be what breaks an upgrade.
func (d *diagnosis) barredNotes() (notes []string) {
	type block struct {
		onHost, inbound bool
		rule            string
	}
	var stopped []*probe
	for _, doubt := range d.BarredDoubts {
		if probes := each.Where(d.On(doubt.Path), (*probe).Lost); len(probes) > 0 &&
			!interrupted(doubt.Path) && !d.getsThrough(doubt.Path) && d.whyNotShownBlocked(doubt) == "" {
			stopped = append(stopped, probes[0])
		}
	}
	for _, group := range each.GroupBy(stopped, func(p *probe) block {
		if f := filterOf(p); p.Place.Filtered() {
			return block{true, f.inbound, f.rule}
		}
		return block{}
	}) {
		paths := each.Map(group.Items, pathOf)
		what := fmt.Sprintf("%s from %s to %s", portsOn(paths), nodeList(each.Map(paths, sourceNode)), nodeList(each.Map(paths, destinationNode)))
		if !group.Key.onHost {
			notes = append(notes, fmt.Sprintf("As expected, %s does not get through: %s.", what, group.Items[0].Story()))
			continue
		}
		hosts := each.Map(group.Items, func(p *probe) *node { return filterOf(p).node })
		notes = append(notes, fmt.Sprintf("As expected, %s is %s on %s%s.", what, pick(rejects(group.Items), "rejected", "dropped"),
			nodeList(hosts), pick(group.Key.rule == "", "", " by "+group.Key.rule)))
	}
	spare := each.Where(d.Report.GetExclusions(), func(x *pb.Exclusion) bool {
		return x.GetReason() == pb.ExclusionReason_EXCLUSION_REASON_NOT_DECLARED || x.GetReason() == pb.ExclusionReason_EXCLUSION_REASON_VIRTUAL
	})
	if len(stopped) > 0 && len(spare) > 0 {
		notes = append(notes, "Blocks were not checked on undeclared and virtual addresses: "+excludedList(spare)+".")
	}
	if open := d.barredWith(pb.Expectation_EXPECTATION_EITHER, d.getsThrough); len(open) > 0 {
		notes = append(notes, fmt.Sprintf("%s may be blocked, and is open from %s to %s.",
			portsOn(open), nodeList(each.Map(open, sourceNode)), nodeList(each.Map(open, destinationNode))))
	}
	return notes
}
