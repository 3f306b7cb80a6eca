package sweep

import (
	"fmt"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

// deadControlPlane finds a cluster that exists, since some node has joined it, and whose control
// plane runs nothing. With no kubelet those nodes are taken for candidates, of which no service is asked.
func deadControlPlane(c *check.Case) (found []*finding.Finding) {
	joined := each.Where(c.Nodes, func(n *evidence.Node) bool { return c.Member(n).Joined() })
	if len(joined) == 0 {
		return nil
	}
	for _, rule := range each.Where(c.Policy.Rules, func(rule plan.Rule) bool { return wantsService(rule) && !rule.Written() }) {
		holders := supposedCandidates(c, rule)
		// One finding says that they run nothing, so the first rule that a joined node depends on is enough.
		if len(holders) == 0 || len(found) > 0 || !slices.ContainsFunc(joined, func(n *evidence.Node) bool { return rule.Sources.Has(c.Member(n)) }) {
			continue
		}
		api := port.Port{Protocol: rule.Ranges[0].Protocol, Number: rule.Ranges[0].First}
		mayServe := func(n *evidence.Node) bool {
			return n.HasService(api) || n.GetInterruption() != "" || len(sought(c, n, api, func(evidence.Path) bool { return true })) == 0
		}
		if !slices.ContainsFunc(holders, mayServe) {
			found = append(found, noControlPlane(rule, api, holders, joined))
		}
	}
	return found
}

// supposedCandidates returns the nodes that a rule would select if they had joined. It returns none
// if any has, or if any is declared a candidate: then the cluster's own may not be listed.
func supposedCandidates(c *check.Case, rule plan.Rule) (nodes []*evidence.Node) {
	if len(rule.GetTo()) != 1 || rule.Destinations.Len() > 0 {
		return nil
	}
	role, ofJoined := strings.CutPrefix(rule.GetTo()[0], roster.Joined+"+")
	if !ofJoined {
		return nil
	}
	inRole := c.Policy.Select(role)
	nodes = each.Where(c.Nodes, func(n *evidence.Node) bool { return inRole.Has(c.Member(n)) })
	if slices.ContainsFunc(nodes, func(n *evidence.Node) bool { return !c.Member(n).StateGuessed }) {
		return nil
	}
	return nodes
}

func noControlPlane(rule plan.Rule, api port.Port, holders, joined []*evidence.Node) *finding.Finding {
	f := &finding.Finding{
		Code: finding.ServiceAbsent, Where: finding.Place{Peers: say.Names(holders), Ports: []port.Port{api}}.Ingress(),
		Message: fmt.Sprintf("the cluster exists, and nothing serves %s on %s", api, say.Nodes(holders)),
		Evidence: []string{
			fmt.Sprintf("%s %s joined it, and no kubelet runs on %s.", say.Nodes(joined), words.Agree(len(joined), "has", "have"), say.Nodes(holders)),
			askedBy(rule),
		},
		Remedy: "Start the control plane. If it runs on nodes that are not listed, declare these `state: candidate`.",
		Breaks: func(path evidence.Path) bool {
			return path.Port == api && slices.Contains(holders, path.Destination.Node)
		},
	}
	if len(holders) == 1 {
		f.Where.Node = holders[0].GetName()
	}
	return f
}
