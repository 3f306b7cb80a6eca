package service

import (
	"net/netip"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/probemesh/probemesh/agent/internal/firewall"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// reading returns what the rules would do to packets that no probe shows, or nil if they stop none.
func (in inbound) reading(nodePorts []port.Port) *pb.RuleReading {
	if in.ruleset == nil {
		return nil
	}
	reading := &pb.RuleReading{
		NodePortBlocks: in.nodePortBlocks(nodePorts),
		OneWayIpv4:     in.ruleset.OneWayForward(netip.IPv4Unspecified()), OneWayIpv6: in.ruleset.OneWayForward(netip.IPv6Unspecified()),
	}
	for _, own := range in.addresses {
		if !own.IsSingleIP() {
			reading.NeighborBlocks = append(reading.NeighborBlocks, in.ruleset.NeighborBlocks(own.Addr(), own.Masked(), devicesUnder(in.host, own.Link))...)
		}
	}
	if proto.Size(reading) == 0 {
		return nil
	}
	return reading
}

func (in inbound) nodePortBlocks(nodePorts []port.Port) (blocks []*pb.NodePortBlock) {
	for _, p := range nodePorts {
		for _, packet := range in.packetsTo(p) {
			rule, address := in.ruleset.NodePortBlock(packet), packet.Destination.Addr().String()
			i := slices.IndexFunc(blocks, func(b *pb.NodePortBlock) bool { return b.GetAddress() == address && proto.Equal(b.GetRule(), rule) })
			if i >= 0 {
				blocks[i].Ports = append(blocks[i].Ports, p.Proto())
			} else if rule != nil {
				blocks = append(blocks, &pb.NodePortBlock{Address: address, Ports: []*pb.Port{p.Proto()}, Rule: rule})
			}
		}
	}
	return blocks
}

// devicesUnder returns a link and what carries it, from the cable up.
func devicesUnder(h *topology.Host, top *pb.Link) (devices []firewall.Device) {
	for _, link := range slices.Backward(h.Stack(top).Links) {
		devices = append(devices, deviceOf(link))
	}
	return devices
}

// neighborBlocks reads the rules for each neighbour, once the way to any is in doubt. That finds the
// rules which spare some, and those for a gateway outside the subnet.
func (t *tracer) neighborBlocks(e *examiner) (blocks []*pb.NeighborBlock) {
	const mostNeighbors = 512
	neighbors := slices.Concat(e.unresolved, t.solicited)
	if len(neighbors) == 0 {
		return nil
	}
	for _, peer := range t.peers {
		neighbors = append(neighbors, solicitation{peer.Source, peer.Addr})
	}
	for _, n := range neighbors {
		link := t.host.LinkOf(n.source)
		if t.cleared[n] || len(t.cleared) >= mostNeighbors || link == nil || n.source.Is4() != n.target.Is4() {
			continue
		}
		t.cleared[n] = true
		ruleset, err := e.ruleset.Get()
		if err != nil {
			return nil
		}
		for _, found := range ruleset.NeighborBlocks(n.source, netip.PrefixFrom(n.target, n.target.BitLen()), devicesUnder(t.host, link)) {
			blocks = withNeighborBlock(blocks, found)
		}
	}
	return blocks
}

func withNeighborBlock(blocks []*pb.NeighborBlock, found *pb.NeighborBlock) []*pb.NeighborBlock {
	for _, b := range blocks {
		if b.GetAddress() == found.GetAddress() && b.GetInbound() == found.GetInbound() && b.GetReply() == found.GetReply() && proto.Equal(b.GetRule(), found.GetRule()) {
			b.Neighbors = append(b.Neighbors, found.GetNeighbors()...)
			return blocks
		}
	}
	return append(blocks, found)
}
