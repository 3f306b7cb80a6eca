package firewall

import pb "github.com/probemesh/probemesh/gen/probemesh/v1"

// Onward returns an incoming packet as one that the host forwards by a device.
func (p Packet) Onward(out Device) Packet {
	p.Direction, p.forwarded, p.out = Inbound, true, out
	return p
}

// BlockOf returns the rule that stops a packet which has no way through, or nil. Unlike Predict, it
// names the one that takes what undecided rules leave.
func (r *Ruleset) BlockOf(packet Packet) *pb.FirewallMatch {
	packet.Source, packet.Destination = plain(packet.Source), plain(packet.Destination)
	if !packet.isTraceable() {
		return nil
	}
	return r.walk(packet, r.startOf(packet)).certainBlock()
}

// deviceAt returns the input or the output interface, if the packet has one at the current stage.
func (w *walk) deviceAt(side Direction) (device Device, has bool) {
	if routed := !w.stage.isFirstIPHook() && !w.stage.isOnDevice(); side == Outbound && w.packet.forwarded && routed {
		return w.packet.out, true
	}
	return w.stage.device, side == w.packet.Direction
}
