package sweep

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// getsThrough reports whether anything shows that a barred path is not blocked. One flow is enough.
func getsThrough(c *check.Case, path evidence.Path) bool {
	doubt, doubted := c.Doubt(path)
	return !doubted || doubt.Outcome == pb.Outcome_OUTCOME_ANSWERED || slices.ContainsFunc(c.On(path), func(p *evidence.Probe) bool {
		return p.LastSeen == evidence.Delivered || p.LastSeen == evidence.Backlog || p.Trace.GetOutcome() == pb.Outcome_OUTCOME_ANSWERED
	})
}

func openDespite(c *check.Case, expect pb.Expectation) (paths []evidence.Path) {
	for path := range c.Barred() {
		if c.Demand(path).GetExpect() == expect && getsThrough(c, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func unexpectedlyOpen(c *check.Case) (found []*finding.Finding) {
	for _, group := range each.GroupBy(openDespite(c, pb.Expectation_EXPECTATION_BLOCKED), func(path evidence.Path) *evidence.Node { return path.Source.Node }) {
		source, open := group.Key.GetName(), group.Items
		f := &finding.Finding{
			Code: finding.UnexpectedOpen, Where: finding.Place{Node: source}.Egress(), Opens: finding.Paths(open),
			Message:  fmt.Sprintf("%s reaches %s on %s, which must be blocked", source, say.Destinations(open), say.PortsOn(open)),
			Evidence: []string{fmt.Sprintf("%s got through, such as %s.", words.Count(len(open), "path"), open[0])},
			Remedy:   "Block it on either host or between them. If it is meant to be open, change the rule.",
		}
		for _, rule := range c.RulesOf(open[0]) {
			f.Evidence = append(f.Evidence, rule.GetOrigin()+" wants it blocked.")
		}
		if !open[0].Destination.Node.HasService(open[0].Port) {
			f.Evidence = append(f.Evidence, "No service listens there yet, and nothing would keep this node from one.")
		}
		found = append(found, f)
	}
	return found
}

// proveBlocked asks whether a path is known to be blocked, or known to be open where it may be.
func proveBlocked(c *check.Case) check.Question {
	reasons := reasonsIn(c)
	return func(path evidence.Path) check.Answer {
		doubt, _ := c.Doubt(path)
		switch open := getsThrough(c, path); {
		case path.Interrupted() || !open && (!doubt.Tried() || stoppedAtProxy(c, path)):
			return check.Open(reasons.whyUnproved(path, doubt))
		case open && mustBeBlocked(c, path):
			return check.Open("it is open")
		case open:
			return check.Proved
		}
		if why := whyNotShownBlocked(c, doubt); why != "" {
			return check.Open(why)
		}
		return check.Proved
	}
}

func mustBeBlocked(c *check.Case, path evidence.Path) bool {
	return c.Demand(path).GetExpect() == pb.Expectation_EXPECTATION_BLOCKED
}

// whyNotShownBlocked returns what else could have kept a probe from getting through, or "" if only
// a block could: its destination was alive, and listening for it.
func whyNotShownBlocked(c *check.Case, doubt evidence.Doubt) string {
	if why := whyUnnoticed(c, doubt); why != "" && mustBeBlocked(c, doubt.Path) {
		return "it seems blocked, but " + why
	}
	filtered := each.Where(c.On(doubt.Path), func(p *evidence.Probe) bool { return p.LastSeen.Filtered() })
	for _, p := range filtered {
		switch p.Firewall().GetAction() {
		case pb.FirewallAction_FIREWALL_ACTION_LIMIT:
			return p.Filter().Node.GetName() + " does not block it, but limits its rate"
		case pb.FirewallAction_FIREWALL_ACTION_REDIRECT:
			return p.Filter().Node.GetName() + " does not block it, but forwards it to where it cannot be followed"
		default:
		}
	}
	onHost := len(filtered) > 0 || doubt.Outcome == pb.Outcome_OUTCOME_NO_ROUTE
	for _, e := range []*evidence.Endpoint{doubt.Destination, doubt.Source} {
		if !topology.Running(e.Link) || doubt.Outcome == pb.Outcome_OUTCOME_ADDRESS_UNUSABLE || !onHost && !c.Alive(e) {
			return fmt.Sprintf("it seems blocked, but nothing shows that %s is on the network at all", e.Device())
		}
	}
	return ""
}

// whyUnnoticed says how a probe could have got through with nobody the wiser, or returns "".
func whyUnnoticed(c *check.Case, doubt evidence.Doubt) string {
	const untraced = ", and there were too many such paths to try each again; check fewer at a time"
	destination, probes := doubt.Destination.Node, c.On(doubt.Path)
	witnessed := destination.GetWitnessing() && !slices.ContainsFunc(probes, func(p *evidence.Probe) bool { return p.Trace.GetAtDestination() == nil })
	standIn := doubt.StoodIn() && doubt.Outcome != pb.Outcome_OUTCOME_REFUSED // It may have expired.
	listening := doubt.Port.IsTCP() && (doubt.Destination.Served(doubt.Port) || standIn)
	switch {
	case !witnessed && !listening:
		return destination.GetName() + " neither listens for it nor could capture it; give its agent CAP_NET_RAW"
	case len(probes) == 0 && doubt.Admitted:
		return destination.GetName() + " admitted the probe" + untraced
	case len(probes) == 0 && destination.GetTallyIncomplete():
		return destination.GetName() + " was too busy to note every probe" + untraced
	default:
		return ""
	}
}

// blocksAsExpected shows what stops the paths that are blocked as expected: a rule that is there on
// purpose can still be what breaks an upgrade.
func blocksAsExpected(c *check.Case) (notes []check.Caveat) {
	var stopped []*evidence.Probe
	for doubt := range c.BarredDoubts() {
		lost := each.Where(c.On(doubt.Path), (*evidence.Probe).Lost)
		if len(lost) > 0 && !doubt.Interrupted() && !getsThrough(c, doubt.Path) && whyNotShownBlocked(c, doubt) == "" {
			stopped = append(stopped, lost[0])
		}
	}
	type block struct {
		onHost, inbound bool
		rule            string
	}
	blockOf := func(p *evidence.Probe) block {
		if !p.LastSeen.Filtered() {
			return block{}
		}
		return block{true, p.Filter().Inbound, p.Filter().Rule}
	}
	for _, alike := range each.GroupBy(stopped, blockOf) {
		notes = append(notes, expectedBlockNote(alike.Items))
	}

	spare := each.Where(c.Report.GetExclusions(), func(x *pb.Exclusion) bool {
		return x.GetReason() == pb.ExclusionReason_EXCLUSION_REASON_NOT_DECLARED || x.GetReason() == pb.ExclusionReason_EXCLUSION_REASON_VIRTUAL
	})
	if len(stopped) > 0 && len(spare) > 0 {
		notes = append(notes, check.Note("Blocks were not checked on undeclared and virtual addresses: %s.", say.Excluded(spare)))
	}
	if open := openDespite(c, pb.Expectation_EXPECTATION_EITHER); len(open) > 0 {
		notes = append(notes, check.Note("%s may be blocked, and is open from %s to %s.", say.PortsOn(open), say.Sources(open), say.Destinations(open)))
	}
	return notes
}

func expectedBlockNote(stopped []*evidence.Probe) check.Caveat {
	paths := each.Map(stopped, check.PathOf)
	what := fmt.Sprintf("%s from %s to %s", say.PortsOn(paths), say.Sources(paths), say.Destinations(paths))
	if !stopped[0].LastSeen.Filtered() {
		return check.Note("As expected, %s does not get through: %s.", what, stopped[0].Story())
	}
	fate, where := "dropped", say.Nodes(each.Map(stopped, func(p *evidence.Probe) *evidence.Node { return p.Filter().Node }))
	if rejects(stopped) {
		fate = "rejected"
	}
	if rule := stopped[0].Filter().Rule; rule != "" {
		where += " by " + rule
	}
	return check.Note("As expected, %s is %s on %s.", what, fate, where)
}
