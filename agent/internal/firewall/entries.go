package firewall

import (
	"slices"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// StaleEntry returns the entry of connection tracking that sends a probe elsewhere although no rule
// does, or nil. An entry outlives the rule that made it for as long as packets keep coming. It asks
// the calling thread's network namespace.
func (r *Ruleset) StaleEntry(packet Packet) *pb.FirewallMatch {
	packet.Source, packet.Destination = plain(packet.Source), plain(packet.Destination)
	// Without a nat chain nothing is translated, and asking could load conntrack.
	translates := slices.ContainsFunc(r.tables, func(t *rules.Table) bool { return t.Translates(packet.version()) })
	if !translates || !packet.isTraceable() || packet.isEstablished() || packet.Protocol == pb.Protocol_PROTOCOL_ICMP {
		return nil
	}
	own := rules.Tuple{Protocol: packet.ipProtocol(), Source: packet.Source, Destination: packet.Destination}
	original, reply, err := rules.FindConnection(own)
	other := reply
	if reply == own {
		other = original
	}
	if err != nil || other.Source == own.Destination || !other.Source.IsValid() {
		return nil
	}
	if w := r.walk(packet, paths{{}}); reply != own && (w.abandoned || slices.ContainsFunc(w.stops, stop.redirects)) {
		return nil // The probe may have made the entry itself.
	}
	return &pb.FirewallMatch{
		Action: pb.FirewallAction_FIREWALL_ACTION_REDIRECT, RedirectedTo: []string{other.Source.String()},
		Entry: &pb.TrackedConnection{
			Protocol: uint32(original.Protocol), Source: original.Source.Addr().String(),
			Destination: original.Destination.Addr().String(), Port: uint32(original.Destination.Port()),
		},
	}
}
