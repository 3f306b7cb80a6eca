package firewall

import (
	"slices"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func (r *Ruleset) staleEntry(packet Packet) *pb.FirewallMatch {
	// Without a nat chain nothing is translated, and asking could load conntrack.
	translates := slices.ContainsFunc(r.tables, func(t *rules.Table) bool { return t.Translates(packet.version()) })
	if !translates || !packet.isTraceable() || packet.isEstablished() || packet.Protocol == pb.Protocol_PROTOCOL_ICMP {
		return nil
	}
	own := rules.Tuple{Protocol: packet.ipProtocol(), Source: packet.Source, Destination: packet.Destination}
	original, reply, err := rules.FindConnection(r.kernel, own)
	if err != nil && packet.port().IsBare() { // With no port to change, an entry also bars the tuple's reverse.
		original, reply, err = rules.FindConnection(r.kernel, rules.Tuple{Protocol: own.Protocol, Source: own.Destination, Destination: own.Source})
	}
	if err != nil || reply.Source == original.Destination {
		return nil
	}
	first := packet
	first.Source, first.Destination = original.Source, original.Destination
	if original.Source != own.Source {
		first.Direction = packet.request().Direction
	}
	if w := r.walk(first, paths{{}}); w.abandoned || slices.ContainsFunc(w.stops, stop.redirects) {
		return nil // The rule is still there.
	}
	return &pb.FirewallMatch{
		Action: pb.FirewallAction_FIREWALL_ACTION_REDIRECT, RedirectedTo: []string{targetText(reply.Source)},
		Entry: &pb.TrackedConnection{
			Protocol: uint32(original.Protocol), Source: original.Source.Addr().String(),
			Destination: original.Destination.Addr().String(), Port: uint32(original.Destination.Port()),
		},
	}
}
