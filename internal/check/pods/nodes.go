package pods

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/check/mend"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// forwardingOff finds the nodes that take a packet for a pod, or from one, and will not pass it on.
func (in *inquiry) forwardingOff(lost losses) (found []*finding.Finding) {
	type setting struct {
		node   *evidence.Node
		sysctl string
	}
	for _, group := range groupBy(lost, func(p *evidence.PodProbe) setting {
		if node, passage := p.OnNode(); passage.GetForwardingOff() != "" {
			return setting{node, passage.GetForwardingOff()}
		}
		return setting{}
	}) {
		node, sysctl := group.Key.node, group.Key.sysctl
		f := &finding.Finding{
			Code: finding.ForwardingOff, Where: on(node, "", group.Items), Commands: mend.Enable(node, sysctl),
			Message: fmt.Sprintf("%s does not forward its pods' packets: %s is 0", node.GetName(), sysctl),
			Remedy:  fmt.Sprintf("Set %s to 1, and find what turned it off: `grep -r forward /etc/sysctl.conf /etc/sysctl.d`.", sysctl),
		}
		if strings.HasPrefix(sysctl, "net.ipv6.") && slices.ContainsFunc(node.Host.GetRoutes(), (*pb.Route).GetAdvertised) {
			f.Commands, f.Remedy = nil, "First set accept_ra to 2 on its uplink, or it will lose the routes that routers advertise. "+f.Remedy
		}
		found = append(found, claiming(f, group.Items))
	}
	return found
}

// deadCable returns the device between a pod and its node that is down, or nil.
func deadCable(pod *evidence.PodEnd) *pb.Link {
	if !pod.IsPod() || pod.Link() == nil {
		return nil
	}
	if bridge := pod.Node.Host.Captor(pod.Link()); bridge.GetKind() == pb.LinkKind_LINK_KIND_BRIDGE && !bridge.GetUp() {
		return bridge
	}
	if pod.IsProbePod() && !topology.Running(pod.Link()) { // Another pod may be starting.
		return pod.Link()
	}
	return nil
}

// deadDevices finds the bridges and tunnels of the pod network that are down, or gone.
func (in *inquiry) deadDevices(lost losses) (found []*finding.Finding) {
	tunnels := in.deadTunnels(lost)
	for _, group := range groupBy(lost, func(p *evidence.PodProbe) evidence.Device {
		switch {
		case deadCable(p.From) != nil:
			return evidence.Device{Node: p.From.Node, Link: deadCable(p.From)}
		case tunnels[p.From.Node] != nil && forPods(p) && beforeReceiver(p) && in.lacksRoute(p):
			return evidence.Device{Node: p.From.Node, Link: tunnels[p.From.Node]}
		case tunnels[p.To.Node] != nil && forPods(p) && (tunnelOf(p) != nil || in.lacksRoute(p)) && p.Stage < evidence.AtReceivingNode:
			return evidence.Device{Node: p.To.Node, Link: tunnels[p.To.Node]}
		case deadCable(p.To) != nil:
			return evidence.Device{Node: p.To.Node, Link: deadCable(p.To)}
		default:
			return evidence.Device{}
		}
	}) {
		node, name := group.Key.Node, group.Key.Link.GetName()
		f := &finding.Finding{
			Code: finding.LinkDown, Where: on(node, name, group.Items),
			Message: fmt.Sprintf("%s is down, and its pods' traffic needs it", group.Key),
			Remedy:  fmt.Sprintf("Restart the network plug-in's pod on %s, since the routes went with the device. Keep NetworkManager and systemd-networkd away from %s.", node.GetName(), name),
		}
		if node.Host.Link(name) == nil {
			f.Message, f.Remedy = fmt.Sprintf("%s has no %s, by which the other nodes send to its pods", node.GetName(), name), restartPlugin(node.GetName())
		}
		found = append(found, claiming(f, group.Items))
	}
	return found
}

