package firewall

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func (r *Ruleset) explain(packet Packet) *pb.FirewallMatch {
	if !packet.isTraceable() {
		return r.trace(packet)
	}
	w := r.walk(packet, r.startOf(packet))
	if blocked := w.blockedBeyond(); blocked != nil {
		return blocked
	}
	match := w.conclude()
	if w.surelyRedirects() {
		match = w.stops[0].match()
	}
	match.NodePort = w.nodePortUse(match)
	return w.detailed(match)
}

// detailed adds to a match that the walk has come to.
func (w *walk) detailed(match *pb.FirewallMatch) *pb.FirewallMatch {
	switch match.GetAction() {
	case pb.FirewallAction_FIREWALL_ACTION_REDIRECT:
		match.RedirectedTo = w.redirections()
	case pb.FirewallAction_FIREWALL_ACTION_DROP, pb.FirewallAction_FIREWALL_ACTION_REJECT:
		match.Sets, match.OneWay, match.Forwarded = w.decidingSets(), w.missesOtherDirection(), w.packet.forwarded
	default:
	}
	return match
}

// certainBlock returns the rule that stops a packet which has no way through, or nil. Where rules
// that cannot be decided may take it first, it is the one that takes what they leave.
func (w *walk) certainBlock() *pb.FirewallMatch {
	i := slices.IndexFunc(w.stops, func(s stop) bool { return s.path.supposesNoMoreThan(path{}) })
	if w.abandoned || len(w.admitted()) > 0 || i < 0 {
		return nil
	}
	return w.detailed(w.stops[i].match())
}

func (s stop) match() *pb.FirewallMatch { return cause{site: s.site, action: s.action}.match() }

// surelyAdmits reports whether the packet gets through with nothing supposed.
func (w *walk) surelyAdmits() bool {
	return !w.abandoned && slices.ContainsFunc(w.admitted(), func(p path) bool { return !p.guessed })
}
