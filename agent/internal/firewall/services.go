package firewall

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// idleServicesMap is where kube-proxy keeps the Services without endpoints, under nftables.
const idleServicesMap = "no-endpoint-services"

// Translation is what the rules do to a connection to a Service. pb.Translation describes its parts.
type Translation struct {
	State       pb.TranslationState
	Backends    []netip.Addr
	Block       *pb.FirewallMatch
	KeepsSource bool
}

func (r *Ruleset) translate(packet Packet, local bool) (t Translation) {
	packet.forwarded = !local
	if !packet.isTraceable() {
		return t
	}
	w := r.walk(packet, paths{{}})
	redirected := w.spreadOverMaps(each.Where(w.stops, stop.redirects))
	leftAlone := slices.Clone(w.passed)
	for _, s := range each.Where(w.stops, func(s stop) bool { return s.site.hook() == rules.Input || s.site.hook() == rules.Forward }) {
		leftAlone = append(leftAlone, s.path)
	}
	switch {
	case w.abandoned, len(redirected) > 0 && len(leftAlone) > 0:
	case len(redirected) > 0:
		w.stops = redirected
		t.State, t.Block = pb.TranslationState_TRANSLATION_STATE_PRESENT, w.blockedBeyond()
		known := each.Where(redirected, func(s stop) bool { return s.target.IsValid() })
		t.Backends = each.Distinct(known, func(s stop) netip.Addr { return s.target.Addr() })
		// The rule for the caller itself masquerades it.
		if i := slices.IndexFunc(known, func(s stop) bool { return s.target.Addr() != packet.Source.Addr() }); i >= 0 {
			t.KeepsSource = r.keepsSourceToNeighbor(packet, paths{known[i].path})
		}
	case w.knowsNoEndpoints():
		t.State = pb.TranslationState_TRANSLATION_STATE_NO_ENDPOINTS
	case len(leftAlone) == 0 || r.legacy[packet.version()] != "": // It never got to the NAT rules, or some were not read.
		t.Block = w.certainBlock()
	default:
		t.State, t.Block = pb.TranslationState_TRANSLATION_STATE_ABSENT, w.certainBlock()
		t.KeepsSource = r.keepsSourceToNeighbor(packet, leftAlone)
	}
	return t
}

// spreadOverMaps gives a stop to each backend of a rule that picks one from a map by chance.
func (w *walk) spreadOverMaps(redirected []stop) (spread []stop) {
	size := w.packet.Destination.Addr().BitLen() / 8
	for _, s := range redirected {
		nat, _ := s.site.rule.Statements[len(s.site.rule.Statements)-1].(rules.NAT)
		choice, mapped := nat.Address.(rules.Mapped)
		if s.target.IsValid() || !mapped {
			spread = append(spread, s)
			continue
		}
		elements, _ := w.find(choice.Key, choice.Map, s.path.state)
		for _, element := range each.Where(elements, func(e *rules.Element) bool { return len(e.Value) >= size }) {
			addr, _ := netip.AddrFromSlice(element.Value[:size])
			if s.target = netip.AddrPortFrom(addr, w.packet.Destination.Port()); len(element.Value) >= size+2 {
				s.target = netip.AddrPortFrom(addr, binary.BigEndian.Uint16(element.Value[size:]))
			}
			spread = append(spread, s)
		}
	}
	return spread
}

func (w *walk) knowsNoEndpoints() bool {
	return w.foundIn(idleServicesMap) || w.foundIn(idlePortsMap) || slices.ContainsFunc(w.stops, func(s stop) bool {
		return s.site.rule != nil && isKubeProxyChain(s.site.chain) && saysNoEndpoints(s.site.rule)
	})
}

func saysNoEndpoints(rule *rules.Rule) bool {
	return strings.HasSuffix(rule.Comment, " has no endpoints") || strings.HasSuffix(rule.Comment, " has no local endpoints")
}

// keepsSourceToNeighbor reports whether no rule can masquerade a packet that is sent on to the
// address beside its source, by the device that it came from.
func (r *Ruleset) keepsSourceToNeighbor(packet Packet, start paths) bool {
	if len(packet.Devices) == 0 {
		return false
	}
	packet.Direction, packet.redirected, packet.forwarded = Outbound, true, true
	packet.Destination = netip.AddrPortFrom(packet.Source.Addr().Next(), packet.Destination.Port())
	start = each.Map(start, func(p path) path {
		p.translated = hostOrder(rules.StatusDNAT, 0).mark()
		return p
	})
	w := r.newWalk(packet)
	w.runThrough(r.hooked(packet, rules.Postrouting, packet.Devices[len(packet.Devices)-1]), start)
	return !w.abandoned && len(w.passed) > 0 && !slices.ContainsFunc(w.passed, func(p path) bool { return p.mayHave(rules.StatusSNAT) })
}
