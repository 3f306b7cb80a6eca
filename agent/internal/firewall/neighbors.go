package firewall

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// resolution is a packet's part in ARP or neighbour discovery, if it has one.
type resolution int

const (
	resolutionRequest resolution = iota + 1
	resolutionReply
)

func (r *Ruleset) neighborBlocks(own netip.Addr, neighbors netip.Prefix, devices []Device) (blocks []*pb.NeighborBlock) {
	ours, theirs := netip.AddrPortFrom(own, 0), netip.AddrPortFrom(neighbors.Addr(), 0)
	open := own.BitLen() - neighbors.Bits()
	for _, kind := range []resolution{resolutionRequest, resolutionReply} {
		for _, packet := range []Packet{
			{Direction: Inbound, Source: theirs, Destination: ours, open: openBits{source: open}},
			{Direction: Outbound, Source: ours, Destination: theirs, open: openBits{destination: open}},
		} {
			packet.Protocol, packet.Devices, packet.resolution = pb.Protocol_PROTOCOL_ICMP, devices, kind
			// Conntrack leaves neighbour discovery untracked.
			if rule := r.walk(packet, paths{{state: state{untracked: true}}}).certainBlock(); rule != nil {
				blocks = append(blocks, &pb.NeighborBlock{
					Address: own.String(), Neighbors: []string{neighbors.String()},
					Inbound: packet.Direction == Inbound, Reply: kind == resolutionReply, Rule: rule,
				})
			}
		}
	}
	return blocks
}

func (p Packet) isARP() bool { return p.resolution != 0 && p.Source.Addr().Is4() }

// family is that of the packet's network header.
func (p Packet) family() rules.Family {
	if p.isARP() {
		return rules.ARP
	}
	return p.version()
}

// arpHeader is that of RFC 826 on Ethernet.
func (p Packet) arpHeader() bits {
	const size, senderAt, targetAt = 28, 14, 24
	header := unknown(size)
	header.put(0, exactly(0, unix.ARPHRD_ETHER, 0x08, 0x00, 6, 4, 0, byte(p.resolution)))
	header.put(senderAt, p.sourceAddress())
	header.put(targetAt, p.destinationAddress())
	return header
}

// asDiscovery turns the headers of an ICMPv6 packet into those of the first solicitation for an
// address, or of its advertisement (RFC 4861, sections 4.3 and 4.4).
func (p Packet) asDiscovery(network, transport bits) {
	const hopLimitAt, destinationAt, targetAt = 7, 24, 8
	const solicitation, advertisement = 135, 136
	network.put(hopLimitAt, exactly(255))
	if p.resolution == resolutionReply {
		transport.put(0, exactly(advertisement))
		transport.put(targetAt, p.sourceAddress())
		return
	}
	solicitedNodes := netip.MustParseAddr("ff02::1:ff00:0").AsSlice()[:13]
	network.put(destinationAt, exactly(solicitedNodes...))
	transport.put(0, exactly(solicitation))
	transport.put(targetAt, p.destinationAddress())
}
