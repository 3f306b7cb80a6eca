// Package netpol tells whether a cluster's NetworkPolicies deny a flow.
//
// Not every plug-in enforces them, so a denial only accounts for a flow that has failed. Where
// plug-ins may differ, it says that the flow is denied, which raises no false alarm.
package netpol

import (
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Party is what an end of a flow is to a policy.
type Party int

// The parties.
const (
	Outside Party = iota // a node, or anything else that is no pod
	ProbePod
	DNSPod
)

// End is one end of a flow, after any translation.
type End struct {
	Party Party
	Addr  netip.Addr
}

// Denying returns the policies that isolate an end of a flow, as namespace/name, if none of them
// allows it. It returns nil if the flow is allowed. A node may always reach its own pods, which is
// for the caller to know.
func Denying(cluster *pb.Cluster, from, to End, p port.Port) []string {
	sending := each.Where(cluster.GetPolicies(), func(policy *pb.NetworkPolicy) bool { return policy.GetEgress() && selects(policy, from) })
	receiving := each.Where(cluster.GetPolicies(), func(policy *pb.NetworkPolicy) bool { return policy.GetIngress() && selects(policy, to) })
	return each.Unique(slices.Concat(
		unlessAllowed(sending, (*pb.NetworkPolicy).GetEgressRules, to, p),
		unlessAllowed(receiving, (*pb.NetworkPolicy).GetIngressRules, from, p)))
}

// Why words what Denying has returned, as a clause.
func Why(policies []string) string {
	return words.Agree(len(policies), "the NetworkPolicy ", "the NetworkPolicies ") + words.List(policies) +
		words.Agree(len(policies), " does not allow it", " do not allow it")
}

// Unknown reports whether the API would not tell the policies, so that any flow may be denied.
func Unknown(cluster *pb.Cluster) bool {
	return slices.ContainsFunc(cluster.GetGaps(), func(gap *pb.ClusterGap) bool { return gap.GetPart() == pb.ClusterPart_CLUSTER_PART_POLICIES })
}

func selects(policy *pb.NetworkPolicy, end End) bool {
	return end.Party == ProbePod && policy.GetSelectsProbePods() || end.Party == DNSPod && policy.GetSelectsDnsPods()
}

// unlessAllowed adds the policies up: one rule of one of them is enough.
func unlessAllowed(policies []*pb.NetworkPolicy, rulesOf func(*pb.NetworkPolicy) []*pb.PolicyRule, peer End, p port.Port) []string {
	allows := func(rule *pb.PolicyRule) bool { return hasPeer(rule, peer) && hasPort(rule, p) }
	if slices.ContainsFunc(policies, func(policy *pb.NetworkPolicy) bool { return slices.ContainsFunc(rulesOf(policy), allows) }) {
		return nil
	}
	return each.Map(policies, func(policy *pb.NetworkPolicy) string { return policy.GetNamespace() + "/" + policy.GetName() })
}

// hasPeer applies ipBlocks to no pod, as some plug-ins do not.
func hasPeer(rule *pb.PolicyRule, peer End) bool {
	holds := func(text string) bool {
		prefix, err := netip.ParsePrefix(text)
		return err == nil && prefix.Contains(peer.Addr)
	}
	switch {
	case rule.GetAnyPeer():
		return true
	case peer.Party == ProbePod:
		return rule.GetProbePods()
	case peer.Party == DNSPod:
		return rule.GetDnsPods()
	default:
		return slices.ContainsFunc(rule.GetBlocks(), func(block *pb.PolicyBlock) bool {
			return holds(block.GetPrefix()) && !slices.ContainsFunc(block.GetExcept(), holds)
		})
	}
}

// hasPort is false for what has no port, such as ICMP, which plug-ins treat as they like.
func hasPort(rule *pb.PolicyRule, p port.Port) bool {
	if !p.IsTCP() && !p.IsUDP() {
		return false
	}
	return rule.GetAnyPort() || slices.ContainsFunc(rule.GetPorts(), func(text string) bool {
		ports, err := port.Parse(text)
		return err == nil && ports.Contains(p)
	})
}
