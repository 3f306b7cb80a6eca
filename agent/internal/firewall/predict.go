package firewall

import pb "github.com/probemesh/probemesh/gen/probemesh/v1"

// Predict is Trace for a packet that may have been lost anywhere. It names a rule only if the
// packet has no way past it, and otherwise returns nil.
func (r *Ruleset) Predict(packet Packet) *pb.FirewallMatch {
	packet.Source, packet.Destination = plain(packet.Source), plain(packet.Destination)
	if !packet.isTraceable() {
		return nil
	}
	w := r.walk(packet, r.startOf(packet))
	if blocked := w.blockedBeyond(); blocked != nil {
		return blocked
	}
	if w.surelyRedirects() {
		return w.detailed(w.stops[0].match())
	}
	if match := w.conclude(); len(w.passed) == 0 && match.GetChain() != "" {
		match.NodePort = w.nodePortUse(match)
		return w.detailed(match)
	}
	return nil
}
