package mend

import (
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// mostListed is how many peers are listed at most. For more, an operator wants a subnet or a set.
const mostListed = 256

// side is an address of the filtering host, in its part as a server or as a client.
type side struct {
	own             *evidence.Endpoint
	inbound, serves bool
}

// pairWith returns the way of the requests between the host and a peer.
func (s side) pairWith(peer *evidence.Endpoint) evidence.Pair {
	if s.serves {
		return evidence.Pair{From: peer, To: s.own}
	}
	return evidence.Pair{From: s.own, To: peer}
}

// openingsFor returns what a host must accept, given the probes that one of its rules has stopped.
func openingsFor(c *check.Case, lost []*evidence.Probe) []opening {
	filter := lost[0].Filter()
	sideOf := func(p *evidence.Probe) side {
		return side{own: p.EndAt(filter.Node), inbound: filter.Inbound, serves: p.Destination.Node == filter.Node}
	}
	var needs []need
	for _, group := range each.GroupBy(lost, sideOf) {
		s, ranges := group.Key, rangesOf(c, group.Items)
		peers, few := s.peers(c, ranges)
		if !few {
			return nil
		}
		for _, peer := range peers {
			needs = append(needs, s.needsOf(c, peer, ranges, filter)...)
		}
	}
	if len(each.Distinct(needs, func(n need) netip.Addr { return n.peer })) > mostListed {
		return nil
	}
	return pack(needs)
}

// peers returns the addresses that may need some ports. In a sample, which can have thousands of
// nodes, it gives up early if the rules name too many.
func (s side) peers(c *check.Case, ranges []port.Range) (peers []*evidence.Endpoint, few bool) {
	named, own := map[string]bool{}, c.Member(s.own.Node)
	for _, rule := range c.Policy.Rules {
		near, far := rule.Sources, rule.Destinations
		if s.serves {
			near, far = far, near
		}
		concerned := slices.ContainsFunc(rule.Ranges, func(r port.Range) bool { return slices.ContainsFunc(ranges, r.Overlaps) })
		if !concerned || !near.Has(own) || evidence.Bars(rule.GetExpect()) {
			continue
		}
		if c.Policy.Sample > 0 && far.Len() > mostListed+1 {
			return nil, false
		}
		for member := range far.All() {
			named[member.GetName()] = true
		}
	}
	return each.Where(c.Endpoints, func(peer *evidence.Endpoint) bool {
		return named[peer.Node.GetName()] && peer.Node != s.own.Node && peer.Network == s.own.Network && peer.Addr().Is4() == s.own.Addr().Is4()
	}), true
}

// rangesOf returns the ports of some probes, each with the whole range that it is a sample of.
func rangesOf(c *check.Case, lost []*evidence.Probe) (ranges []port.Range) {
	for _, p := range check.PortsOf(lost) {
		sampled := each.Where(c.Policy.Ranges, func(r port.Range) bool { return r.Contains(p) && c.Policy.Sampled(r) })
		if len(sampled) == 0 || c.Policy.Named(p) {
			sampled = []port.Range{p.Range()}
		}
		for _, r := range sampled {
			if len(sampled) == 1 || isAskedOf(c, lost, r) {
				ranges = append(ranges, r)
			}
		}
	}
	return each.Unique(ranges)
}

// isAskedOf reports whether a range is one of the rules for which some probes were sent.
func isAskedOf(c *check.Case, probes []*evidence.Probe, r port.Range) bool {
	return slices.ContainsFunc(probes, func(p *evidence.Probe) bool {
		return r.Contains(p.Port) && slices.ContainsFunc(c.RulesOf(p.Path), func(rule plan.Rule) bool { return slices.Contains(rule.Ranges, r) })
	})
}

// needsOf returns the parts of some ranges that a peer needs and was not seen to have.
func (s side) needsOf(c *check.Case, peer *evidence.Endpoint, ranges []port.Range, filter evidence.Filter) (needs []need) {
	pair := s.pairWith(peer)
	tried := c.Between(pair)
	if len(tried) == 0 && c.Policy.Sample == 0 {
		return nil
	}
	rules := c.Policy.Between(pair)
	for _, r := range ranges {
		fails := func(path evidence.Path) bool { return r.Contains(path.Port) && mayBeStoppedBy(c, path, filter) }
		if len(tried) > 0 && !slices.ContainsFunc(tried, fails) {
			continue
		}
		open, _ := rules.Needed(r)
		for _, part := range open {
			if s.wouldExpose(c, peer, part) {
				continue
			}
			carrier := port.Port{Protocol: part.Carrier().Protocol}
			kind := traffic{inbound: s.inbound, ipv4: peer.Addr().Is4(), answers: s.inbound != s.serves, carrier: carrier}
			for _, addr := range s.addressesOf(peer, carrier) {
				needs = append(needs, need{kind, addr, part.Carrier()})
			}
		}
	}
	return needs
}

// mayBeStoppedBy reports whether a filter stops a path, or may do behind some other fault. A path that
// another rule of the host stops is left to that rule's finding, which may be waived or about a ban.
func mayBeStoppedBy(c *check.Case, path evidence.Path, filter evidence.Filter) bool {
	var byOther bool
	for _, p := range c.On(path) {
		if !p.LastSeen.Filtered() {
			continue
		}
		switch other := p.Filter(); {
		case other == filter:
			return true
		case other.Node == filter.Node && other.Inbound == filter.Inbound:
			byOther = true
		}
	}
	return !byOther && !c.Works(path)
}

// wouldExpose reports whether the spec wants some of the ports blocked between the peer and another address of the host.
func (s side) wouldExpose(c *check.Case, peer *evidence.Endpoint, ports port.Range) bool {
	return slices.ContainsFunc(s.own.Node.Endpoints, func(other *evidence.Endpoint) bool {
		if other == s.own || other.Addr().Is4() != peer.Addr().Is4() {
			return false
		}
		_, blocked := c.Policy.Between(side{own: other, serves: s.serves}.pairWith(peer)).Needed(ports)
		return len(blocked) > 0
	})
}

// addressesOf returns what the host's firewall sees of a peer in the packets of a protocol.
func (s side) addressesOf(peer *evidence.Endpoint, protocol port.Port) []netip.Addr {
	addrs := []netip.Addr{peer.Addr()}
	if s.serves {
		addrs[0] = evidence.Path{Source: peer, Destination: s.own}.SeenSource()
	}
	switch {
	case protocol != port.VRRP:
	case !s.inbound && peer.Addr().Is4():
		addrs = append(addrs, port.VRRPGroup4)
	case !s.inbound:
		addrs = append(addrs, port.VRRPGroup6)
	case peer.Addr().Is6(): // Its advertisements come from its link-local address.
		for _, address := range peer.Node.Host.Addresses {
			if address.Link == peer.Link && address.Addr().Is6() && address.Addr().IsLinkLocalUnicast() {
				addrs = append(addrs, address.Addr())
			}
		}
	}
	return addrs
}
