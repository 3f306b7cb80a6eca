package sweep

import (
	"fmt"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/cut"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// These rules explain the paths that carry a SYN and its answer, and nothing after. On those a port
// test succeeds and every real connection hangs.

const halfOpenSymptom = "The SYN and its answer get through, so connecting succeeds."

func stuckAt(c *check.Case, locations ...evidence.Location) []*evidence.Probe {
	return c.Unclaimed(func(p *evidence.Probe) bool { return slices.Contains(locations, p.LastSeen) && !c.Works(p.Path) })
}

func hostsThatDropFollowUps(c *check.Case) (found []*finding.Finding) {
	for _, group := range each.GroupBy(stuckAt(c, evidence.FollowUpHeld, evidence.FollowUpFiltered), (*evidence.Probe).Filter) {
		filter, lost := group.Key, group.Items
		f := &finding.Finding{
			Code: finding.FirewallBlock, Where: onFilter(filter), Claims: lost,
			Message: fmt.Sprintf("%s itself drops %s %s after the handshake", filter.Node.GetName(), traffic(c, lost), farEnds(filter, lost)),
			Remedy:  "See that its firewall accepts established connections.",
		}
		if filter.Rule != "" {
			f.Evidence, f.Remedy = say.Rule(lost[0].Firewall()), say.RuleRemedy(f.Remedy, lost[0].Port, lost[0].Firewall())
		}
		f.Evidence = slices.Concat(f.Evidence, []string{halfOpenSymptom}, blockEvidence(filter, lost), []string{craftedFollowUpLine(lost)})
		found = append(found, f)
	}
	return found
}

func lostFollowUps(c *check.Case) (found []*finding.Finding) {
	carriesTCP := func(way evidence.Pair) bool {
		return slices.ContainsFunc(c.Between(way), func(path evidence.Path) bool { return path.Port.IsTCP() && c.Works(path) })
	}
	for _, block := range cut.InEachNetwork(c.Evidence, cut.Failure{Probes: stuckAt(c, evidence.FollowUpLost), Way: (*evidence.Probe).Pair, Works: carriesTCP}) {
		found = append(found, &finding.Finding{
			Code: finding.NetworkBlock, Where: block.Place(), Claims: block.Probes,
			Message:  fmt.Sprintf("what follows the handshake of %s is lost %s", traffic(c, block.Probes), block.Where()),
			Evidence: []string{halfOpenSymptom, "The next packet leaves and never arrives.", craftedFollowUpLine(block.Probes)},
			Remedy:   "Look for a stateful firewall on the way that sees only one direction, as it does when the routes are asymmetric.",
		})
	}
	return found
}

// craftedFollowUpLine owns up to the one way in which these findings can be wrong.
func craftedFollowUpLine(lost []*evidence.Probe) string {
	completed := func(p *evidence.Probe) bool {
		return p.StoodIn() || p.Destination.Node.Host.GetSteers()
	}
	if slices.ContainsFunc(lost, completed) {
		return ""
	}
	return "That packet was an acknowledgement that no service takes, and a very strict firewall may drop only those. Asking for the port as tls or http settles it."
}
