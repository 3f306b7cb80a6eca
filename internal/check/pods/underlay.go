package pods

import (
	"cmp"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// anyPort is the faults between hosts that lose packets whatever they carry.
var anyPort = []finding.Code{
	finding.AddressDuplicate, finding.MACDuplicate, finding.PrefixMismatch, finding.RouteConflict, finding.ReversePathFilter, finding.NeighborStale,
	finding.LinkDown, finding.LinkLoss, finding.BondSlaveLoss, finding.LACPNoPartner, finding.LACPSplit, finding.BondConfig,
	finding.Partition, finding.FlowLoss, finding.PacketLoss, finding.KernelLimit,
}

// bgp is how routed pod networks learn their routes.
var bgp = port.TCP(179)

// underlayFaults gives the faults between the hosts the losses that they would produce.
func (in *inquiry) underlayFaults(lost losses) (found []*finding.Finding) {
	for _, group := range groupBy(lost, in.underlayFault) {
		found = append(found, &finding.Finding{Joins: group.Key, PodClaims: group.Items, Evidence: []string{"Pod traffic takes the same way, and is lost too."}})
	}
	return found
}

func (in *inquiry) underlayFault(p *evidence.PodProbe) *finding.Finding {
	checked := false
	for _, pair := range in.pairsUnder(p) {
		paths := in.Between(pair)
		checked = checked || len(paths) > 0
		dead := !slices.ContainsFunc(paths, in.Works)
		for _, path := range paths {
			for _, f := range in.faultsUnder(path, p.Trace.GetFullSize()) {
				if in.wouldLose(f, path, dead, p) {
					return f
				}
			}
		}
	}
	if checked || !p.Crosses() {
		return nil
	}
	return in.faultOnCard(p)
}

// faultOnCard is for two nodes between which no path was asked for. It returns a fault that their
// other peers have shown on a card that the packet needs.
func (in *inquiry) faultOnCard(p *evidence.PodProbe) *finding.Finding {
	codes := anyPort
	if p.Trace.GetFullSize() {
		codes = []finding.Code{finding.MTUBlackhole, finding.MTUMismatch}
	} else if !isOnWay(p) && !in.lacksRoute(p) {
		return nil
	}
	for _, probe := range in.Losses {
		shared := slices.ContainsFunc(nodesOf(losses{p}), func(n *evidence.Node) bool { return n == probe.Source.Node || n == probe.Destination.Node })
		if f := in.Claimant(probe); f != nil && !f.Harmless && shared && probe.LastSeen.Stalled() && waitsForPeer(p) {
			return f
		}
	}
	carrier := carrierOf(p)
	for _, f := range each.Where(in.Faults(), func(f *finding.Finding) bool {
		return slices.Contains(codes, f.Code) && f.Code != finding.RouteConflict
	}) {
		for _, e := range slices.Concat(p.From.Node.Endpoints, p.To.Node.Endpoints) {
			needed := !in.holds(p.To.Node, carrier) || e.Addr() == carrier || e.Node == p.From.Node && e.Stack.Has(cardOf(p))
			if needed && f.Where.Node == e.Node.GetName() && e.Stack.Has(f.Where.Interface) {
				return f
			}
		}
	}
	return nil
}

// cardOf returns the device by which a packet left its node, or was to leave.
func cardOf(p *evidence.PodProbe) string {
	return cmp.Or(p.Sent.GetTunnel().GetHop().GetNextHop().GetInterface(), p.Departure().GetInterface(), outLink(p).GetName())
}

// waitsForPeer reports whether a packet never left, because nothing on the nodes' network answered ARP for it.
func waitsForPeer(p *evidence.PodProbe) bool {
	bare := p.Stage == evidence.AtSendingNode && tunnelOf(p) == nil && isUnresolved(p.Sent.GetHop())
	return p.Crosses() && (bare || p.Stage == evidence.InTunnel && isUnresolved(p.Sent.GetTunnel().GetHop()))
}

// isOnWay reports whether a packet was lost where it depends on the network between the nodes.
func isOnWay(p *evidence.PodProbe) bool {
	return at(evidence.InTunnel, evidence.BetweenNodes, evidence.StillWrapped)(p) || p.Stage == evidence.AtSendingNode && isUnresolved(p.Sent.GetHop())
}

// pairsUnder returns the checked pairs of addresses, either way, that a packet's way between its nodes depends on.
func (in *inquiry) pairsUnder(p *evidence.PodProbe) []evidence.Pair {
	from, to := p.From.Node, p.To.Node
	pairs := slices.Concat(in.between()[[2]*evidence.Node{from, to}], in.between()[[2]*evidence.Node{to, from}])
	if in.lacksRoute(p) {
		return pairs
	}
	carrier, out := carrierOf(p), from.Host.Link(cardOf(p))
	return each.Where(pairs, func(pair evidence.Pair) bool {
		path := pair.On(port.Port{})
		if in.holds(to, carrier) {
			return path.EndAt(to).Addr() == carrier
		}
		if tunnel := tunnelOf(p); tunnel != nil { // Only a tunnel that hides its endpoint may use any pair.
			return tunnel.GetTunnel() == nil
		}
		return out != nil && (path.EndAt(from).SendsBy(out) || path.EndAt(from).Stack.Has(out.GetName()))
	})
}

// faultsUnder returns the errors that lose small or large packets on a path between hosts.
func (in *inquiry) faultsUnder(path evidence.Path, full bool) (faults []*finding.Finding) {
	for _, probe := range in.On(path) {
		if f := in.Claimant(probe); f != nil && !f.Harmless && probe.Padded() == full {
			faults = append(faults, f)
		}
	}
	for _, f := range in.Entries() {
		owner := cmp.Or(f.Joins, f)
		ofSize := owner.Code == finding.MTUBlackhole || owner.Code == finding.MTUMismatch
		if !owner.Harmless && ofSize == full && (f.Affects.Has(path) || f.Breaks.Has(path)) {
			faults = append(faults, owner)
		}
	}
	return each.Unique(faults)
}

// wouldLose reports whether a fault on a path between hosts accounts for a packet of the pod network.
func (in *inquiry) wouldLose(f *finding.Finding, path evidence.Path, dead bool, p *evidence.PodProbe) bool {
	node, passage := p.OnNode()
	switch {
	case p.Trace.GetFullSize():
		return !stoppedByRule(p)
	case in.lacksRoute(p):
		return (path.Port == bgp || dead) && !in.Works(path)
	case f.Code == finding.FirewallBlock && isByProgram(passage.GetDrop()):
		return f.Where.Node == node.GetName() && f.Where.Interface == passage.GetDrop().GetInterface()
	case !isOnWay(p):
		return false
	case carries(path.Port, p), slices.Contains(anyPort, f.Code):
		return true
	default:
		return dead && !stoppedByRule(p) && (f.Code == finding.NetworkBlock && !in.Works(path) && in.isCutOff(path) || isUnresolved(passage.GetHop()))
	}
}

// isCutOff tells a block of everything from a block of the one port that was checked.
func (in *inquiry) isCutOff(path evidence.Path) bool {
	stalled := slices.ContainsFunc(in.On(path), func(p *evidence.Probe) bool { return p.LastSeen.Stalled() })
	return stalled || !in.Reaches(path.Pair()) || !in.Reaches(path.Pair().Reverse())
}

// carries reports whether a port is that of the tunnel which a packet took. WireGuard does not tell its own.
func carries(to port.Port, p *evidence.PodProbe) bool {
	tunnel := tunnelOf(p)
	if known, ok := topology.TunnelPort(tunnel); ok {
		return known.Carrier() == to.Carrier()
	}
	return tunnel != nil && (to.IsUDP() || to.IsIPsec())
}

// underlayIsUnexplained reports whether a packet was lost where the hosts' own are too, with no finding to join.
func (in *inquiry) underlayIsUnexplained(p *evidence.PodProbe) bool {
	if p.Stage != evidence.BetweenNodes || p.Trace.GetFullSize() || in.underlayFault(p) != nil {
		return false
	}
	return slices.ContainsFunc(in.pairsUnder(p), func(pair evidence.Pair) bool {
		paths := in.Between(pair)
		failsUnclaimed := func(path evidence.Path) bool {
			doubt, _ := in.Doubt(path)
			return doubt.Tried() && !in.Works(path) && len(in.faultsUnder(path, false)) == 0
		}
		failing := each.Where(paths, failsUnclaimed)
		return len(paths) > 0 && len(failing) == len(paths) || slices.ContainsFunc(failing, func(path evidence.Path) bool { return carries(path.Port, p) })
	})
}
