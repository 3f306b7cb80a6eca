package firewall

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
)

// connection returns the paths on which the answer to the walk's packet starts out, with whatever
// holds on all the paths by which that packet can have got through.
func (w *walk) connection() paths {
	diverted := slices.ContainsFunc(w.stops, stop.redirects)
	if w.abandoned || diverted || len(w.passed) == 0 {
		return paths{{state: state{connectionMark: unknown(4).mark(), translated: hostOrder(0, rules.StatusSNAT|rules.StatusDNAT).mark()}}}
	}
	tracked := slices.DeleteFunc(slices.Clone(w.passed), func(p path) bool { return p.untracked })
	orphan := path{state: state{orphan: true}}
	if len(tracked) == 0 {
		return paths{orphan}
	}
	common := state{connectionMark: tracked[0].connectionMark}
	for _, p := range tracked {
		common.connectionMark = common.connectionMark.bits().either(p.connectionMark.bits()).mark()
		common.translated = common.translated.bits().either(p.translated.bits()).mark()
	}
	if len(tracked) < len(w.passed) {
		return paths{{state: common, guessed: true}, orphan.guessing()}
	}
	return paths{{state: common}}
}

// surelyTracks reports whether conntrack is known to run. Without a rule that needs it, it may not.
func (w *walk) surelyTracks() bool { return w.ruleset.tracks(w.packet.version()) }

func (w *walk) hasConnection(s state) truth {
	if s.untracked || w.isInvalid(s) {
		return no
	}
	return w.stage.followsConntrack()
}

// isInvalid reports whether conntrack can make nothing of the packet. A stray datagram, unlike a
// stray SYN-ACK or echo reply, opens a connection.
func (w *walk) isInvalid(s state) bool {
	return s.orphan && !w.packet.port().IsUDP()
}

func (w *walk) conntrack(field rules.Conntrack, s state) (bits, truth) {
	if field.Key == unix.NFT_CT_STATE {
		return w.connectionState(s), yes
	}
	switch version := w.packet.version(); field.Key {
	case unix.NFT_CT_SRC_IP, unix.NFT_CT_DST_IP:
		if version != rules.IPv4 {
			return unknown(field.Size()), no
		}
	case unix.NFT_CT_SRC_IP6, unix.NFT_CT_DST_IP6:
		if version != rules.IPv6 {
			return unknown(field.Size()), no
		}
	}
	return w.connectionField(field, s), w.hasConnection(s)
}

// connectionState follows the kernel in calling a packet invalid until conntrack has seen it.
func (w *walk) connectionState(s state) bits {
	tracked := uint32(rules.StateNew)
	if w.packet.isEstablished() && !s.orphan {
		tracked = rules.StateEstablished
	}
	switch has := w.hasConnection(s); {
	case s.untracked:
		return hostOrder(rules.StateUntracked, 0)
	case has == no:
		return hostOrder(rules.StateInvalid, 0)
	case has == maybe:
		return hostOrder(0, rules.StateInvalid|tracked)
	default:
		return hostOrder(tracked, 0)
	}
}

func (w *walk) connectionField(field rules.Conntrack, s state) bits {
	direction, seenReply := byte(0), uint32(0)
	if w.packet.isEstablished() && !s.orphan {
		seenReply = rules.StatusSeenReply
	}
	if w.packet.isAnswer() && !s.orphan {
		direction = 1
	}
	switch field.Key {
	case unix.NFT_CT_MARK:
		return s.connectionMark.bits()
	case unix.NFT_CT_DIRECTION:
		return exactly(direction)
	case unix.NFT_CT_STATUS:
		const known = rules.StatusExpected | rules.StatusSeenReply | rules.StatusSNAT | rules.StatusDNAT
		return hostOrder(seenReply, ^uint32(known)).xor(s.translated.bits())
	case unix.NFT_CT_L3PROTOCOL:
		return exactly(byte(w.packet.version()))
	case unix.NFT_CT_PROTOCOL:
		return exactly(w.packet.ipProtocol())
	}

	source, destination := w.packet.Source, w.packet.Destination
	if field.Reply != (direction == 1) {
		source, destination = destination, source
	}
	asItCame := w.packet.original.IsValid() && !field.Reply && direction == 0
	if asItCame {
		destination = w.packet.original
	}
	hasPorts := w.packet.port().HasNumber()
	switch key := field.Key; {
	case s.translated != mark{} && !asItCame, w.packet.open != openBits{}:
	case key == unix.NFT_CT_SRC_IP, key == unix.NFT_CT_SRC_IP6:
		return exactly(source.Addr().AsSlice()...)
	case key == unix.NFT_CT_DST_IP, key == unix.NFT_CT_DST_IP6:
		return exactly(destination.Addr().AsSlice()...)
	case key == unix.NFT_CT_PROTO_SRC && hasPorts:
		return networkOrder(source.Port())
	case key == unix.NFT_CT_PROTO_DST && hasPorts:
		return networkOrder(destination.Port())
	}
	return unknown(field.Size())
}
