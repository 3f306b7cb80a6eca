package firewall

import pb "github.com/probemesh/probemesh/gen/probemesh/v1"

func (r *Ruleset) predict(packet Packet) *pb.FirewallMatch {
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
