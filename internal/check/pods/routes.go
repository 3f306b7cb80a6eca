package pods

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

type routeFaultKind int

const (
	soundRoute routeFaultKind = iota
	missingRoute
	takenByRule
	takenByDevice
	wrongGateway
	podUnrouted // The node has no route to its own pod.
)

// routeFault is what is wrong with a node's route for a packet. The zero one is nothing.
type routeFault struct {
	kind routeFaultKind
	node *evidence.Node
	rule *pb.RoutingRule
	// detail is the device, or the gateway.
	detail string
}

func isUnresolved(hop *pb.Hop) bool {
	return hop.GetNeighbor() == pb.NeighborState_NEIGHBOR_STATE_UNRESOLVED
}

func (in *inquiry) judgeRoute(p *evidence.PodProbe) routeFault {
	switch {
	case p.Trace.GetFullSize(), p.Source.IsForeign():
		return routeFault{}
	case p.Stage == evidence.AtReceivingNode:
		return judgeLastHop(p)
	case !beforeReceiver(p) || p.Sent.GetHop() == nil:
		return routeFault{}
	}
	node, out, gateway := p.From.Node, outLink(p), addrOf(p.Sent.GetHop().GetNextHop().GetGateway())
	if rule := capturingRule(node, p.FromAddr, p.ToAddr, p.Sent); rule != nil {
		return routeFault{kind: takenByRule, node: node, rule: rule}
	}
	switch {
	case in.lacksRoute(p):
		return routeFault{kind: missingRoute}
	case !forPods(p) || out == nil:
		return routeFault{}
	case in.isDetour(p, out):
		return routeFault{kind: takenByDevice, node: node, detail: out.GetName()}
	case tunnelOf(p) != nil || !gateway.IsValid() || isWide(p) || in.holds(p.To.Node, gateway):
		return routeFault{}
	case isUnresolved(p.Sent.GetHop()) || in.holderOf(gateway) != nil || in.routesDirectly(p.To):
		return routeFault{kind: wrongGateway, node: node, detail: gateway.String()}
	default:
		return routeFault{}
	}
}

func judgeLastHop(p *evidence.PodProbe) routeFault {
	node, hop, cable := p.To.Node, p.Received.GetHop(), p.To.Link()
	if hop == nil || cable == nil || !p.To.IsPod() || p.To.Hidden() || slices.ContainsFunc(p.Received.GetCrossings(), (*pb.Crossing).GetOtherHost) {
		return routeFault{}
	}
	if out := node.Host.Link(hop.GetNextHop().GetInterface()); out != nil && (out == cable || out == node.Host.Captor(cable)) {
		return routeFault{}
	}
	if rule := capturingRule(node, p.FromAddr, p.ToAddr, p.Received); rule != nil {
		return routeFault{kind: takenByRule, node: node, rule: rule}
	}
	return routeFault{kind: podUnrouted, node: node}
}

// capturingRule returns the routing rule that keeps a packet from the main table's route to pods, or
// discards it. A table for a second card, which leads to the same subnet as the main one, is no such case.
func capturingRule(n *evidence.Node, from, to netip.Addr, passage *pb.Passage) *pb.RoutingRule {
	packet := packetOf(from, to)
	for _, c := range passage.GetCrossings() {
		if !c.GetOutgoing() && c.GetOuter() == nil {
			packet.In = n.Host.Link(c.GetInterface())
		}
	}
	rule, hop := n.Host.RuleBehind(packet, passage.GetHop(), topology.MainTable), passage.GetHop().GetNextHop()
	usual := n.Host.RouteIn(topology.MainTable, to)
	sameWay := slices.ContainsFunc(usual.GetNextHops(), func(next *pb.NextHop) bool {
		return next.GetInterface() == hop.GetInterface() && next.GetGateway() == hop.GetGateway()
	})
	toSubnet := n.OnUplink(to) && !topology.DestinationOf(usual).IsSingleIP() && n.Host.Reach(n.Host.Link(hop.GetInterface())) == topology.Uplink
	if hop != nil && (sameWay || toSubnet || topology.DestinationOf(usual).Bits() <= 0) {
		return nil
	}
	return rule
}

func packetOf(from, to netip.Addr) topology.Packet {
	return topology.Packet{From: netip.AddrPortFrom(from, 0), To: netip.AddrPortFrom(to, 0)}
}

// isWide reports whether a packet's route does not tell its destination's pods from others, and leads to a router.
func isWide(p *evidence.PodProbe) bool {
	route, _ := netip.ParsePrefix(p.Sent.GetRoute())
	return p.Sent.GetHop().GetNextHop().GetGateway() != "" && tunnelOf(p) == nil && route.Bits() <= 0
}

