package pods

import (
	"net"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// foreignPeers is enough to tell a sender's port from a receiver's.
const foreignPeers = 3

// addForeignPaths has each node without pods send to a few others from an address of the pod range.
func (p *planner) addForeignPaths(stations []*station, ipv4 bool) {
	source := p.unusedAddress(ipv4)
	if !source.IsValid() {
		return
	}
	for i, from := range stations {
		if slices.ContainsFunc(from.targets, func(end uint32) bool { return p.network.GetEnds()[end].GetKind() != pb.PodEndKind_POD_END_KIND_GATEWAY }) {
			continue
		}
		peers := each.Where(slices.Concat(stations[i+1:], stations[:i]), func(to *station) bool {
			return p.connects(from.Node, to.Node) && p.openPort(from.Node, to).Valid()
		})
		if len(peers) == 0 {
			continue
		}
		end := p.addEnd(from.Node, pb.PodEndKind_POD_END_KIND_FOREIGN, &pb.PodEnd{Address: source.String()})
		for _, alike := range each.GroupBy(each.AtMost(foreignPeers, peers), func(to *station) port.Port { return p.openPort(from.Node, to) }) {
			p.addRow(end, alike.Key, each.Map(alike.Items, func(to *station) uint32 { return to.self }))
		}
	}
}

// openPort returns a port on which a crafted packet is likely to get from one node to another. It is
// invalid unless some path between them works.
func (p *planner) openPort(from *evidence.Node, to *station) port.Port {
	address := addrOf(p.network.GetEnds()[to.self].GetAddress())
	var working []evidence.Path
	for _, pair := range p.between[[2]*evidence.Node{from, to.Node}] {
		if pair.To.Addr() == address {
			working = append(working, each.Where(p.Between(pair), p.Works)...)
		}
	}
	overTCP := slices.IndexFunc(working, func(path evidence.Path) bool { return path.Port.IsTCP() && !path.Counted() && !path.Proxied() })
	switch {
	case len(working) == 0:
		return port.Port{}
	case overTCP >= 0 && !slices.ContainsFunc(working, func(path evidence.Path) bool { return path.Port.IsICMP() }):
		return working[overTCP].Port
	default:
		return port.ICMP
	}
}

// unusedAddress returns one near the end of the pod range that no node holds or routes apart from the
// rest. Plug-ins hand addresses out from the start. All nodes use the same, since nothing is to come back.
func (p *planner) unusedAddress(ipv4 bool) netip.Addr {
	const tries, stride = 16, 64
	for _, r := range each.Where(p.ranges, func(r netip.Prefix) bool { return r.Addr().Is4() == ipv4 }) {
		addr := lastOf(r).Prev()
		for range tries {
			if r.Contains(addr) && !slices.ContainsFunc(p.Nodes, func(n *evidence.Node) bool { return isInUse(n, r, addr) }) {
				return addr
			}
			for range stride {
				addr = addr.Prev()
			}
		}
	}
	return netip.Addr{}
}

func isInUse(n *evidence.Node, pods netip.Prefix, addr netip.Addr) bool {
	return n.Host.LinkOf(addr) != nil || n.OnUplink(addr) || topology.DestinationOf(n.Host.RouteIn(topology.MainTable, addr)).Bits() > pods.Bits()
}

func lastOf(prefix netip.Prefix) netip.Addr {
	bytes := prefix.Addr().AsSlice()
	for i, mask := range net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen()) {
		bytes[i] |= ^mask
	}
	last, _ := netip.AddrFromSlice(bytes)
	return last
}
