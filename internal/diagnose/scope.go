package diagnose

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// scopeCaveats says what the plan left out.
func scopeCaveats(c *check.Case) (caveats []check.Caveat) {
	switch asksForPaths := len(c.Policy.Rules) > 0; {
	case !asksForPaths:
	case len(c.Nodes) > 1 && len(c.Report.GetRows()) == 0: // Endpoints that answer do not make up for that.
		caveats = append(caveats, check.Caveat{Blocking: true})
	case len(c.Nodes) != 1 || !c.Nodes[0].Reached():
	case c.Nodes[0].GetLogin().GetInPod():
		caveats = append(caveats, check.Note("The cluster has one node, so there is no path between nodes to check."))
	case c.Nodes[0].GetLogin() != nil:
		caveats = append(caveats, check.Note("There is one host, so there is no path to check. Name the others after --ssh."))
	default:
		caveats = append(caveats, check.Note("The mesh has one node, so there is no path to check. Start agents on the others with --join."))
	}
	for _, doubt := range c.Policy.Doubts() {
		caveats = append(caveats, check.Unchecked(true, "%s", doubt))
	}
	for _, note := range slices.Concat(c.Policy.CoverageNotes(c.Report.GetCoverage()), c.Policy.Notes()) {
		caveats = append(caveats, check.Caveat{Note: note})
	}
	for _, note := range c.Policy.RoutineNotes() {
		if note != plan.HostsOnly || len(c.Pods.GetRows()) == 0 {
			caveats = append(caveats, check.Routine("%s", note))
		}
	}
	for _, rule := range idleRules(c) {
		caveats = append(caveats, check.Unchecked(true,
			"The rule at %s got no path; `probemeshctl plan` with the same flags shows which addresses are left out.", rule.GetOrigin()))
	}
	lonely := each.Where(c.Report.GetExclusions(), func(x *pb.Exclusion) bool { return x.GetReason() == pb.ExclusionReason_EXCLUSION_REASON_NO_PEER })
	if len(lonely) > 0 && len(c.Endpoints) > 0 {
		caveats = append(caveats, check.Note("Not checked, for want of a peer on its subnet or routes: %s. --network or --all-addresses insists.", say.Excluded(lonely)))
	}
	return append(caveats, outsiders(c)...)
}

// idleRules returns the user's rules that select nodes which took part, and got no path all the same.
func idleRules(c *check.Case) []plan.Rule {
	planned := map[*pb.Rule]bool{}
	for _, row := range c.Report.GetRows() {
		for _, demand := range row.GetDemands() {
			for _, rule := range demand.GetRules() {
				planned[c.Policy.Rules[rule].Rule] = true
			}
		}
	}
	absent := absentNodes(c)
	return each.Where(c.Policy.Rules, func(rule plan.Rule) bool {
		if !rule.Written() || rule.GetExpect() == pb.Expectation_EXPECTATION_EITHER || planned[rule.Rule] {
			return false
		}
		return c.Policy.Involved(rule).Len() > 0 && len(involvedIn(c, rule, absent)) == 0
	})
}

func absentNodes(c *check.Case) []*evidence.Node {
	return each.Where(c.Nodes, func(n *evidence.Node) bool { return !n.Reached() })
}

func involvedIn(c *check.Case, rule plan.Rule, among []*evidence.Node) []*evidence.Node {
	if len(among) == 0 {
		return nil
	}
	involved := c.Policy.Involved(rule)
	return each.Where(among, func(n *evidence.Node) bool { return involved.Has(c.Member(n)) })
}

// outsiders points out the few nodes that lack a network which the others have.
func outsiders(c *check.Case) (caveats []check.Caveat) {
	if c.Policy.KeepsToNetworks() || c.Policy.Spec != nil {
		return nil
	}
	for _, network := range each.GroupBy(c.Endpoints, func(e *evidence.Endpoint) string { return e.Network }) {
		inside := each.Set(each.Map(network.Items, func(e *evidence.Endpoint) *evidence.Node { return e.Node }))
		outside := each.Where(c.Nodes, func(n *evidence.Node) bool { return len(n.Endpoints) > 0 && !inside[n] })
		if 0 < len(outside) && len(outside) <= len(inside) {
			caveats = append(caveats, check.Note("%s %s no address in %s. If every node needs one, give --network.",
				say.Nodes(outside), words.Agree(len(outside), "has", "have"), network.Key))
		}
	}
	return caveats
}

// sideNetworks points out networks that fail and that the cluster may not use at all.
func sideNetworks(c *check.Case, verdicts []*pb.PathVerdict) (caveats []check.Caveat) {
	own := each.Distinct(each.Where(c.Endpoints, c.Declared), func(e *evidence.Endpoint) string { return e.Network })
	if len(own) == 0 || c.Policy.KeepsToNetworks() {
		return nil
	}
	failed := each.Where(verdicts, func(v *pb.PathVerdict) bool { return v.Finding != nil })
	for _, network := range each.Distinct(failed, func(v *pb.PathVerdict) string { return c.Endpoints[v.GetSource()].Network }) {
		if !slices.Contains(own, network) {
			caveats = append(caveats, check.Note("Paths fail on %s, where no node has its declared address. If the cluster does not use it, give --network.", network))
		}
	}
	return caveats
}
