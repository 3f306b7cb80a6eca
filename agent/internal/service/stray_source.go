package service

import (
	"net/netip"

	"github.com/probemesh/probemesh/agent/internal/firewall"
	"github.com/probemesh/probemesh/agent/internal/host"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// straySource tells whether a redirected packet leaves with another source than its new destination
// would have got. The kernel picks a source by the first route, and only routes again after NAT.
func straySource(self *topology.Host, router *host.Router, rules *firewall.Ruleset, packet firewall.Packet, redirectedTo string) *pb.StraySource {
	target, err := netip.ParseAddrPort(redirectedTo)
	if err != nil || target.Addr().IsLoopback() || self.LinkOf(target.Addr()) != nil {
		return nil
	}
	source := packet.Source.Addr().Unmap()
	fitting, routed := sourceFor(target)
	hop, _ := router.Hop(source, target.Addr()) // No hop is no evidence.
	if !routed || fitting.Addr().Unmap() == source || hop.GetNextHop() == nil || !rules.KeepsSource(packet, target, devicesOn(self, hop)) {
		return nil
	}
	return &pb.StraySource{
		Source: source.String(), Destination: redirectedTo, FittingSource: fitting.Addr().Unmap().String(), Interface: hop.GetNextHop().GetInterface(),
	}
}
