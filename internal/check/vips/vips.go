// Package vips judges what nodes join through: who holds each virtual IP and who answers for it,
// the VRRP that elects the holder, and the backends of balancers.
//
// These are no fault: an address on lo or kube-ipvs0 of many nodes, a node that answers without holding
// it as with MetalLB, a routed address on several nodes, a node with several MACs, and a network that
// answers ARP for everything. After a failover in mid-run, the requests that failed are made again.
//
// Each request to a balancer bears a label that the backend's agent sees. Failing that, a certificate
// that names one node tells the backend. A balancer that keeps each caller to one backend shows only
// the callers' backends. A VRRP master that advertises less than once a second may not be heard.
package vips

import (
	"slices"

	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// Check is the virtual IPs and the balancers. The attempts on endpoints that it leaves are judged as any others.
var Check = check.Check{
	Rules: []check.Rule{
		{Rank: check.Identity, Find: onScene(splitElections)},
		{Rank: check.Virtual, Find: onScene(conflicts)},
		{Rank: check.Virtual, Find: onScene(sharedRouterIDs)},
		{Rank: check.Virtual, Find: onScene(silentMasters)},
		{Rank: check.Virtual, Find: onScene(lostMulticast)},
		{Rank: check.Virtual, Find: onScene(staleEntries)},
		{Rank: check.Virtual, Find: onScene(uncarried)},
		{Rank: check.Virtual, Find: onScene(hairpins)},
		{Rank: check.Virtual, Find: onScene(faultyBackends)},
		{Rank: check.Virtual, Find: onScene(expiredAPIs)},
		{Rank: check.Health, Find: onScene(vacancies)},
	},
	Caveats: func(c *check.Case) []check.Caveat {
		s := readScene(c.Evidence, c.Policy)
		return slices.Concat(deafNodes(s), holderNotes(s), vrrpNotes(s), backendNotes(s))
	},
}

func onScene(rule func(*check.Case, *scene) []*finding.Finding) func(*check.Case) []*finding.Finding {
	return func(c *check.Case) []*finding.Finding { return rule(c, readScene(c.Evidence, c.Policy)) }
}

// joining makes a finding more evidence of an earlier one, if there is one.
func joining(earlier, f *finding.Finding) *finding.Finding {
	if earlier != nil {
		f.Joins, f.Evidence = earlier, append([]string{"Also, " + f.Message + "."}, f.Evidence...)
	}
	return f
}

// firstFault returns the first fault so far that fits, or nil.
func firstFault(c *check.Case, fits func(*finding.Finding) bool) *finding.Finding {
	faults := c.Faults()
	if i := slices.IndexFunc(faults, fits); i >= 0 {
		return faults[i]
	}
	return nil
}