// deadTunnels returns each node's tunnel that is down. For one that is gone, it returns a peer's.
func (in *inquiry) deadTunnels(lost losses) map[*evidence.Node]*pb.Link {
	dead := map[*evidence.Node]*pb.Link{}
	for _, n := range in.nodes {
		for _, own := range ownPodAddresses(n, in.ranges) {
			if topology.IsTunnel(own.Link) && !own.Link.GetUp() {
				dead[n] = own.Link
			}
		}
	}
	for _, p := range lost {
		tunnel := tunnelOf(p)
		if tunnel == nil || !forPods(p) || !in.holds(p.To.Node, carrierOf(p)) && tunnel.GetTunnel() != nil || p.Stage >= evidence.AtReceivingNode {
			continue
		}
		switch far := counterpart(p.To.Node, tunnel); {
		case far == nil && tunnel.GetTunnel() != nil:
			dead[p.To.Node] = tunnel
		case far != nil && !far.GetUp():
			dead[p.To.Node] = far
		}
	}
	return dead
}

// counterpart returns a node's device for a peer's tunnel: that of the same name, or else of the same kind. It may be nil.
func counterpart(n *evidence.Node, tunnel *pb.Link) *pb.Link {
	alike := each.Where(n.Host.GetLinks(), func(link *pb.Link) bool { return link.GetDriver() == tunnel.GetDriver() })
	for _, fits := range []func(*pb.Link) bool{
		func(link *pb.Link) bool { return link.GetName() == tunnel.GetName() },
		func(link *pb.Link) bool {
			return link.GetUp() && link.GetTunnel().GetProtocol() == tunnel.GetTunnel().GetProtocol()
		},
		(*pb.Link).GetUp,
	} {
		if i := slices.IndexFunc(alike, fits); i >= 0 {
			return alike[i]
		}
	}
	return nil
}

// checksums blames the sender's tunnel or card, which was to finish the sum.
func (in *inquiry) checksums(lost losses) (found []*finding.Finding) {
	for _, group := range groupBy(each.Where(lost, (*evidence.PodProbe).Corrupted), senderOf) {
		node, p := group.Key, group.Items[0]
		device := p.Departure().GetInterface()
		if tunnel := tunnelOf(p); tunnel != nil {
			device = tunnel.GetName()
		}
		found = append(found, claiming(&finding.Finding{
			Code: finding.ChecksumError, Where: finding.Place{Node: node.GetName(), Interface: device}.Egress(),
			Message: fmt.Sprintf("%s %s: wrong checksums on pod traffic to %s", node.GetName(), device, peersOf(node, group.Items)),
			Remedy: fmt.Sprintf("Turn checksum offload off with %s, and keep that across restarts. If it does not help, do the same on the card under it.",
				shell.Command{"ethtool", "-K", device, "tx-checksum-ip-generic", "off"}),
		}, group.Items))
	}
	return found
}

