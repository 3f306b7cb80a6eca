package sweep

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

func ipsecCounters(n *evidence.Node, inbound bool) []*pb.DropCounter {
	if inbound {
		return countersOf(n, pb.DropCounterKind_DROP_COUNTER_KIND_IPSEC_IN)
	}
	return countersOf(n, pb.DropCounterKind_DROP_COUNTER_KIND_IPSEC_OUT)
}

// stoppedByIPsec takes more than a policy that demands protection. Where that works, a packet
// leaves encrypted, and to a witness that looks the same as not leaving.
func stoppedByIPsec(p *evidence.Probe) bool {
	if !p.LostOnHost() || p.Framed() || p.Drop() != nil {
		return p.DroppedByIPsec() && !p.Framed()
	}
	filter, policy := p.Filter(), p.IPsecPolicy()
	if policy == nil || filter.Inbound && filter.Rule != "" { // On the way in, the firewall comes first.
		return false
	}
	return policy.GetBlocks() || filter.Rule == "" && len(ipsecCounters(filter.Node, filter.Inbound)) > 0
}

// ipsecPolicies names the policies that block traffic, or demand a protection that it does not get.
func ipsecPolicies(c *check.Case) (found []*finding.Finding) {
	for _, group := range each.GroupBy(c.Unclaimed(stoppedByIPsec), func(p *evidence.Probe) *evidence.Node { return p.Filter().Node }) {
		n, lost := group.Key, group.Items
		if !isFault(c, lost) {
			continue
		}
		out, in := directions(lost)
		f := &finding.Finding{
			Code: finding.FirewallBlock, Where: finding.Place{Node: n.GetName(), Interface: soleInterface(n, lost)}.Facing(len(out) > 0, len(in) > 0),
			Claims: withStalls(c, n, withUntold(c, lost)), NamesDropper: true,
			Message:  fmt.Sprintf("%s's IPsec policy %s %s", n.GetName(), dropsHowMany(c, lost), lostTraffic(c, n, lost, len(out) > 0, len(in) > 0)),
			Evidence: each.AtMost(mostLines, each.Distinct(lost, policyLine)),
			Remedy: "If the traffic is to be encrypted, mend the IKE daemon or the keys at both ends; `ip xfrm state` lists the associations. " +
				"If the policy is a leftover, find it with `ip xfrm policy` and remove it with `ip xfrm policy delete` and its selector.",
		}
		if !slices.ContainsFunc(lost, (*evidence.Probe).DroppedByIPsec) {
			f.Evidence = append(f.Evidence, countersLine(n, slices.Concat(ipsecCounters(n, true), ipsecCounters(n, false))))
		}
		found, c = append(found, f), c.With(f)
	}
	return found
}

func policyLine(p *evidence.Probe) string {
	switch policy := p.IPsecPolicy(); {
	case policy == nil:
		return "The policy cannot be told."
	case policy.GetBlocks():
		return fmt.Sprintf("The policy %q blocks it.", policy.GetSelector())
	case p.Filter().Inbound:
		return fmt.Sprintf("The policy %q demands IPsec, and the packets came without it.", policy.GetSelector())
	default:
		return fmt.Sprintf("The policy %q demands IPsec, and the host lacks an association.", policy.GetSelector())
	}
}

// countersLine returns "" for no counter.
func countersLine(n *evidence.Node, counters []*pb.DropCounter) string {
	if len(counters) == 0 {
		return ""
	}
	rises := each.Map(counters, func(counter *pb.DropCounter) string {
		return fmt.Sprintf("%s by %d", counter.GetName(), counter.GetRise())
	})
	return fmt.Sprintf("These counters of all of %s's traffic rose meanwhile: %s.", n.GetName(), words.List(rises))
}
