package diagnose

import (
	"cmp"
	"fmt"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

func nextHopOf(p *probe) string { return cmp.Or(gatewayOf(p), p.Way().To.Addr().String()) }

// rightMAC returns the MAC of a lost packet's next hop, by the peer's description or the gateway's
// fresh answer. It returns "" if that is not known.
func rightMAC(p *probe) string {
	if gatewayOf(p) == "" {
		return p.Way().To.Link.GetMac()
	}
	for _, asked := range p.Way().From.Node.GetSolicitations() {
		if asked.GetTarget() == gatewayOf(p) && asked.GetSource() == p.Way().From.Addr().String() {
			return asked.GetMac()
		}
	}
	return ""
}

func staleNeighbors(d *diagnosis) {
	// Where one MAC serves for addresses that work, a proxy answers for the peers.
	type entry struct {
		node *node
		mac  string
	}
	proxies := map[entry]bool{}
	for _, p := range each.Where(d.probes, func(p *probe) bool { return p.Place == evidence.Delivered && !p.Framed() }) {
		if mac := p.Trace.GetAtSource().GetHop().GetNeighborMac(); gatewayOf(p) == "" && !p.Destination.Node.Host.HasMAC(mac) {
			proxies[entry{p.Source.Node, mac}] = true
		}
	}
	stale := func(p *probe) bool {
		way, mac := p.Way(), p.Sender().GetHop().GetNeighborMac()
		astray := p.Place.OnWire() || p.Place == evidence.WrongMAC || p.Place == evidence.ReplyWrongMAC || p.Place == evidence.Impostor
		translated := p.Trace.GetSeenSource() != "" // The answer's next hop is then not the peer.
		if !astray || translated || mac == "" || rightMAC(p) == "" {
			return false
		}
		if gatewayOf(p) != "" { // A gateway may have several MACs, so the entry is wrong only if nothing passes.
			return mac != rightMAC(p) && !d.reaches(way)
		}
		return !way.To.Node.Host.HasMAC(mac) && !proxies[entry{way.From.Node, mac}]
	}
	for _, group := range each.GroupBy(d.openWhere(stale), func(p *probe) device { return deviceOf(p.Way().From) }) {
		finding := group.Key.finding()
		finding.Direction = pb.Direction_DIRECTION_EGRESS
		sample := group.Items[0]
		finding.Message = fmt.Sprintf("%s has the wrong MAC for %s", group.Key,
			pick(gatewayOf(sample) == "", peersOf(group.Key.node, group.Items), "its gateway"))
		finding.Evidence = each.Distinct(group.Items, func(p *probe) string {
			hop, owner := p.Sender().GetHop(), pick(gatewayOf(p) == "", deviceOf(p.Way().To).String(), "the gateway")
			kind := pick(hop.GetNeighbor() == pb.NeighborState_NEIGHBOR_STATE_STATIC, "permanent", "learnt")
			return fmt.Sprintf("Its %s entry for %s is %s; %s has %s.", kind, nextHopOf(p), hop.GetNeighborMac(), owner, rightMAC(p))
		})
		finding.Remedy = fmt.Sprintf("Run %s on %s, and remove whatever configures the entry.",
			shell.Command{"ip", "neigh", "del", nextHopOf(sample), "dev", group.Key.link.GetName()}, group.Key.node.GetName())
		d.explainAll(d.fail(NeighborStale, finding), func(p *probe) bool { return stale(p) && deviceOf(p.Way().From) == group.Key })
	}

	// What is left was misaddressed by a router, and flooded to its host.
	flooded := d.openWhere(func(p *probe) bool {
		return (p.Place == evidence.WrongMAC || p.Place == evidence.ReplyWrongMAC) && gatewayOf(p) != ""
	})
	for _, group := range each.GroupBy(flooded, func(p *probe) *endpoint { return p.Way().To }) {
		e := group.Key
		finding := deviceOf(e).finding()
		finding.Direction = pb.Direction_DIRECTION_INGRESS
		finding.Message = fmt.Sprintf("%s: routed packets for %s arrive addressed to another MAC", deviceOf(e), e.Addr())
		finding.Evidence = []string{fmt.Sprintf("%s from %s came in frames that were not for %s.",
			words.Count(len(group.Items), "probe"), peersOf(e.Node, group.Items), e.Link.GetMac())}
		finding.Remedy = fmt.Sprintf("Clear the entry for %s on the router of its subnet.", e.Addr())
		d.explain(d.fail(NeighborStale, finding), group.Items)
	}
}
