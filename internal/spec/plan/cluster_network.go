package plan

import (
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// RangesOfFamily returns the pod and service ranges of IPv4, or of IPv6.
func (s *Scope) RangesOfFamily(is4 bool) []*pb.ClusterRange {
	return each.Where(s.Spec.GetClusterRanges(), func(r *pb.ClusterRange) bool { return PrefixOf(r).Addr().Is4() == is4 })
}

// PrefixOf returns the prefix of one of a scope's ranges.
func PrefixOf(r *pb.ClusterRange) netip.Prefix {
	prefixes, _ := topology.ParseNetworks([]string{r.GetCidr()}) // ParseScope has checked it.
	return prefixes[0]
}

// outsideCluster returns a test for the addresses that the nodes' declared ones show not to be the
// cluster's. A node that declares none is taken to use those on a subnet of the declared ones.
func (d *Draft) outsideCluster() func(*endpoint) bool {
	if d.policy.choosesAddresses() {
		return func(*endpoint) bool { return false }
	}
	declared := each.Where(d.endpoints, (*endpoint).declared)
	subnets := each.Distinct(declared, func(e *endpoint) netip.Prefix { return e.Masked() })
	hostOf := func(e *endpoint) *node { return e.host }
	used := each.Index(declared, hostOf)
	for _, e := range each.Where(d.endpoints, func(e *endpoint) bool { return used[e.host] == nil }) {
		if slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool { return subnet.Contains(e.Addr()) }) {
			used[e.host] = append(used[e.host], e)
		}
	}
	needsFamily := map[bool]bool{true: len(d.policy.RangesOfFamily(true)) > 0, false: len(d.policy.RangesOfFamily(false)) > 0}
	for _, subnet := range subnets {
		needsFamily[subnet.Addr().Is4()] = true
	}
	return func(e *endpoint) bool {
		own := used[e.host]
		if len(own) == 0 || slices.Contains(own, e) || d.policy.asksFor(e) {
			return false
		}
		return !needsFamily[e.Addr().Is4()] || !e.completesDualStack(own)
	}
}

// choosesAddresses reports whether the request itself says which addresses to check. What must be
// blocked, and names no network, must be so on all.
func (p *Policy) choosesAddresses() bool {
	return p.KeepsToNetworks() || len(p.Interfaces) > 0 || p.AllAddresses || slices.ContainsFunc(p.Rules, func(r Rule) bool {
		return r.GetExpect() == pb.Expectation_EXPECTATION_BLOCKED && len(r.Prefixes) == 0
	})
}

// asksFor reports whether one of the user's rules names an address's network.
func (p *Policy) asksFor(e *endpoint) bool {
	return slices.ContainsFunc(p.Rules, func(r Rule) bool { return r.Written() && contains(r.Prefixes, e.Addr()) })
}

// completesDualStack reports whether the address is on the link of one that the cluster uses, and
// none of those is of its family.
func (e *endpoint) completesDualStack(used []*endpoint) bool {
	return slices.ContainsFunc(used, func(other *endpoint) bool { return other.Link == e.Link }) &&
		!slices.ContainsFunc(used, func(other *endpoint) bool { return other.Addr().Is4() == e.Addr().Is4() })
}
