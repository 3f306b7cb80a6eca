package install

import (
	"fmt"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

type family struct {
	name string
	is4  bool
}

var ipv4, ipv6 = family{"IPv4", true}, family{"IPv6", false}

// heldBy reports whether a node has an address of the family that its peers could use.
func (f family) heldBy(n *evidence.Node) bool {
	return f.checkedOn(n) || slices.ContainsFunc(n.Host.Addresses, func(a topology.Address) bool {
		return a.Addr().Is4() == f.is4 && a.Global() && a.Usable() && n.Host.Reach(a.Link) != topology.Internal
	})
}

func (f family) checkedOn(n *evidence.Node) bool { return slices.ContainsFunc(n.Endpoints, f.has) }

func (f family) has(e *evidence.Endpoint) bool { return e.Addr().Is4() == f.is4 }

// lackingFamilies finds the nodes of a dual-stack cluster that have only one of its families. It is
// an error only where both the ranges and most other nodes have the family: some plug-ins carry
// pods of one family over the other, and nodes may have addresses that the cluster does not use.
func lackingFamilies(c *check.Case) (found []*finding.Finding) {
	if !c.Policy.IsKubernetes() {
		return nil
	}
	nodes := podHosts(c)
	for _, f := range []family{ipv4, ipv6} {
		ranges, holders := c.Policy.RangesOfFamily(f.is4), each.Where(nodes, f.heldBy)
		lacking := each.Where(nodes, func(n *evidence.Node) bool {
			return !f.heldBy(n) && !hasFault(c, n, finding.AddressMissing, finding.LinkDown)
		})
		var why []string
		if len(ranges) > 0 {
			why = append(why, fmt.Sprintf("%s gives the cluster the range %s.", ranges[0].GetOrigin(), ranges[0].GetCidr()))
		} else if len(c.Policy.Spec.GetClusterRanges()) > 0 || 2*each.Count(nodes, f.checkedOn) <= len(nodes) {
			continue
		}
		if len(holders) == 0 && len(lacking) > 0 {
			found = append(found, f.lackedBy(c, lacking, why, true))
			continue
		}
		why = append(why, fmt.Sprintf("%s %s one.", say.Nodes(holders), words.Agree(len(holders), "has", "have")))
		for _, n := range lacking {
			found = append(found, f.lackedBy(c, []*evidence.Node{n}, why, len(ranges) == 0 || 2*len(holders) < len(nodes)))
		}
	}
	return found
}

func (f family) lackedBy(c *check.Case, nodes []*evidence.Node, why []string, harmless bool) *finding.Finding {
	otherwise := "declare the nodes' addresses or give --network"
	if len(c.Policy.RangesOfFamily(f.is4)) > 0 {
		otherwise = "take its ranges out"
	}
	return &finding.Finding{
		Code: finding.AddressMissing, Where: among(nodes), Harmless: harmless,
		Message:  fmt.Sprintf("%s %s no %s address", say.Nodes(nodes), words.Agree(len(nodes), "has", "have"), f.name),
		Evidence: slices.Clone(why),
		Remedy:   fmt.Sprintf("Configure one. If the cluster does not use %s, %s.", f.name, otherwise),
	}
}
