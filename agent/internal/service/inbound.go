package service

import (
	"log/slog"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/agent/internal/firewall"
	"github.com/probemesh/probemesh/agent/internal/neighbor"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// inbound tells what the firewall does to a peer's first packet. Its zero value, for a ruleset that
// was not read, knows of nothing.
type inbound struct {
	log       *slog.Logger
	ruleset   *firewall.Ruleset
	host      *topology.Host
	addresses []topology.Address // those that peers can reach
}

// openInbound is followed by close.
func (a *Agent) openInbound(ports []port.Port, links []*pb.Link) inbound {
	if !slices.ContainsFunc(ports, func(p port.Port) bool { return p.Number != 0 }) {
		return inbound{}
	}
	ruleset, err := a.rules.Open()
	if err != nil {
		return inbound{}
	}
	described := topology.NewHost(&pb.Host{Links: links})
	return inbound{a.Log, ruleset, described, each.Where(described.Addresses, func(own topology.Address) bool {
		return own.Global() && described.Reach(own.Link) != topology.Internal
	})}
}

func (in inbound) close() {
	if in.ruleset == nil {
		return
	}
	if err := in.ruleset.Unread(); err != nil {
		in.log.Warn("every port is taken for forwarded and counted", "error", err)
	}
	in.ruleset.Close()
}

// packetsTo returns a neighbour's packet to a port of each address.
func (in inbound) packetsTo(p port.Port) []firewall.Packet {
	const anySourcePort = 40000
	return each.Map(in.addresses, func(own topology.Address) firewall.Packet {
		return firewall.Packet{
			Direction: firewall.Inbound, Protocol: p.Protocol, Devices: []firewall.Device{deviceOf(own.Link)},
			Source: netip.AddrPortFrom(own.Addr().Next(), anySourcePort), Destination: netip.AddrPortFrom(own.Addr(), p.Number),
		}
	})
}

// forwarding returns the test of whether the firewall sends a port elsewhere, such as to a
// container. Where the rules leave that open, a port is taken for free only if a stand-in is wanted on it.
func (in inbound) forwarding(standIns []port.Port) func(port.Port) bool {
	return func(p port.Port) bool {
		return slices.ContainsFunc(in.packetsTo(p), func(packet firewall.Packet) bool {
			action := in.ruleset.Trace(packet).GetAction()
			return action == pb.FirewallAction_FIREWALL_ACTION_REDIRECT || in.ruleset.Unread() != nil ||
				action == pb.FirewallAction_FIREWALL_ACTION_UNSPECIFIED && !slices.Contains(standIns, p) && !in.ruleset.ProxiesToItself(packet)
		})
	}
}

// sourceLimits returns the counts that the firewall keeps of each source's connections to some ports.
func (in inbound) sourceLimits(ports []port.Port) []*pb.SourceLimit {
	var packets []firewall.Packet
	for _, p := range each.Where(ports, port.Port.IsTCP) {
		packets = append(packets, in.packetsTo(p)...)
	}
	if len(packets) == 0 {
		return nil
	}
	return in.ruleset.SourceLimits(packets)
}

// dropsEstablished reports whether the firewall lets a SYN in to a port, and certainly not what follows.
func (in inbound) dropsEstablished(p port.Port, peers []neighbor.Peer) bool {
	return p.IsTCP() && slices.ContainsFunc(in.packetsTo(p), func(syn firewall.Packet) bool {
		// The rules may admit the cluster's own addresses alone.
		if i := slices.IndexFunc(peers, func(peer neighbor.Peer) bool { return peer.Source == syn.Destination.Addr() }); i >= 0 {
			syn.Source = netip.AddrPortFrom(peers[i].Addr, syn.Source.Port())
		}
		next := syn
		next.FollowUp = true
		return blocks(in.ruleset.Predict(next)) && in.ruleset.Predict(syn) == nil
	})
}

func blocks(match *pb.FirewallMatch) bool {
	return match.GetAction() == pb.FirewallAction_FIREWALL_ACTION_DROP || match.GetAction() == pb.FirewallAction_FIREWALL_ACTION_REJECT
}
