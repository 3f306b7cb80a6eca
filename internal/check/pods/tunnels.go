package pods

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// wrongAddresses finds the nodes whose plug-in has told the others an address that is the node's own,
// and not the one by which they reach it.
func (in *inquiry) wrongAddresses(lost losses) []*finding.Finding {
	astray := each.Where(lost, func(p *evidence.PodProbe) bool {
		carrier := carrierOf(p)
		if !forPods(p) || !beforeReceiver(p) || p.To.Node.Host.LinkOf(carrier) == nil || p.To.Node.Host.LinkOf(carrier) == tunnelOf(p) || carrier.IsLinkLocalUnicast() {
			return false
		}
		known := each.Where(in.clusterAddresses(p.To.Node), func(addr netip.Addr) bool { return addr.Is4() == carrier.Is4() })
		return p.From.Node.Host.LinkOf(carrier) != nil || len(known) > 0 && !slices.Contains(known, carrier)
	})
	if len(astray) == 0 {
		return nil
	}
	const mostLines = 4
	byNode := each.GroupBy(astray, receiverOf)
	nodes := each.Distinct(astray, receiverOf)
	f := &finding.Finding{
		Code: finding.OverlayMismatch, Where: among(nodes, astray),
		Message: fmt.Sprintf("the network plug-in on %s chose an address that the other nodes do not reach", say.Nodes(nodes)),
		Remedy:  "Tell the plug-in which interface to use, as flannel's --iface and Calico's IP_AUTODETECTION_METHOD do, and restart its pods.",
	}
	for _, group := range each.AtMost(mostLines, byNode) {
		node, p := group.Key, group.Items[0]
		chosen := carrierOf(p)
		line := fmt.Sprintf("The pods of %s are sought at %s, on its %s", node.GetName(), chosen, node.Host.LinkOf(chosen).GetName())
		if p.From.Node.Host.LinkOf(chosen) != nil {
			line += ", which " + p.From.Node.GetName() + " has too"
		}
		if known := in.clusterAddresses(node); len(known) > 0 && !slices.Contains(known, chosen) {
			line += fmt.Sprintf(". The node is checked at %s", known[0])
		}
		f.Evidence = append(f.Evidence, line+".")
	}
	return []*finding.Finding{claiming(f, astray)}
}

// clusterAddresses returns those by which the API knows a node, or else those that the run checks.
func (in *inquiry) clusterAddresses(n *evidence.Node) []netip.Addr {
	if known := internalAddresses(in.cluster, n); len(known) > 0 {
		return known
	}
	return each.Map(n.Endpoints, (*evidence.Endpoint).Held)
}

// mismatch is a tunnel's setting for a peer, and what the peer has. The zero one is none.
type mismatch struct {
	what, used, actual string
	peer               *evidence.Node
}

// The settings that can differ. The first two are one for all of a device's peers.
const (
	vniSetting      = "VNI"
	portSetting     = "port"
	endpointSetting = "endpoint"
	macSetting      = "MAC"
)

func (in *inquiry) mismatchOf(p *evidence.PodProbe) mismatch {
	own, peer := tunnelOf(p), p.To.Node
	misaddressed := slices.ContainsFunc(p.Received.GetCrossings(), func(c *pb.Crossing) bool { return c.GetOtherHost() && c.GetOuter() == nil })
	if own.GetTunnel() == nil || !forPods(p) || p.Stage > evidence.StillWrapped && !misaddressed || p.Stage < evidence.AtSendingNode {
		return mismatch{}
	}
	far, hop, endpoint := counterpart(peer, own), p.Sent.GetHop(), carrierOf(p)
	fixed := far != nil && !own.GetTunnel().GetExternal() && !far.GetTunnel().GetExternal()
	vni := cmp.Or(p.Outer().GetVni(), own.GetTunnel().GetVni())
	switch {
	case beforeReceiver(p) && endpoint.IsValid() && !endpoint.IsMulticast() && !in.holds(peer, endpoint):
		return mismatch{endpointSetting, endpoint.String(), ownAddress(in.cluster, peer, endpoint.Is4()).String(), peer}
	case far != nil && far.GetTunnel().GetProtocol() != own.GetTunnel().GetProtocol():
		return mismatch{portSetting, own.GetTunnel().GetProtocol(), far.GetTunnel().GetProtocol(), peer}
	case fixed && vni != far.GetTunnel().GetVni():
		return mismatch{vniSetting, fmt.Sprint(vni), fmt.Sprint(far.GetTunnel().GetVni()), peer}
	case !fixed || far.GetMac() == "" || far.GetMaster() != 0 || outLink(p) != own:
		return mismatch{}
	case hop.GetNeighborMac() != far.GetMac() && (misaddressed || p.Stage <= evidence.InTunnel):
		return mismatch{macSetting, cmp.Or(hop.GetNeighborMac(), "none"), far.GetMac(), peer}
	case p.Sent.GetTunnel() != nil && !endpoint.IsValid():
		return mismatch{endpointSetting, "none", cmp.Or(far.GetTunnel().GetLocal(), ownAddress(in.cluster, peer, true).String()), peer}
	default:
		return mismatch{}
	}
}