// lacksRoute reports whether a packet for pods met a dead end, or took the default route where nodes have their own.
func (in *inquiry) lacksRoute(p *evidence.PodProbe) bool {
	if hop := p.Sent.GetHop(); hop == nil || !forPods(p) || !beforeReceiver(p) || p.Trace.GetFullSize() {
		return false
	} else if hop.GetNextHop() == nil {
		return true
	}
	return isWide(p) && !in.routerCarries(p.From.Node)
}

// routerCarries reports whether a node's default route is meant for pods, as in a cloud that routes
// for them: it has reached some that way, or others have and it has no route of its own to any.
func (in *inquiry) routerCarries(n *evidence.Node) bool {
	byRouter := in.byRouter()
	return byRouter[n] || len(byRouter) > 0 &&
		!slices.ContainsFunc(in.Pods.Ends, func(end *evidence.PodEnd) bool { return end.IsPod() && end.Node != n && hasOwnRoute(n, end) })
}

// reachingByRouter returns the nodes that have reached pods by their default route.
func reachingByRouter(pods *evidence.Pods) map[*evidence.Node]bool {
	nodes := map[*evidence.Node]bool{}
	for path := range pods.Paths() {
		n := path.Source.Node
		if !nodes[n] && path.Destination.IsPod() && path.Crosses() && pods.Reached(path, false) && !hasOwnRoute(n, path.Destination) {
			nodes[n] = true
		}
	}
	return nodes
}

// hasOwnRoute reports whether a node has a narrower route than its default one to an end, in any table.
func hasOwnRoute(n *evidence.Node, to *evidence.PodEnd) bool {
	return n.Host.GetRoutesOmitted() > 0 || slices.ContainsFunc(n.Host.GetRoutes(), func(route *pb.Route) bool {
		prefix := topology.DestinationOf(route)
		return prefix.Bits() > 0 && prefix.Contains(to.Addr) && len(route.GetNextHops()) > 0
	})
}

// isDetour reports whether a packet is routed into a device that has no part in the pod network: a
// bridge of containers, a VPN that its destination lacks, or the node's own pods.
func (in *inquiry) isDetour(p *evidence.PodProbe, out *pb.Link) bool {
	switch {
	case topology.IsTunnel(out):
		return out.GetTunnel() == nil && counterpart(p.To.Node, out) == nil
	case p.From.Node.Host.Reach(out) != topology.Internal || p.Stage != evidence.AtSendingNode:
		return false
	default:
		return out.GetKind() != pb.LinkKind_LINK_KIND_OPEN_VSWITCH && !slices.ContainsFunc(in.ends[p.From.Node], (*evidence.PodEnd).Hidden)
	}
}

func (in *inquiry) holderOf(addr netip.Addr) *evidence.Node {
	if i := slices.IndexFunc(in.Nodes, func(n *evidence.Node) bool { return n.Host.LinkOf(addr) != nil }); i >= 0 {
		return in.Nodes[i]
	}
	return nil
}

// routesDirectly reports whether some node routes to an end by way of that end's own node.
func (in *inquiry) routesDirectly(to *evidence.PodEnd) bool {
	return slices.ContainsFunc(in.nodes, func(n *evidence.Node) bool {
		return slices.ContainsFunc(n.Host.RouteIn(topology.MainTable, to.Addr).GetNextHops(), func(hop *pb.NextHop) bool {
			return to.Node.Host.LinkOf(addrOf(hop.GetGateway())) != nil
		})
	})
}

func (in *inquiry) badRoutes(lost losses) (found []*finding.Finding) {
	for _, group := range groupBy(lost, in.judgeRoute) {
		if group.Key.kind == missingRoute {
			found = append(found, in.missingRoutes(group.Items)...)
		} else {
			found = append(found, claiming(in.describeRoute(group.Key, group.Items), group.Items))
		}
	}
	// A reverse-path filter refuses what comes from where the route does not lead.
	for _, f := range found {
		ways := each.Set(each.Map(f.PodClaims, func(p *evidence.PodProbe) [2]*evidence.Node { return [2]*evidence.Node{p.From.Node, p.To.Node} }))
		f.PodClaims = slices.Concat(f.PodClaims, each.Where(lost, func(p *evidence.PodProbe) bool {
			return p.Received.GetReversePath() != nil && ways[[2]*evidence.Node{p.To.Node, p.From.Node}]
		}))
	}
	return found
}

