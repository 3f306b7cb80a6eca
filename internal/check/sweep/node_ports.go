package sweep

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

// blockedNodePorts finds forward chains that stop what kube-proxy passes on. A probe of a NodePort
// that no Service has ends in the input chains, and so cannot show that.
func blockedNodePorts(c *check.Case) (found []*finding.Finding) {
	for _, n := range c.Nodes {
		blocks := each.Where(n.GetRuleReading().GetNodePortBlocks(), func(b *pb.NodePortBlock) bool {
			return slices.ContainsFunc(port.FromProtos(b.GetPorts()), func(p port.Port) bool {
				return len(sought(c, n, p, func(inward evidence.Path) bool { return blocksPath(b, inward) })) > 0
			})
		})
		if len(blocks) == 0 {
			continue
		}
		breaks := func(path evidence.Path) bool {
			return path.Destination.Node == n && slices.ContainsFunc(blocks, func(b *pb.NodePortBlock) bool { return blocksPath(b, path) })
		}
		f := &finding.Finding{
			Code: finding.FirewallBlock, Where: finding.Place{Node: n.GetName()}.Ingress(), Breaks: breaks,
			Message: fmt.Sprintf("%s's firewall stops connections to NodePorts on their way to a pod", n.GetName()),
			Remedy:  say.RuleRemedy("", port.Port{}, blocks[0].GetRule()),
			Claims:  c.Unclaimed(func(p *evidence.Probe) bool { return breaks(p.Path) && p.Firewall().GetForwarded() }),
		}
		for _, b := range blocks {
			f.Evidence, f.Where.Ports = append(f.Evidence, say.Rule(b.GetRule())...), append(f.Where.Ports, port.FromProtos(b.GetPorts())...)
		}
		f.Evidence = append(each.Unique(f.Evidence), "kube-proxy redirects them, so they cross the forward chains. The rule was found by reading the ruleset.")
		found = append(found, f)
	}
	return found
}

func blocksPath(b *pb.NodePortBlock, path evidence.Path) bool {
	return b.GetAddress() == path.Destination.Addr().String() &&
		slices.ContainsFunc(b.GetPorts(), func(p *pb.Port) bool { return port.FromProto(p) == path.Port })
}

// unansweredNodePorts qualifies the passes that rest on a probe's arrival and on kube-proxy's rules.
func unansweredNodePorts(c *check.Case) (notes []check.Caveat) {
	reached := each.Where(c.Probes, func(p *evidence.Probe) bool { return evidence.ReachedKubeProxy(p.Trace) })
	for _, use := range each.GroupBy(reached, func(p *evidence.Probe) pb.NodePortUse { return p.Trace.GetAtDestination().GetFirewall().GetNodePort() }) {
		ports, nodes := say.Ports(use.Items), say.Destinations(each.Map(use.Items, check.PathOf))
		switch use.Key {
		case pb.NodePortUse_NODE_PORT_USE_FREE:
			notes = append(notes, check.Note("Probes of %s reach %s and end in an input chain, which a NodePort's packets do not cross.", ports, nodes))
		case pb.NodePortUse_NODE_PORT_USE_IDLE:
			notes = append(notes, check.Note("Probes of %s reach %s, where kube-proxy refuses them because their Service has no endpoints.", ports, nodes))
		default:
			notes = append(notes, check.Note("Probes of %s reach kube-proxy on %s. Delivery to a pod was not checked.", ports, nodes))
		}
	}
	return notes
}
