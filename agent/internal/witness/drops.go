package witness

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/probemesh/probemesh/agent/internal/drops"
	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

// drop is the kernel's word on one packet.
type drop struct {
	wire.Packet
	told *pb.Drop
}

// Dropped records that the kernel has discarded a packet, if that may be the run's.
func (l *Log) Dropped(d drops.Drop) {
	packet, ok := l.mark.Parse(d.Packet)
	if !ok {
		return
	}
	if d.ByXDP() && d.Device != 0 { // No tap was shown it, and yet it has arrived.
		l.record(tap.Packet{Data: d.Packet, Length: len(d.Packet), Device: d.Device, SumTrusted: true, Unframed: true})
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.round.dropCount++; l.round.dropCount > mostEvents {
		return
	}
	if l.round.drops == nil {
		l.round.drops = map[wire.Flow][]drop{}
	}
	told := &pb.Drop{Reason: d.Reason, Function: words.Clean(d.Function), Interface: l.names[d.Device], ByXdp: d.ByXDP()}
	l.round.drops[ownFlow(packet.Flow)] = append(l.round.drops[ownFlow(packet.Flow)], drop{packet, told})
}

// A drop explains only a packet that the taps show to be lost. The kernel also drops copies, and
// probes that have done their work, such as a follow-up or what a tunnel cannot unwrap.

// ExplainSent adds the kernel's word to the passage of a probe from this host.
func (r *Round) ExplainSent(p Passage) {
	seen, drops := p.Testimony, r.drops[ownFlow(p.Flow)]
	switch {
	case seen.GetRequest() == nil:
		seen.Drop = latest(drops, p.isProbe)
	case seen.GetAnswer() == nil:
		seen.Drop = belowTheTap(drops, p.isProbe)
	case !seen.GetAnswer().GetAdmitted():
		seen.Drop = latest(drops, p.isAnswer)
	case seen.GetFollowUp() == nil:
		seen.Drop = latest(drops, isFollowUp)
	default:
		seen.Drop = belowTheTap(drops, isFollowUp)
	}
}

// ExplainReceived adds the kernel's word to the passage of a probe that came to this host.
func (r *Round) ExplainReceived(p Passage) {
	seen := p.Testimony
	drops := slices.DeleteFunc(slices.Clone(r.drops[ownFlow(p.Flow)]), func(d drop) bool { return d.Flow.Source != p.Flow.Source })
	switch {
	case !seen.GetRequest().GetAdmitted():
		seen.Drop = latest(drops, p.isProbe)
	case p.Flow.Port.IsOneWay():
		// A tap cannot check the sum of a datagram that is too large for it.
		if told := latest(drops, p.isProbe); told.GetReason() == "UDP_CSUM" && p.Tag != 0 {
			seen.Drop, seen.Request.Admitted, seen.Request.BadChecksum = told, false, true
		}
	case seen.GetAnswer() == nil:
		if seen.Drop = latest(drops, p.isAnswer); seen.Drop == nil {
			if seen.Drop = proto.CloneOf(latest(drops, p.isProbe)); seen.Drop != nil {
				seen.Drop.PastFirewall = true
			}
		}
	case seen.GetFollowUp() != nil && !seen.GetFollowUp().GetAdmitted():
		seen.Drop = latest(drops, isFollowUp)
	default:
		seen.Drop = belowTheTap(drops, p.isAnswer)
	}
}

// belowTheTap explains a packet that was seen to leave by a bridge, a VLAN or a bond, and that tc dropped on the device under it.
func belowTheTap(drops []drop, fits func(drop) bool) *pb.Drop {
	return latest(drops, func(d drop) bool { return fits(d) && d.told.GetReason() == "TC_EGRESS" })
}

// isProbe takes any tag if the passage has none: a socket's is known only once a tap has seen it.
func (p Passage) isProbe(d drop) bool  { return d.IsProbe() && (p.Tag == 0 || d.Tag == p.Tag) }
func (p Passage) isAnswer(d drop) bool { return d.IsAnswer() && d.Answers(p.Tag) }
func isFollowUp(d drop) bool           { return d.FollowUp }

func latest(drops []drop, fits func(drop) bool) *pb.Drop {
	for _, d := range slices.Backward(drops) {
		if fits(d) {
			return d.told
		}
	}
	return nil
}