// kernelDrops names what else a node is shown to drop packets by: its reverse-path filter, a filter on a device, or its kernel.
func (in *inquiry) kernelDrops(lost losses) (found []*finding.Finding) {
	type dropper struct {
		node *evidence.Node
		code finding.Code
		what string
	}
	for _, group := range groupBy(lost, func(p *evidence.PodProbe) dropper {
		switch node, passage := p.OnNode(); {
		case waitsForPeer(p):
			return dropper{}
		case passage.GetReversePath() != nil:
			return dropper{node, finding.ReversePathFilter, lastCrossing(passage).GetInterface()}
		case isByProgram(passage.GetDrop()):
			return dropper{node, finding.FirewallBlock, passage.GetDrop().GetInterface()}
		case passage.GetDrop() != nil && passage.GetDrop().GetReason() == "NETFILTER_DROP":
			return dropper{node, finding.FirewallBlock, ""}
		case passage.GetDrop() != nil:
			return dropper{node, finding.KernelDrop, passage.GetDrop().GetReason()}
		default:
			return dropper{}
		}
	}) {
		d, p := group.Key, group.Items[0]
		_, passage := p.OnNode()
		f := &finding.Finding{Code: d.code, Where: on(d.node, d.what, group.Items)}
		switch {
		case d.code == finding.ReversePathFilter:
			f.Message = fmt.Sprintf("%s %s: rp_filter discards pod traffic", d.node.GetName(), d.what)
			f.Evidence = []string{fmt.Sprintf("The way back to %s is %s.", p.FromAddr, say.Route(d.node.Host, passage.GetReversePath(), p.FromAddr))}
			f.Remedy = fmt.Sprintf("Masquerade what pods send to nodes, or if the asymmetry is meant, run %s.", say.LoosenReversePath(d.what))
		case d.code == finding.KernelDrop:
			f.Where.Interface, f.Message = "", fmt.Sprintf("%s's kernel drops pod traffic, giving the reason %s", d.node.GetName(), d.what)
			f.Remedy = "Look that reason up in the kernel's include/net/dropreason-core.h; `nstat` on the host shows which counters rise."
		case d.what == "":
			f.Message, f.Evidence = d.node.GetName()+"'s firewall drops pod traffic", say.Rule(passage.GetFirewall())
			f.Remedy = "Accept the pod range in its forward chains, and look at its bridge tables too."
		default:
			f.Message = fmt.Sprintf("%s %s: a tc filter or BPF program drops pod traffic", d.node.GetName(), d.what)
			f.Evidence, f.Remedy = filterLines(p), askDatapath(d.what)
		}
		found = append(found, claiming(f, group.Items))
	}
	return found
}

func lastCrossing(passage *pb.Passage) *pb.Crossing {
	if len(passage.GetCrossings()) == 0 {
		return nil
	}
	return passage.GetCrossings()[len(passage.GetCrossings())-1]
}

// filterLines lists the filters around the place of a loss, and owns up to what they hide.
func filterLines(p *evidence.PodProbe) (lines []string) {
	node, passage := p.OnNode()
	for _, device := range each.GroupBy(passage.GetFilters(), (*pb.DeviceFilter).GetInterface) {
		lines = append(lines, fmt.Sprintf("On %s %s: %s.", node.GetName(), device.Key, strings.Join(each.Distinct(device.Items, say.Filter), "; ")))
	}
	if pod := podOn(p, node); pod != nil && pod.Hidden() {
		lines = append(lines, "eBPF or Open vSwitch carries its pods' packets, so no capture shows the stages within the node.")
	}
	return lines
}

func askDatapath(device string) string {
	return fmt.Sprintf("See what is attached, with %s. If it is the network plug-in's, ask that why it drops, and look at its own kinds of policy. Remove a leftover.",
		shell.Command{"bpftool", "net", "show", "dev", device})
}

// unexplained still places each loss on a side.
func (in *inquiry) unexplained(lost losses) (found []*finding.Finding) {
	const mostLines = 4
	for _, group := range each.GroupBy(lost, lastNode) {
		f := &finding.Finding{
			Code: finding.Unexplained, PodClaims: group.Items, Evidence: each.Map(each.AtMost(mostLines, group.Items), journey),
			Message: "pod traffic is lost between " + say.Nodes(nodesOf(group.Items)) + ", and no capture shows where",
			Remedy:  "Give the agents CAP_NET_RAW if they lack it, and run again.",
		}
		if node := group.Key; node != nil {
			f.Where, f.Message = on(node, "", group.Items), "pod traffic ends on "+node.GetName()+", and the evidence does not say why"
			f.Evidence = append(f.Evidence, filterLines(group.Items[0])...)
			f.Remedy = "Read the log of the network plug-in's pod on " + node.GetName() + ", and look at what lies after the last device above."
		}
		found = append(found, f)
	}
	return found
}

// lastNode returns the node on which a packet ended, or in whose pod. It is nil if that is not known.
func lastNode(p *evidence.PodProbe) *evidence.Node {
	switch {
	case p.Stage == evidence.PodUnwitnessed:
		return nil
	case p.Stage > evidence.BetweenNodes:
		return p.To.Node
	default:
		return p.From.Node
	}
}
