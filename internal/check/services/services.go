// Package services checks what a pod needs of a cluster beyond the pod network: Services, the API
// and DNS.
//
// A Service picks a backend by chance, so no finding rests on which one a call happened to get. Each
// backend is also called directly, and each node's rules are read.
package services

import (
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// Check finds the causes of calls that fail from the probe pods.
var Check = check.Check{
	Rules:   []check.Rule{{Rank: check.Services, Find: findings}},
	Visits:  visits,
	Caveats: caveats,
}

func findings(c *check.Case) []*finding.Finding {
	if c.Report.GetServiceSurvey() == nil {
		return nil
	}
	j := newJudge(c)
	if j == nil {
		return nil
	}
	failed := each.Where(j.asked(), func(call Call) bool { return j.verdictOn(call).failed() })
	groups := each.GroupBy(failed, func(call Call) cause { return j.verdictOn(call).cause })
	// Such a bridge fails a call only if the backend is on the caller's node.
	for _, p := range each.Where(j.pods, j.bridgeSkipsRules) {
		key := cause{kind: bridgedPast, node: p.name}
		if !slices.ContainsFunc(groups, func(g each.Group[cause, Call]) bool { return g.Key == key }) {
			groups = append(groups, each.Group[cause, Call]{Key: key})
		}
	}
	return each.Map(j.mergeClusterWide(groups), func(g each.Group[cause, Call]) *finding.Finding {
		f := j.word(g.Key, g.Items)
		f.Visits = each.Map(g.Items, j.visitOf)
		return f
	})
}

// mergeClusterWide makes one finding of rules that are missing on every node, since no node is to blame.
func (j *judge) mergeClusterWide(groups []each.Group[cause, Call]) []each.Group[cause, Call] {
	ofRules := func(g each.Group[cause, Call]) bool { return g.Key.kind == rulesMissing }
	if len(j.pods) < 2 || each.Count(groups, ofRules) < len(j.pods) {
		return groups
	}
	everywhere := each.Group[cause, Call]{Key: cause{kind: rulesMissing}}
	for _, g := range each.Where(groups, ofRules) {
		everywhere.Items = append(everywhere.Items, g.Items...)
	}
	return append([]each.Group[cause, Call]{everywhere}, slices.DeleteFunc(groups, ofRules)...)
}

// visitOf numbers each kind of call, by TCP and by UDP, after the spec's endpoints.
func (j *judge) visitOf(call Call) finding.Visit {
	position := len(j.c.Policy.Targets) + 2*int(call.kind)
	if call.port.IsUDP() {
		position++
	}
	return finding.Visit{Endpoint: position, Node: j.c.Nodes[call.from.position], Addr: call.addr}
}

func visits(c *check.Case) []check.Visit {
	j := newJudge(c)
	if j == nil {
		return nil
	}
	shown := each.Map(j.asked(), func(call Call) check.Visit {
		v := j.verdictOn(call)
		visit := check.Visit{
			Visit: j.visitOf(call), Answer: check.Open(v.detail), Optional: v.needless,
			URL: call.title(), ServicePort: call.port, Holder: call.holder, Detail: v.detail,
		}
		if v.passed {
			visit.Answer = check.Proved
		}
		return visit
	})
	slices.SortStableFunc(shown, func(a, b check.Visit) int { return a.Endpoint - b.Endpoint })
	return shown
}

var gapSubjects = map[pb.ClusterPart]string{
	pb.ClusterPart_CLUSTER_PART_API:         "The API's Service is not checked in full",
	pb.ClusterPart_CLUSTER_PART_DNS:         "Cluster DNS is not checked in full",
	pb.ClusterPart_CLUSTER_PART_OWN_SERVICE: "Services are not checked in full",
	pb.ClusterPart_CLUSTER_PART_NODE_PORT:   "NodePorts are not checked",
}

func caveats(c *check.Case) (caveats []check.Caveat) {
	for _, gap := range c.Report.GetRequest().GetCluster().GetGaps() {
		reason := strings.TrimSuffix(gap.GetReason(), ".")
		if subject := gapSubjects[gap.GetPart()]; subject != "" {
			caveats = append(caveats, check.Unchecked(true, "%s: %s.", subject, reason))
		} else {
			caveats = append(caveats, check.Note("The NetworkPolicies are not known, so what one could block is left unchecked: %s.", reason))
		}
	}
	for _, n := range c.Report.GetServiceSurvey().GetNodes() {
		if n.GetNotAnswering() != "" {
			caveats = append(caveats, check.Unchecked(true, "Services are not checked from %s, whose probe pod could not answer calls: %s.", n.GetNode(), n.GetNotAnswering()))
		}
	}
	return caveats
}
