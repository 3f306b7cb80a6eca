package hosts

import (
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// addressesLeftOut names the addresses that an operator may take for checked.
func addressesLeftOut(c *check.Case) (caveats []check.Caveat) {
	if len(c.Policy.Rules) == 0 {
		return nil
	}
	nodes := each.Index(c.Nodes, (*evidence.Node).GetName)
	noteOn := func(x *pb.Exclusion) string {
		holders := nodes[x.GetEndpoint().GetNode()]
		prefix, err := netip.ParsePrefix(x.GetEndpoint().GetPrefix())
		if err != nil || len(holders) == 0 {
			return ""
		}
		return whyLeftOut(c, holders[0], x, prefix.Addr())
	}
	for _, group := range each.GroupBy(c.Report.GetExclusions(), noteOn) {
		if group.Key != "" {
			caveats = append(caveats, check.Note(group.Key, say.Excluded(group.Items)))
		}
	}
	return append(caveats, uncheckableAddresses(c)...)
}

// whyLeftOut returns the format of a note, or "" if the exclusion needs none or is told elsewhere.
func whyLeftOut(c *check.Case, n *evidence.Node, x *pb.Exclusion, addr netip.Addr) string {
	member, link := c.Member(n), n.Host.Link(x.GetEndpoint().GetInterface())
	declared := slices.Contains(member.Declared, addr) || slices.Contains(member.Public, addr)
	inScope := c.Policy.Keeps(member, addr) && len(c.Policy.Interfaces) == 0 && c.Policy.Needs(member)
	switch x.GetReason() {
	case pb.ExclusionReason_EXCLUSION_REASON_UNUSED:
		return "Not checked, as its host's own traffic does not use it: %s. Declare it as the node's address, or give --interface, to insist."
	case pb.ExclusionReason_EXCLUSION_REASON_INTERNAL_DEVICE:
		mayBeNodes := topology.IsTunnel(link) || n.Host.OnlyHoldsAddresses(link)
		if inScope && mayBeNodes && !topology.ServesContainers(link) && (c.Policy.KeepsToNetworks() || len(member.Declared) == 0) {
			return "Not checked, as it is on a loopback, dummy or VPN device: %s. If the cluster uses it, declare it as the node's address or give --interface."
		}
	case pb.ExclusionReason_EXCLUSION_REASON_NOT_SELECTED:
		if declared {
			return "Declared and not checked, as it is outside the chosen networks and interfaces: %s."
		}
	case pb.ExclusionReason_EXCLUSION_REASON_EXCLUDED:
		if declared {
			return "Declared and not checked, as the spec excludes it: %s."
		}
	case pb.ExclusionReason_EXCLUSION_REASON_NO_RULE:
		if declared && len(n.Endpoints) > 0 {
			return "Declared and not checked, as no rule covers it: %s."
		}
	case pb.ExclusionReason_EXCLUSION_REASON_VIRTUAL:
		if !slices.Contains(c.Policy.Spec.GetVips(), addr.String()) {
			return "Not checked, as other nodes hold it too for a service: %s."
		}
	default:
	}
	return ""
}

// uncheckableAddresses names those that a record gives, and that the plan could not even consider.
func uncheckableAddresses(c *check.Case) (caveats []check.Caveat) {
	excluded := each.Index(c.Report.GetExclusions(), func(x *pb.Exclusion) string { return x.GetEndpoint().GetNode() })
	for _, n := range each.Where(c.Nodes, (*evidence.Node).Reached) {
		considered := func(addr netip.Addr) bool {
			return slices.ContainsFunc(n.Endpoints, func(e *evidence.Endpoint) bool { return e.Addr() == addr || e.Held() == addr }) ||
				slices.ContainsFunc(excluded[n.GetName()], func(x *pb.Exclusion) bool {
					prefix, _ := netip.ParsePrefix(x.GetEndpoint().GetPrefix())
					return prefix.Addr() == addr || x.GetEndpoint().GetPrivateAddress() == addr.String()
				})
		}
		for _, addr := range c.Member(n).Declared {
			if n.Host.LinkOf(addr) != nil && !considered(addr) {
				caveats = append(caveats, check.Note("%s's declared address %s was not checked: it has no meaning beyond its host or link.", n.GetName(), addr))
			}
		}
		for _, addr := range c.Member(n).Public {
			if !considered(addr) {
				caveats = append(caveats, check.Unchecked(c.Policy.Needs(c.Member(n)),
					"%s's public address %s was not checked: no address of its own is known to stand behind it. Give that as its address.", n.GetName(), addr))
			}
		}
	}
	return caveats
}

func translatedAddresses(c *check.Case) []check.Caveat {
	translated := each.Map(each.Where(c.Endpoints, (*evidence.Endpoint).Translated), func(e *evidence.Endpoint) string {
		return e.Node.GetName() + " " + e.Held().String()
	})
	if len(translated) == 0 {
		return nil
	}
	return []check.Caveat{check.Note("Reached at its public address, and not directly: %s.", words.List(translated))}
}
