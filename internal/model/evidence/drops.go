package evidence

import (
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// LostOnHost reports whether a packet of the probe ended within the host that Filter names.
func (p *Probe) LostOnHost() bool {
	unsentFrame := p.Framed() && p.LastSeen == WireOut && p.Departure() == nil
	onLowerDevice := p.LastSeen.stage == wire && p.Sender().GetDrop().GetReason() == "TC_EGRESS"
	return p.LastSeen.stage == leaving || p.LastSeen.Arrived() || unsentFrame || onLowerDevice
}

// lastHost returns the testimony of the host that had the lost packet last, or nil if none was lost.
func (p *Probe) lastHost() *pb.Testimony {
	switch receiver, _ := p.Receiver(); {
	case !p.Lost():
		return nil
	case p.LastSeen.Arrived():
		return receiver
	default:
		return p.Sender()
	}
}

// Drop returns the kernel's word on the packet that a host lost, or nil.
func (p *Probe) Drop() *pb.Drop {
	if !p.LostOnHost() && !p.LastSeen.Stalled() && p.LastSeen != Backlog {
		return nil
	}
	return p.lastHost().GetDrop()
}

// IPsecPolicy returns the policy that covers the packet that a host lost, or nil.
func (p *Probe) IPsecPolicy() *pb.IpsecPolicy { return p.lastHost().GetIpsecPolicy() }

// Arrival returns the sighting of a lost packet that reached its host and was not admitted, or nil.
func (p *Probe) Arrival() *pb.Sighting {
	switch receiver, seen := p.Receiver(); {
	case !p.LastSeen.Arrived():
		return nil
	case p.LastSeen.AfterHandshake():
		return receiver.GetFollowUp()
	default:
		return seen
	}
}

// Corrupted reports whether the lost packet arrived with a wrong checksum.
func (p *Probe) Corrupted() bool {
	return p.Arrival().GetBadChecksum() || p.Arrival() != nil && strings.HasSuffix(p.Drop().GetReason(), "_CSUM")
}

// DroppedByTC reports whether the kernel says that a tc filter or a tcx program dropped the packet.
func (p *Probe) DroppedByTC() bool { return strings.HasPrefix(p.Drop().GetReason(), "TC_") }

// DroppedByXDP reports whether the kernel says that an XDP program did. It can only where the driver leaves XDP to it.
func (p *Probe) DroppedByXDP() bool { return p.Drop().GetByXdp() }

// DroppedByIPsec reports whether the kernel says that an IPsec policy did.
func (p *Probe) DroppedByIPsec() bool { return p.Drop().GetReason() == "XFRM_POLICY" }

// DroppedByReversePath reports whether the kernel says that rp_filter dropped it.
func (p *Probe) DroppedByReversePath() bool { return p.Drop().GetReason() == "IP_RPFILTER" }

// ClearsFirewall reports whether the kernel gives another reason for the loss than netfilter.
func (p *Probe) ClearsFirewall() bool {
	return p.Drop() != nil && p.Drop().GetReason() != "NETFILTER_DROP"
}

// DropText writes a drop as "TC_INGRESS in tc_run, on eth0".
func DropText(drop *pb.Drop) string {
	text := drop.GetReason()
	if drop.GetFunction() != "" {
		text += " in " + drop.GetFunction()
	}
	if drop.GetInterface() != "" {
		text += ", on " + drop.GetInterface()
	}
	return text
}

// dropStory is what a story adds of the reason for a loss.
func (p *Probe) dropStory() (story string) {
	if p.Corrupted() {
		story = ": its checksum was wrong"
	}
	if p.Drop() != nil {
		story += " (the kernel says " + DropText(p.Drop()) + ")"
	}
	return story
}