// wrongTunnels blames the node that differs from the rest: for an entry that is its holder, unless all have the same.
func (in *inquiry) wrongTunnels(lost losses) (found []*finding.Finding) {
	type fault struct {
		node *evidence.Node
		what string
	}
	blamed := map[*evidence.PodProbe]fault{}
	var ofDevices losses
	for _, group := range groupBy(lost, in.mismatchOf) {
		m := group.Key
		if m.what == vniSetting || m.what == portSetting {
			ofDevices = append(ofDevices, group.Items...)
			continue
		}
		unanimous := len(each.Distinct(group.Items, senderOf)) > 1 && !in.isReached(m.peer, group.Items[0].ToAddr.Is4())
		for _, p := range group.Items {
			if blamed[p] = (fault{p.From.Node, m.what}); unanimous {
				blamed[p] = fault{m.peer, m.what}
			}
		}
	}
	for _, group := range cover(ofDevices) {
		for _, p := range group.Items {
			blamed[p] = fault{group.Key, in.mismatchOf(p).what}
		}
	}
	for _, group := range groupBy(lost, func(p *evidence.PodProbe) fault { return blamed[p] }) {
		found = append(found, claiming(in.describeMismatch(group.Key.node, group.Items), group.Items))
	}
	return found
}

// isReached reports whether any other node gets through to a node's part of the pod network.
func (in *inquiry) isReached(n *evidence.Node, ipv4 bool) bool {
	for w := range in.working() {
		if w.node == n && w.ipv4 == ipv4 && !w.outward && w.destination != pb.PodEndKind_POD_END_KIND_NODE {
			return true
		}
	}
	return false
}

func (in *inquiry) describeMismatch(node *evidence.Node, lost losses) *finding.Finding {
	p := lost[max(slices.IndexFunc(lost, func(p *evidence.PodProbe) bool { return p.From.Node == node }), 0)]
	m, device, name, peers := in.mismatchOf(p), tunnelOf(p), node.GetName(), peersOf(node, lost)
	f := &finding.Finding{Code: finding.OverlayMismatch, Remedy: restartPlugin(name)}
	ofDevice := m.what == vniSetting || m.what == portSetting
	switch {
	case ofDevice && p.From.Node == node:
		f.Message = fmt.Sprintf("%s %s has the %s %s, and that of %s has %s", name, device.GetName(), m.what, m.used, peers, m.actual)
	case p.From.Node != node:
		device = cmp.Or(counterpart(node, device), device)
		f.Message = fmt.Sprintf("%s %s has the %s %s, and %s have %s for it", name, device.GetName(), m.what, m.actual, peers, m.used)
		f.Remedy = fmt.Sprintf("Restart the network plug-in's pod on %s, so that it announces its %s afresh.", name, m.what)
	case m.used == "none":
		f.Message = fmt.Sprintf("%s %s has no %s for %s, which has %s", name, device.GetName(), m.what, m.peer.GetName(), m.actual)
	default:
		f.Message = fmt.Sprintf("%s %s has the %s %s for %s, which has %s", name, device.GetName(), m.what, m.used, m.peer.GetName(), m.actual)
	}
	switch {
	case ofDevice:
		f.Remedy = fmt.Sprintf("Give the network plug-in on %s the same settings as on the others, delete %s there, and restart its pod.", name, device.GetName())
	case p.From.Node == node && peers != m.peer.GetName():
		f.Evidence = []string{fmt.Sprintf("Its entries for %s are all wrong.", peers)}
	case p.From.Node != node && m.what == macSetting:
		f.Remedy += " If systemd changes the MAC, set MACAddressPolicy=none for that device."
	}
	f.Where = on(node, device.GetName(), lost)
	return f
}
