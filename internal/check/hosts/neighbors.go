package hosts

import (
	"cmp"
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// staleNeighbors finds hosts whose neighbour table has the wrong MAC for a peer or a gateway.
func staleNeighbors(c *check.Case) (found []*finding.Finding) {
	proxies := proxyMACs(c)
	senderOf := func(p *evidence.Probe) evidence.Device { return p.Way().From.Device() }
	lost := c.UnclaimedOfAnySize(func(p *evidence.Probe) bool { return sentToWrongMAC(c, p, proxies) })
	ofAnySize := each.Index(lost, senderOf)
	for _, small := range each.GroupBy(each.Where(lost, c.IsUnclaimed), senderOf) {
		f := staleNeighbor(small.Key, small.Items)
		f.Claims = slices.Concat(ofAnySize[small.Key], unadvertised(c, small.Items))
		found = append(found, f)
	}
	return found
}

// unadvertised returns the probes by which peers wait in vain for the MAC of a host that has a permanent
// wrong entry for them. Unlike an ARP reply, a neighbour advertisement goes by that entry.
func unadvertised(c *check.Case, misaddressed []*evidence.Probe) []*evidence.Probe {
	waysBack := map[evidence.Pair]bool{}
	for _, p := range misaddressed {
		if p.Source.Addr().Is6() && p.Gateway() == "" && p.Sender().GetHop().GetNeighbor() == pb.NeighborState_NEIGHBOR_STATE_STATIC {
			waysBack[p.Way().Reverse()] = true
		}
	}
	return c.UnclaimedOfAnySize(func(p *evidence.Probe) bool { return p.LastSeen.Stalled() && waysBack[p.Way()] && !p.WaitsForGateway() })
}

// neighbor is a MAC in a node's table.
type neighbor struct {
	node *evidence.Node
	mac  string
}

// proxyMACs returns those that are not a peer's own, and by which it is reached all the same.
func proxyMACs(c *check.Case) map[neighbor]bool {
	proxies := map[neighbor]bool{}
	for _, p := range c.Telling {
		deliveredOnLink := p.LastSeen == evidence.Delivered && !p.Framed() && p.Gateway() == ""
		if mac := p.Sender().GetHop().GetNeighborMac(); deliveredOnLink && !p.Destination.Node.Host.HasMAC(mac) {
			proxies[neighbor{p.Source.Node, mac}] = true
		}
	}
	for _, proxy := range answeringForMany(c) {
		proxies[proxy] = true
	}
	return proxies
}

// answeringForMany returns the entries whose MAC is no node's, and was learnt for several nodes. A cloud
// that answers all ARP itself looks so, even where its security groups let no probe through.
func answeringForMany(c *check.Case) (entries []neighbor) {
	learnt := each.Where(c.Losses, func(p *evidence.Probe) bool {
		return p.LastSeen.OnWire() && p.Gateway() == "" && p.Sender().GetHop().GetNeighbor() == pb.NeighborState_NEIGHBOR_STATE_LEARNT
	})
	for _, group := range each.GroupBy(learnt, func(p *evidence.Probe) string { return p.Sender().GetHop().GetNeighborMac() }) {
		peers := each.Distinct(group.Items, func(p *evidence.Probe) *evidence.Node { return p.Way().To.Node })
		if len(peers) == 1 && !slices.ContainsFunc(group.Items, answersAfresh) || ownerOf(c.Nodes, group.Key) != "" {
			continue
		}
		for _, p := range group.Items {
			entries = append(entries, neighbor{p.Way().From.Node, group.Key})
		}
	}
	return entries
}

// answersAfresh reports whether the MAC that a packet was sent to still answers for its peer. Its entry is then not stale.
func answersAfresh(p *evidence.Probe) bool {
	return slices.ContainsFunc(p.Way().From.Node.GetSolicitations(), func(asked *pb.Solicitation) bool {
		return asked.GetTarget() == nextHopOf(p) && asked.GetMac() == p.Sender().GetHop().GetNeighborMac()
	})
}

func sentToWrongMAC(c *check.Case, p *evidence.Probe, proxies map[neighbor]bool) bool {
	way, mac := p.Way(), p.Sender().GetHop().GetNeighborMac()
	astray := p.LastSeen.OnWire() || p.LastSeen.Misaddressed() || p.LastSeen == evidence.Impostor
	translated := p.Trace.GetSeenSource() != "" // The answer's next hop is then not the peer.
	switch {
	case !astray || translated || mac == "" || rightMAC(p) == "":
		return false
	case p.Gateway() != "": // A gateway may have several MACs, so the entry is wrong only if nothing passes.
		return mac != rightMAC(p) && !c.Reaches(way)
	default:
		return !way.To.Node.Host.HasMAC(mac) && !proxies[neighbor{way.From.Node, mac}]
	}
}

func nextHopOf(p *evidence.Probe) string { return cmp.Or(p.Gateway(), p.Way().To.Addr().String()) }

// rightMAC returns the MAC of a lost packet's next hop, by the peer's description or the gateway's
// fresh answer. It returns "" if that is not known.
func rightMAC(p *evidence.Probe) string {
	if p.Gateway() == "" {
		return p.Way().To.Link.GetMac()
	}
	for _, asked := range p.Way().From.Node.GetSolicitations() {
		if asked.GetTarget() == p.Gateway() && asked.GetSource() == p.Way().From.Held().String() {
			return asked.GetMac()
		}
	}
	return ""
}

func staleNeighbor(at evidence.Device, lost []*evidence.Probe) *finding.Finding {
	whom := "its gateway"
	if lost[0].Gateway() == "" {
		whom = say.Peers(at.Node, lost)
	}
	remove := shell.Command{"ip", "neigh", "del", nextHopOf(lost[0]), "dev", at.Link.GetName()}
	return &finding.Finding{
		Code: finding.NeighborStale, Where: finding.On(at).Egress(),
		Message:  fmt.Sprintf("%s has the wrong MAC for %s", at, whom),
		Evidence: each.Distinct(lost, describeEntry),
		Remedy:   fmt.Sprintf("Run %s on %s, and remove whatever configures the entry.", remove, at.Node.GetName()),
	}
}

func describeEntry(p *evidence.Probe) string {
	hop, kind, owner := p.Sender().GetHop(), "learnt", "the gateway"
	if hop.GetNeighbor() == pb.NeighborState_NEIGHBOR_STATE_STATIC {
		kind = "permanent"
	}
	if p.Gateway() == "" {
		owner = p.Way().To.Device().String()
	}
	return fmt.Sprintf("Its %s entry for %s is %s; %s has %s.", kind, nextHopOf(p), hop.GetNeighborMac(), owner, rightMAC(p))
}

// staleRouterEntries finds packets that a router misaddressed, and that were flooded to their host.
func staleRouterEntries(c *check.Case) (found []*finding.Finding) {
	flooded := c.Unclaimed(func(p *evidence.Probe) bool { return p.LastSeen.Misaddressed() && p.Gateway() != "" })
	for _, group := range each.GroupBy(flooded, func(p *evidence.Probe) *evidence.Endpoint { return p.Way().To }) {
		e, lost := group.Key, group.Items
		found = append(found, &finding.Finding{
			Code: finding.NeighborStale, Where: finding.On(e.Device()).Ingress(), Claims: lost,
			Message: fmt.Sprintf("%s: routed packets for %s arrive addressed to another MAC", e.Device(), e.Addr()),
			Evidence: []string{fmt.Sprintf("%s from %s came in frames that were not for %s.",
				words.Count(len(lost), "probe"), say.Peers(e.Node, lost), e.Link.GetMac())},
			Remedy: fmt.Sprintf("Clear the entry for %s on the router of its subnet.", e.Addr()),
		})
	}
	return found
}
