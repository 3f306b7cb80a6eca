package pods

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

const restartPods = " Pods keep their MTU until they are started again."

// overheadOf returns what a packet's tunnel adds to it, as far as that is known.
func overheadOf(p *evidence.PodProbe) uint32 {
	const ipv4Header, ipv6Header = 20, 40
	tunnel, known := topology.TunnelPort(tunnelOf(p))
	switch {
	case !known:
		return 0
	case carrierOf(p).Is6():
		return uint32(ipv6Header + tunnel.Overhead())
	default:
		return uint32(ipv4Header + tunnel.Overhead())
	}
}

// tightDevice returns a device on a packet's way whose MTU is too small for it, and the largest packet of a pod's that would fit.
func tightDevice(p *evidence.PodProbe) (tight evidence.Device, fits uint32) {
	fits = p.Trace.GetSent().GetSize()
	consider := func(n *evidence.Node, link *pb.Link, overhead uint32) {
		if link.GetMtu() > overhead && link.GetMtu()-overhead < fits {
			tight, fits = evidence.Device{Node: n, Link: link}, link.GetMtu()-overhead
		}
	}
	from, to := p.From.Node, p.To.Node
	if p.From.IsPod() {
		consider(from, p.From.Link(), 0)
	}
	consider(from, outLink(p), 0)
	consider(from, from.Host.Link(p.Sent.GetTunnel().GetHop().GetNextHop().GetInterface()), overheadOf(p))
	consider(to, to.Host.LinkOf(carrierOf(p)), overheadOf(p))
	consider(to, to.Host.Link(p.Received.GetHop().GetNextHop().GetInterface()), 0)
	consider(to, p.To.Link(), 0)
	return tight, fits
}

// oversized finds the ways that carry small packets and lose those of the pods' MTU.
func (in *inquiry) oversized(lost losses) (found []*finding.Finding) {
	large := each.Where(lost, func(p *evidence.PodProbe) bool { return p.Trace.GetFullSize() && !p.Corrupted() })
	for _, group := range each.GroupBy(large, func(p *evidence.PodProbe) bool {
		tight, _ := tightDevice(p)
		return tight.Node != nil
	}) {
		p, nodes := group.Items[0], nodesOf(group.Items)
		size := p.Trace.GetSent().GetSize()
		between := "among " + say.Nodes(nodes)
		if shared := cover(group.Items); len(shared) == 1 {
			nodes, between = []*evidence.Node{shared[0].Key}, withPeers(shared[0].Key, group.Items)
		}
		f := &finding.Finding{
			Code: finding.MTUBlackhole, Where: among(nodes, group.Items),
			Message: fmt.Sprintf("pods' packets of %d bytes vanish %s, and small ones get through", size, between),
			Remedy:  "Lower the MTU in the network plug-in's settings, or raise it on the way." + restartPods,
		}
		if overhead := overheadOf(p); overhead > 0 {
			f.Evidence = []string{fmt.Sprintf("%s adds %d bytes, which makes %d.", tunnelOf(p).GetName(), overhead, size+overhead)}
		}
		if tight, fits := tightDevice(p); group.Key {
			f.Code, f.Evidence = finding.MTUMismatch, append(f.Evidence, fmt.Sprintf("%s has MTU %d.", tight, tight.Link.GetMtu()))
			f.Remedy = fmt.Sprintf("Set the MTU in the network plug-in's settings to %d or less, or raise that of %s.%s", fits, tight.Link.GetName(), restartPods)
		}
		found = append(found, claiming(f, group.Items))
	}
	return found
}

// narrowWays warns of pods whose MTU is larger than their node's way to the others. The sender is told, so nothing is lost for good.
func (in *inquiry) narrowWays(earlier []*finding.Finding) []*finding.Finding {
	ofSize := func(f *finding.Finding) bool { return f.Code == finding.MTUMismatch || f.Code == finding.MTUBlackhole }
	narrowed := each.Where(in.Pods.GetRows(), func(row *pb.PodRow) bool {
		source := in.Pods.Ends[row.GetSource()]
		// Such a datapath may give its pods' routes a lower MTU than their devices, which only a probe pod shows.
		unknown := !source.IsPod() && slices.ContainsFunc(in.ends[source.Node], (*evidence.PodEnd).Hidden)
		return spans.Set(row.GetNarrowed()).Len() > 0 && source.GetMtu() > row.GetNarrowest() && !unknown
	})
	if len(narrowed) == 0 || slices.ContainsFunc(slices.Concat(in.Entries(), earlier), ofSize) {
		return nil
	}
	least := slices.MinFunc(narrowed, func(a, b *pb.PodRow) int { return int(a.GetNarrowest()) - int(b.GetNarrowest()) })
	nodes := each.Distinct(narrowed, func(row *pb.PodRow) *evidence.Node { return in.Pods.Ends[row.GetSource()].Node })
	return []*finding.Finding{{
		Code: finding.MTUMismatch, Where: among(nodes, nil), Harmless: true,
		Message: fmt.Sprintf("pods on %s have MTU %d, and their way to other nodes' pods carries %d",
			say.Nodes(nodes), in.Pods.Ends[least.GetSource()].GetMtu(), least.GetNarrowest()),
		Evidence: []string{`Larger packets are fragmented, or refused with "too big". That fails wherever a policy or a Service hides the error from the sender.`},
		Remedy:   fmt.Sprintf("Set the MTU in the network plug-in's settings to %d or less.%s", least.GetNarrowest(), restartPods),
	}}
}