func (in *inquiry) describeRoute(fault routeFault, lost losses) *finding.Finding {
	node, p := fault.node, lost[0]
	name, hop, peers := node.GetName(), p.Sent.GetHop(), peersOf(node, lost)
	if p.Stage == evidence.AtReceivingNode {
		hop = p.Received.GetHop()
	}
	f := &finding.Finding{
		Code: finding.RouteConflict, Where: on(node, "", lost),
		Evidence: []string{wayTo(node, hop, p.ToAddr)},
	}
	switch fault.kind {
	case takenByRule:
		f = in.ruleTakes(node, fault.rule, hop, p.ToAddr)
		f.Where = on(node, "", lost)
	case takenByDevice:
		f.Where.Interface, f.Message = fault.detail, fmt.Sprintf("%s routes the pods of %s into %s", name, peers, fault.detail)
		f.Remedy = fmt.Sprintf("Move the network on %s out of the pod range, or remove it if it is a leftover; %s lists its routes.",
			fault.detail, shell.Command{"ip", "route", "show", "table", "all", "dev", fault.detail})
	case wrongGateway:
		f.Message, f.Remedy = fmt.Sprintf("%s routes the pods of %s to %s, which is not their node", name, peers, fault.detail), restartPlugin(name)
		f.Evidence = append(f.Evidence, in.whoHolds(p.To.Node, addrOf(fault.detail)))
	default:
		f.Message = fmt.Sprintf("%s has no route to its own pod %s", name, p.ToAddr)
		f.Evidence = append(f.Evidence, fmt.Sprintf("The pod is behind %s.", p.To.GetInterface()))
		f.Remedy = restartPlugin(name) + " Pods that are older than its bridge must be started again."
	}
	return f
}

func (in *inquiry) ruleTakes(node *evidence.Node, rule *pb.RoutingRule, hop *pb.Hop, to netip.Addr) *finding.Finding {
	exempt := cmp.Or(in.rangeOf(to), netip.PrefixFrom(to, to.BitLen()))
	return &finding.Finding{
		Code: finding.RouteConflict, Message: node.GetName() + ": a routing rule takes pod traffic off its route",
		Evidence: []string{wayTo(node, hop, to), say.RoutingRule(rule), say.MainTable(node.Host, to)},
		Remedy:   say.RoutingRuleRemedy(rule, node.Host.Link(hop.GetNextHop().GetInterface()), exempt),
	}
}

func wayTo(node *evidence.Node, hop *pb.Hop, to netip.Addr) string {
	return fmt.Sprintf("For %s, %s has %s.", to, node.GetName(), say.Route(node.Host, hop, to))
}

// whoHolds sets an address that stands for a node against those that the node has.
func (in *inquiry) whoHolds(meant *evidence.Node, addr netip.Addr) string {
	has := fmt.Sprintf("%s has %s", meant.GetName(), ownAddress(in.cluster, meant, addr.Is4()))
	if holder := in.holderOf(addr); holder != nil {
		return fmt.Sprintf("%s, and %s is %s's.", has, addr, holder.GetName())
	}
	return fmt.Sprintf("%s, and no node has %s.", has, addr)
}

// missingRoutes blames the node that lacks its routes, or to whose pods the others lack theirs.
func (in *inquiry) missingRoutes(lost losses) (found []*finding.Finding) {
	groups, senders := cover(lost), each.Distinct(lost, senderOf)
	routed := slices.ContainsFunc(in.Pods.Ends, func(end *evidence.PodEnd) bool {
		return end.IsPod() && end.Addr.Is4() == lost[0].ToAddr.Is4() &&
			slices.ContainsFunc(in.nodes, func(n *evidence.Node) bool { return n != end.Node && hasOwnRoute(n, end) })
	})
	if !routed && len(senders) > 1 {
		return []*finding.Finding{claiming(&finding.Finding{
			Code: finding.RouteConflict, Where: among(senders, lost), Message: "no node has a route to another node's pods", Evidence: []string{wayLine(lost[0])},
			Remedy: "See that the network plug-in runs, and that its BGP sessions are up if it has any. " +
				"If a cloud's router is to carry the pod ranges, check its route table and turn the source/destination check off.",
		}, lost)}
	}
	for _, group := range groups {
		node, own := group.Key, each.Where(group.Items, func(p *evidence.PodProbe) bool { return p.From.Node == group.Key })
		f := &finding.Finding{
			Code: finding.RouteConflict, Where: on(node, "", group.Items), Evidence: []string{wayLine(slices.Concat(own, group.Items)[0])},
			Remedy: restartPlugin(node.GetName()) + " With BGP, see that its sessions are up.",
		}
		switch peers := peersOf(node, group.Items); len(own) {
		case len(group.Items):
			f.Message = fmt.Sprintf("%s has no route to the pods of %s", node.GetName(), peers)
		case 0:
			f.Message = fmt.Sprintf("%s have no route to the pods of %s", peers, node.GetName())
		default:
			f.Message = fmt.Sprintf("routes to pods are missing both ways between %s and %s", node.GetName(), peers)
		}
		found = append(found, claiming(f, group.Items))
	}
	return found
}

func wayLine(p *evidence.PodProbe) string { return wayTo(p.From.Node, p.Sent.GetHop(), p.ToAddr) }
