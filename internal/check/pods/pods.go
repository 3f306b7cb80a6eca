// Package pods checks the pod network: between probe pods where the run has them, and otherwise from
// each node to some of the others' pods. The nodes witness for the pods, so the rules are the same.
package pods

import (
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// Check has no part in the rounds between the hosts. The coordinator asks Plan for its paths afterwards.
var Check = check.Check{
	Rules:     []check.Rule{{Rank: check.Pods, Find: causes}},
	ProvePods: prove,
	Caveats:   caveats,
}

// Repeats is how often a probe is sent again after the first was lost, each time in a new flow.
const Repeats = 3

// losses is lost probes that no finding explains yet.
type losses = []*evidence.PodProbe

// rules is in the order of precedence. Each sees what those before it have left.
var rules = []func(*inquiry, losses) []*finding.Finding{
	(*inquiry).deadDevices,
	(*inquiry).forwardingOff,
	(*inquiry).underlayFaults,
	(*inquiry).firewalls,
	(*inquiry).oversized,
	(*inquiry).wrongAddresses,
	(*inquiry).wrongTunnels,
	(*inquiry).badRoutes,
	(*inquiry).checksums,
	(*inquiry).kernelDrops,
	(*inquiry).filteredSources,
	(*inquiry).networkLosses,
	(*inquiry).unexplained,
}

func causes(c *check.Case) (found []*finding.Finding) {
	if len(c.Pods.GetRows()) == 0 {
		return nil
	}
	in := newInquiry(c)
	left := each.Where(in.faults(), func(p *evidence.PodProbe) bool { return in.excuse(p) == "" })
	for _, rule := range rules {
		if len(left) == 0 {
			break
		}
		more := rule(in, left)
		claimed := claimants(more)
		found, left = append(found, more...), each.Where(left, func(p *evidence.PodProbe) bool { return claimed[p] == nil })
	}
	return slices.Concat(found, in.foreseenBlocks(found), in.foreseenDetours(found), in.narrowWays(found))
}

func claimants(found []*finding.Finding) map[*evidence.PodProbe]*finding.Finding {
	claimed := map[*evidence.PodProbe]*finding.Finding{}
	for _, f := range found {
		for _, p := range f.PodClaims {
			if claimed[p] = f; f.Joins != nil {
				claimed[p] = f.Joins
			}
		}
	}
	return claimed
}

// Policed returns, by node, why a policy accounts for what its probe pod has lost there. That
// includes a plug-in's own kinds of policy, of which the API's NetworkPolicies say nothing.
func Policed(c *check.Case) map[string]string {
	in, reasons := newInquiry(c), map[string]string{}
	for _, p := range in.faults() {
		if node, _ := p.OnNode(); node != nil && in.policyExcuse(p) != "" {
			reasons[node.GetName()] = in.policyExcuse(p)
		}
	}
	return reasons
}
