// Package ipsec tells which of the host's IPsec policies covers a packet. It reads no association, and so no key.
package ipsec

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"

	"github.com/probemesh/probemesh/agent/internal/firewall"
	"github.com/probemesh/probemesh/agent/internal/netstat"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Policies is in the order of precedence.
type Policies []netlink.XfrmPolicy

// Read returns none if they cannot be read, or if IPsec has never dropped a packet on this host:
// asking would load a kernel module.
func Read() Policies {
	if counts := slices.Collect(maps.Values(netstat.Read(netstat.IPsec))); len(counts) > 0 && slices.Max(counts) == 0 {
		return nil
	}
	// One family at a time, or the library takes an IPv6 selector of "::" for an IPv4 one.
	ipv4, _ := netlink.XfrmPolicyList(netlink.FAMILY_V4)
	ipv6, _ := netlink.XfrmPolicyList(netlink.FAMILY_V6)
	policies := slices.Concat(ipv4, ipv6)
	slices.SortStableFunc(policies, func(a, b netlink.XfrmPolicy) int { return cmp.Compare(a.Priority, b.Priority) })
	return policies
}

// Covering returns the policy that applies to a packet, or nil if it may pass in the clear.
func (p Policies) Covering(packet firewall.Packet) *pb.IpsecPolicy {
	i := slices.IndexFunc(p, func(policy netlink.XfrmPolicy) bool { return selects(policy, packet) })
	if i < 0 {
		return nil
	}
	blocks := p[i].Action == netlink.XFRM_POLICY_BLOCK
	if !blocks && each.Count(p[i].Tmpls, func(t netlink.XfrmPolicyTmpl) bool { return t.Optional == 0 }) == 0 {
		return nil
	}
	return &pb.IpsecPolicy{Selector: selector(p[i]), Blocks: blocks}
}

// selects passes over the policies for marked packets and for xfrm devices, which a probe is not known to meet.
func selects(policy netlink.XfrmPolicy, packet firewall.Packet) bool {
	direction := netlink.XFRM_DIR_OUT
	if packet.Direction == firewall.Inbound {
		direction = netlink.XFRM_DIR_IN
	}
	anyOr := func(selected, actual int) bool { return selected == 0 || selected == actual }
	protocol := port.Port{Protocol: packet.Protocol}.IPProtocol(packet.Source.Addr().Is4())
	onDevice := slices.ContainsFunc(packet.Devices, func(d firewall.Device) bool { return d.Index == policy.Ifindex })
	return policy.Dir == direction && policy.Ifid == 0 && (policy.Mark == nil || policy.Mark.Value == 0) && (policy.Ifindex == 0 || onDevice) &&
		prefixOf(policy.Src).Contains(packet.Source.Addr()) && prefixOf(policy.Dst).Contains(packet.Destination.Addr()) &&
		anyOr(int(policy.Proto), int(protocol)) &&
		anyOr(policy.SrcPort, int(packet.Source.Port())) && anyOr(policy.DstPort, int(packet.Destination.Port()))
}

func prefixOf(network *net.IPNet) netip.Prefix {
	prefix, _ := netip.ParsePrefix(network.String()) // An invalid one contains nothing.
	return prefix
}

func selector(policy netlink.XfrmPolicy) string {
	words := []string{"src", policy.Src.String(), "dst", policy.Dst.String()}
	for _, part := range []struct {
		name   string
		number int
	}{{"proto", int(policy.Proto)}, {"sport", policy.SrcPort}, {"dport", policy.DstPort}} {
		if part.number != 0 {
			words = append(words, part.name, strconv.Itoa(part.number))
		}
	}
	if policy.Dir == netlink.XFRM_DIR_IN {
		return strings.Join(words, " ") + " dir in"
	}
	return strings.Join(words, " ") + " dir out"
}
