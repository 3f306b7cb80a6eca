package vips

import (
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/exchanges"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// scene is what the nodes saw, put together.
type scene struct {
	*evidence.Evidence
	policy  *plan.Policy
	vips    []*vip
	adverts []advert
	visits  []visit
}

// visit is one node's attempt on one address of an endpoint.
type visit struct {
	finding.Visit
	*pb.EndpointAttempt
	target *plan.Target
}

func (v visit) connected() bool { return exchanges.Connected(v.GetExchange()) }

// stoppedAtHome reports whether the caller's own rules or routes are in its way.
func stoppedAtHome(attempt *pb.EndpointAttempt) bool {
	return evidence.Blocks(attempt.GetFirewall()) || attempt.GetHop().GetError() != pb.RouteError_ROUTE_ERROR_UNSPECIFIED ||
		attempt.GetFirewall().GetAction() == pb.FirewallAction_FIREWALL_ACTION_REDIRECT
}

func readScene(ev *evidence.Evidence, policy *plan.Policy) *scene {
	s := &scene{Evidence: ev, policy: policy}
	for _, n := range ev.Nodes {
		for _, a := range n.GetSightings().GetAdvertisers() {
			s.adverts = append(s.adverts, advert{n, a})
		}
		for _, seen := range n.GetSightings().GetVips() {
			s.addView(view{n, seen})
		}
	}
	s.addAdvertised()
	for _, record := range ev.Report.GetEndpointChecks() {
		addr, err := netip.ParseAddr(record.GetAddress())
		if err != nil || int(record.GetEndpoint()) >= len(policy.Targets) {
			continue
		}
		for position := range spans.Set(record.GetNodes()).All() {
			key := finding.Visit{Endpoint: int(record.GetEndpoint()), Node: ev.Nodes[position], Addr: addr}
			s.visits = append(s.visits, visit{key, record.GetAttempt(), &policy.Targets[key.Endpoint]})
		}
	}
	return s
}

func (s *scene) addView(seen view) {
	addr, err := netip.ParseAddr(seen.GetAddress())
	if err != nil {
		return
	}
	v := s.vip(addr)
	if v == nil {
		v = &vip{scene: s, addr: addr, byNode: map[*evidence.Node]*pb.VipView{}}
		s.vips = append(s.vips, v)
	}
	v.views, v.byNode[seen.node] = append(v.views, seen), seen.VipView
}

// addAdvertised adds the addresses that nobody declared, and that nodes are VRRP masters of.
func (s *scene) addAdvertised() {
	watched := each.Set(each.Map(s.vips, func(v *vip) string { return v.addr.String() }))
	for _, a := range s.masters() {
		for _, text := range a.GetAddresses() {
			if addr, _ := netip.ParseAddr(text); !watched[text] && addr.IsGlobalUnicast() {
				s.addView(view{a.listener, &pb.VipView{Address: text, Holding: pb.Holding_HOLDING_ON_LINK, Interface: a.GetInterface(), Mac: a.GetMac()}})
			}
		}
	}
}

// vip returns nil for an address that is none.
func (s *scene) vip(addr netip.Addr) *vip {
	if i := slices.IndexFunc(s.vips, func(v *vip) bool { return v.addr == addr }); i >= 0 {
		return s.vips[i]
	}
	return nil
}

// ownerOf returns the one node that has an address as its own, or nil.
func (s *scene) ownerOf(text string) *evidence.Node {
	addr, _ := netip.ParseAddr(text)
	owners := each.Where(s.Nodes, func(n *evidence.Node) bool { return n.Host.LinkOf(addr) != nil })
	if len(owners) != 1 || s.vip(addr) != nil {
		return nil
	}
	return owners[0]
}

// keysOf returns the visits that a finding may fail: those to endpoints that must answer by now.
func keysOf(visits []visit) (keys []finding.Visit) {
	for _, v := range visits {
		if !v.target.Excused {
			keys = append(keys, v.Visit)
		}
	}
	return keys
}

// unexplained returns those of some visits that no finding has failed yet.
func unexplained(c *check.Case, visits []visit) []visit {
	failed := map[finding.Visit]bool{}
	for _, f := range c.Entries() {
		for _, key := range f.Visits {
			failed[key] = true
		}
	}
	return each.Where(visits, func(v visit) bool { return !failed[v.Visit] })
}

func callersOf(visits []visit) []*evidence.Node {
	return each.Distinct(visits, func(v visit) *evidence.Node { return v.Node })
}

// linkBeside returns a node's device that is on a subnet of another node's device, or nil.
func linkBeside(n *evidence.Node, other evidence.Device) *pb.Link {
	for _, theirs := range other.Node.Host.Addresses {
		if !theirs.Global() || theirs.IsSingleIP() || !sameSegment(other.Node.Host, other.Link, theirs.Link) {
			continue
		}
		for _, own := range n.Host.Addresses {
			if own.Masked() == theirs.Masked() && n.Host.Reach(own.Link) != topology.Internal {
				return own.Link
			}
		}
	}
	return nil
}

// sameSegment reports whether two devices of a host are one, or one is a macvlan on the other, as a virtual MAC is.
func sameSegment(host *topology.Host, a, b *pb.Link) bool {
	base := func(link *pb.Link) *pb.Link {
		if parent := host.LinkAt(link.GetParent()); link.GetKind() == pb.LinkKind_LINK_KIND_MACVLAN && parent != nil {
			return parent
		}
		return link
	}
	return a != nil && base(a) == base(b)
}

// canHear reports whether what a node did not hear did not come to it.
func canHear(n *evidence.Node) bool {
	return n.GetSightings() != nil && n.GetSightings().GetDeaf() == "" && !n.GetSightings().GetIncomplete()
}

func deafNodes(s *scene) (caveats []check.Caveat) {
	deaf := each.Where(s.Nodes, func(n *evidence.Node) bool { return n.GetSightings().GetDeaf() != "" })
	for _, why := range each.GroupBy(deaf, func(n *evidence.Node) string { return n.GetSightings().GetDeaf() }) {
		caveats = append(caveats, check.Note("%s could not listen for virtual IPs, VRRP or a balancer's requests (%s).", say.Nodes(why.Items), why.Key))
	}
	return caveats
}
