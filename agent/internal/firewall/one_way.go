package firewall

import (
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// missesOtherDirection reports whether a packet is stopped only because conntrack has not seen what
// came before it the other way.
func (w *walk) missesOtherDirection() bool {
	if slices.ContainsFunc(w.start, func(p path) bool { return !p.orphan }) {
		return false
	}
	return w.ruleset.walk(w.packet, paths{{}}).surelyAdmits()
}

// afterAnswer returns the paths on which a connection goes on. If its SYN-ACK was exempt from
// tracking, conntrack still waits for one, and holds what follows to be invalid.
func (r *Ruleset) afterAnswer(followUp Packet, start paths) paths {
	synAck := followUp.request().request()
	synAck.Answer = pb.AnswerKind_ANSWER_KIND_ACCEPT
	w := r.walk(synAck, start)
	if w.abandoned || len(w.passed) == 0 || slices.ContainsFunc(w.passed, func(p path) bool { return !p.untracked }) {
		return start
	}
	return paths{{state: state{orphan: true}}}
}

func (r *Ruleset) oneWayForward(sample netip.Addr) *pb.FirewallMatch {
	end := netip.AddrPortFrom(sample, 0)
	packet := Packet{
		Direction: Inbound, Protocol: pb.Protocol_PROTOCOL_TCP, Source: end, Destination: end, Answer: pb.AnswerKind_ANSWER_KIND_ACCEPT,
		forwarded: true, open: openBits{source: sample.BitLen(), destination: sample.BitLen(), ports: true},
	}
	w := r.walk(packet, paths{{state: state{orphan: true}}})
	i := slices.IndexFunc(w.stops, func(s stop) bool { return s.refuses() && s.path.supposesNoMoreThan(path{}) })
	if i < 0 || w.abandoned || !w.missesOtherDirection() {
		return nil
	}
	match := w.stops[i].match()
	match.OneWay, match.Forwarded = true, true
	return match
}
