package service

import (
	"slices"

	"github.com/probemesh/probemesh/agent/internal/firewall"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// followFlow asks for the route of the very flow, if its packet did not leave as the addresses' route says.
func (e *examiner) followFlow(seen *pb.Testimony, packet firewall.Packet, left *pb.Sighting) {
	carrier := port.Port{Protocol: packet.Protocol}.Carrier()
	if !carrier.IsTCP() && !carrier.IsUDP() || slices.Contains(left.GetInterfaces(), seen.GetHop().GetNextHop().GetInterface()) {
		return
	}
	remote := packet.Destination.Addr()
	if hop, err := e.router.FlowHop(carrier.IPProtocol(remote.Is4()), packet.Source, packet.Destination); err == nil {
		hop.Mtu = seen.GetHop().GetMtu()
		seen.Hop = e.withUnanswered(hop, remote)
	}
}

// belowVRF leaves the VRF device out of a departure. A packet crosses it before it has a next hop,
// so one that was seen there alone has not left.
func (e *examiner) belowVRF(left *pb.Sighting) *pb.Sighting {
	isVRF := func(name string) bool { return e.host.Link(name).GetVrfTable() != 0 }
	if !slices.ContainsFunc(left.GetInterfaces(), isVRF) {
		return left
	}
	if left.Interfaces = slices.DeleteFunc(left.Interfaces, isVRF); len(left.GetInterfaces()) == 0 {
		return nil
	}
	return left
}
