package pods

import (
	"cmp"
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// isBareOnWire reports whether a packet vanished between the nodes, outside any tunnel, on a path that never worked.
func (in *inquiry) isBareOnWire(p *evidence.PodProbe) bool {
	return p.Stage == evidence.BetweenNodes && tunnelOf(p) == nil && p.Outer() == nil && !in.Pods.Works(p.PodPath)
}

// suspects returns the nodes whose pod address a packet bore on the wire, and that get no such packet
// through with any peer. A packet that a router was to deliver may lack only a route there.
func (in *inquiry) suspects(p *evidence.PodProbe) (nodes []*evidence.Node) {
	if !in.isBareOnWire(p) {
		return nil
	}
	cutOff := func(end *evidence.PodEnd) bool { return !in.working()[wayOf(p.PodPath, end == p.Source)] }
	if !isNodeAddress(p.From.Node, p.FromAddr) && !p.Translated() && cutOff(p.From) {
		nodes = append(nodes, p.From.Node)
	}
	if (forPods(p) && !isWide(p) || p.Source.IsForeign()) && cutOff(p.To) {
		nodes = append(nodes, p.To.Node)
	}
	return nodes
}

// filteredSources finds the ports that carry only their host's own address.
func (in *inquiry) filteredSources(lost losses) (found []*finding.Finding) {
	certain := map[*evidence.Node]bool{}
	for _, p := range lost {
		if nodes := in.suspects(p); len(nodes) == 1 {
			certain[nodes[0]] = true
		}
	}
	groups := groupBy(lost, func(p *evidence.PodProbe) *evidence.Node {
		nodes := in.suspects(p)
		if len(nodes) == 0 {
			return nil
		}
		return nodes[max(slices.IndexFunc(nodes, func(n *evidence.Node) bool { return certain[n] }), 0)]
	})
	nodes := each.Map(groups, func(group each.Group[*evidence.Node, *evidence.PodProbe]) *evidence.Node { return group.Key })
	if all := each.Where(lost, func(p *evidence.PodProbe) bool { return len(in.suspects(p)) > 0 }); len(nodes) > 1 && len(nodes) == len(nodesOf(all)) {
		return []*finding.Finding{in.filteredSource(nodes, all)}
	}
	for _, group := range groups {
		found = append(found, in.filteredSource([]*evidence.Node{group.Key}, group.Items))
	}
	return found
}

func (in *inquiry) filteredSource(nodes []*evidence.Node, lost losses) *finding.Finding {
	p := lost[0]
	way, addr := "from", p.FromAddr
	if !slices.Contains(nodes, p.From.Node) && !p.Source.IsForeign() || isNodeAddress(p.From.Node, p.FromAddr) {
		way, addr = "to", p.ToAddr
	}
	f := &finding.Finding{
		Code: finding.SourceFiltered, Where: among(nodes, lost),
		Message:  fmt.Sprintf("the network drops pod addresses at %s", say.Nodes(nodes)),
		Evidence: []string{fmt.Sprintf("Packets %s %s vanish between the nodes, while those with the nodes' own addresses get through.", way, addr)},
		Remedy: "Allow the pod range on the switch port or in the cloud: the source/destination check on AWS, IP forwarding on Azure and Google Cloud, " +
			"allowed address pairs on OpenStack, and the security groups. Or use an overlay, and masquerade what pods send to nodes.",
	}
	if len(nodes) == 1 && nodes[0] == p.From.Node {
		f.Where.Interface = p.Departure().GetInterface()
	}
	if !slices.ContainsFunc(lost, func(p *evidence.PodProbe) bool { return !p.Source.IsForeign() }) && in.plansTunnel() {
		f.Harmless, f.Evidence = true, append(f.Evidence, "The pod network is to use a tunnel, which hides those addresses.")
	}
	return claiming(f, lost)
}

// plansTunnel reports whether the profile of a pod network asks for more than BGP and ICMP between the nodes.
func (in *inquiry) plansTunnel() bool {
	return slices.ContainsFunc(in.Policy.Rules, func(rule plan.Rule) bool {
		return rule.OfKubernetes() && slices.ContainsFunc(rule.Ranges, func(r port.Range) bool {
			first := port.Port{Protocol: r.Protocol, Number: r.First}
			return first.IsTunnel() && first.Protocol != pb.Protocol_PROTOCOL_VRRP || first.IsUDP() && r.Len() == 1
		})
	})
}

// networkLosses has what else leaves one node and never reaches the other.
func (in *inquiry) networkLosses(lost losses) (found []*finding.Finding) {
	type kind struct {
		some    bool
		carrier string
	}
	onWire := each.Where(lost, func(p *evidence.PodProbe) bool { return p.Stage == evidence.BetweenNodes || waitsForPeer(p) })
	for _, alike := range each.GroupBy(onWire, func(p *evidence.PodProbe) kind {
		if outer := p.Outer(); outer != nil {
			return kind{in.Pods.Works(p.PodPath), port.FromProto(outer.GetPort()).String()}
		}
		return kind{in.Pods.Works(p.PodPath), tunnelOf(p).GetName()}
	}) {
		groups := cover(alike.Items)
		if len(groups) > 1 {
			found = append(found, networkLoss(nil, alike.Key.some, alike.Items))
		} else {
			found = append(found, networkLoss(groups[0].Key, alike.Key.some, alike.Items))
		}
	}
	return found
}

// networkLoss takes the node that the losses share, or nil.
func networkLoss(node *evidence.Node, some bool, lost losses) *finding.Finding {
	p, between := lost[0], "among "+say.Nodes(nodesOf(lost))
	f := &finding.Finding{Code: finding.NetworkBlock}
	if node != nil {
		f.Where, between = on(node, "", lost), withPeers(node, lost)
	}
	what := "pod traffic"
	switch tunnel := tunnelOf(p); {
	case waitsForPeer(p):
		f.Evidence = []string{fmt.Sprintf("%s gets no answer to %s for its next hop.", p.From.Node.GetName(), say.Resolution(cmp.Or(carrierOf(p), p.ToAddr)))}
		f.Remedy = "Check the switch ports and VLANs of these nodes. `probemeshctl probe` on two of them tries their own addresses."
	case p.Outer() != nil:
		carrier := port.FromProto(p.Outer().GetPort())
		what, f.Where.Ports = carrier.String()+", which carries pod traffic,", []port.Port{carrier}
		f.Remedy = fmt.Sprintf("Allow %s between the nodes, in the ACLs, security groups and firewalls on the way.", carrier.Carrier())
	case topology.IsTunnel(tunnel):
		what, f.Remedy = "the pod traffic in "+tunnel.GetName(), say.CheckTunnel(tunnel)
	case isWide(p):
		f.Evidence = []string{wayLine(p)}
		f.Remedy = "See that this router has a route for each node's pods, and that the ACLs and security groups on the way admit the pod range."
	default:
		f.Remedy = "Allow the pod range on every port and protocol, in the ACLs, security groups and firewalls between the nodes."
	}
	f.Message = fmt.Sprintf("the network drops %s %s", what, between)
	if some {
		f.Code, f.Message = finding.PacketLoss, fmt.Sprintf("the network loses some of %s %s", what, between)
		f.Remedy = "Run again with --thorough, which finds a bad link or slave among several. Look at the error counters on that way."
	}
	return claiming(f, lost)
}
