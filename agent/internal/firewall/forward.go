package firewall

import pb "github.com/probemesh/probemesh/gen/probemesh/v1"

// Onward returns an incoming packet as one that the host forwards by a device.
func (p Packet) Onward(out Device) Packet {
	p.Direction, p.forwarded, p.out = Inbound, true, out
	return p
}

func (r *Ruleset) blockOf(packet Packet) *pb.FirewallMatch {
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
