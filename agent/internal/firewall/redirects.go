package firewall

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// readAddresses returns nil if it fails, which leaves it open where a redirected packet goes.
func readAddresses(handle *netlink.Handle) (own []netip.Addr) {
	addresses, err := handle.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil
	}
	for _, address := range addresses {
		addr, _ := netip.AddrFromSlice(address.IP)
		own = append(own, addr.Unmap())
	}
	return own
}

// target returns where a statement sends the packet. It is invalid if that cannot be told.
func (w *walk) target(nat rules.NAT, s state) netip.AddrPort {
	addr, port := w.packet.Destination.Addr(), networkOrder(w.packet.Destination.Port())
	size := addr.BitLen() / 8
	if nat.Port != nil {
		port, _ = w.load(nat.Port, s)
	}
	if nat.Address != nil {
		value, _ := w.load(nat.Address, s)
		if value.size() < size || !bytes.Equal(value.low, value.high) {
			return netip.AddrPort{}
		}
		addr, _ = netip.AddrFromSlice(value.low[:size])
		if nat.Port != nil && value.size() >= size+2 { // One map gives both.
			port = value.slice(size, size+2)
		}
	}
	if port = port.resized(2); nat.Kind != rules.DNAT || !bytes.Equal(port.low, port.high) {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(port.low))
}

func (s stop) redirects() bool { return s.action == pb.FirewallAction_FIREWALL_ACTION_REDIRECT }

// surelyRedirects reports whether every way ends in a redirection, as when a balancer picks one by chance.
func (w *walk) surelyRedirects() bool {
	return !w.abandoned && len(w.passed) == 0 && len(w.stops) > 0 && !slices.ContainsFunc(w.stops, func(s stop) bool { return !s.redirects() })
}

func (w *walk) redirections() (targets []string) {
	const most = 8
	for _, s := range w.stops {
		if s.target.IsValid() && !slices.Contains(targets, targetText(s.target)) && len(targets) < most {
			targets = append(targets, targetText(s.target))
		}
	}
	return targets
}

func targetText(target netip.AddrPort) string {
	if target.Port() == 0 {
		return target.Addr().String()
	}
	return target.String()
}

// beyond follows a packet on from the rule that has redirected it.
func (w *walk) beyond(s stop, devices []Device) *walk {
	packet := w.packet
	packet.original, packet.Destination, packet.Devices, packet.redirected = packet.Destination, s.target, devices, true
	packet.forwarded = packet.Direction == Inbound && !slices.Contains(w.ruleset.addresses(), s.target.Addr())
	start := s.path.state
	start.translated = hostOrder(rules.StatusDNAT, 0).mark()
	return w.ruleset.walk(packet, paths{{state: start}})
}

// blockedBeyond returns the rule that stops an incoming packet wherever it is redirected to, or nil.
func (w *walk) blockedBeyond() (match *pb.FirewallMatch) {
	if w.packet.Direction != Inbound || !w.surelyRedirects() || w.ruleset.addresses() == nil {
		return nil
	}
	for _, s := range slices.Backward(w.stops) {
		if !s.target.IsValid() || s.target.Addr().IsLoopback() {
			return nil
		}
		if match = w.beyond(s, w.packet.Devices).certainBlock(); match == nil {
			return nil
		}
	}
	match.RedirectedTo = w.redirections()
	return match
}

func (r *Ruleset) keepsSource(packet Packet, target netip.AddrPort, devices []Device) bool {
	w := r.walk(packet, paths{{}})
	i := slices.IndexFunc(w.stops, func(s stop) bool { return s.target == target })
	if i < 0 {
		return false
	}
	onward := w.beyond(w.stops[i], devices)
	return onward.surelyAdmits() && !slices.ContainsFunc(onward.passed, func(p path) bool { return p.mayHave(rules.StatusSNAT) })
}
