package vips

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

// advert is one VRRP master as one node heard it.
type advert struct {
	listener *evidence.Node
	*pb.Advertiser
}

// sender is equal for all that heard one master.
type sender struct {
	source string
	id     uint32
}

func (a advert) sender() sender { return sender{a.GetSource(), a.GetRouterId()} }

func (a advert) isIPv6() bool {
	source, _ := netip.ParseAddr(a.GetSource())
	return source.Is6()
}

func (a advert) lists(addr netip.Addr) bool { return slices.Contains(a.GetAddresses(), addr.String()) }

func (a advert) device() evidence.Device {
	return evidence.Device{Node: a.listener, Link: a.listener.Host.Link(a.GetInterface())}
}

// isCurrent reports whether it was still master when the listening ended.
func (a advert) isCurrent() bool {
	const slackMillis = 500
	recent := a.GetLastMillis()+a.GetIntervalMillis()+slackMillis >= a.listener.GetSightings().GetMillis()
	stillHolds := a.GetOwn() && slices.ContainsFunc(a.listener.GetSightings().GetVips(), func(w *pb.VipView) bool {
		return w.GetHolding() == pb.Holding_HOLDING_ON_LINK && slices.Contains(a.GetAddresses(), w.GetAddress())
	})
	return a.GetPriority() > 0 && (recent || stillHolds)
}

// overlaps tells two masters at once from one that follows another. Both are of one listener.
func (a advert) overlaps(b advert) bool {
	return a.GetFirstMillis() < b.GetLastMillis() && b.GetFirstMillis() < a.GetLastMillis()
}

// heard returns each current master once, by its own account if it is a node.
func (s *scene) heard() []advert {
	current := each.Where(s.adverts, advert.isCurrent)
	return each.Map(each.GroupBy(current, advert.sender), func(same each.Group[sender, advert]) advert {
		return same.Items[max(slices.IndexFunc(same.Items, advert.GetOwn), 0)]
	})
}

// masters returns the nodes' own advertisements.
func (s *scene) masters() []advert {
	own := each.Where(s.adverts, func(a advert) bool { return a.GetOwn() && a.isCurrent() })
	type key struct {
		sender
		node *evidence.Node
	}
	groups := each.GroupBy(own, func(a advert) key { return key{a.sender(), a.listener} })
	return each.Map(groups, func(same each.Group[key, advert]) advert { return same.Items[0] })
}

// nodeOf returns the node that sends an advertisement, or nil.
func (s *scene) nodeOf(a advert) *evidence.Node {
	for _, other := range s.adverts {
		if other.GetOwn() && other.sender() == a.sender() {
			return other.listener
		}
	}
	return s.ownerOf(a.GetSource())
}

func (s *scene) nameOf(a advert) string {
	if n := s.nodeOf(a); n != nil {
		return fmt.Sprintf("%s (%s)", a.GetSource(), n.GetName())
	}
	return fmt.Sprintf("%s (no node, MAC %s)", a.GetSource(), a.GetMac())
}

func (s *scene) advertLines(adverts []advert) []string {
	const mostLines = 8
	return each.Map(each.AtMost(mostLines, adverts), func(a advert) string {
		way := "unicast"
		if a.GetMulticast() {
			way = "multicast"
		}
		return fmt.Sprintf("%s advertises %s by %s VRRP, with router ID %d and priority %d.",
			s.nameOf(a), cmp.Or(words.List(a.GetAddresses()), "no address"), way, a.GetRouterId(), a.GetPriority())
	})
}

// isMember reports whether a VRRP daemon waits for multicast on the segment of a node's device.
func isMember(on evidence.Device, ipv6 bool) bool {
	return slices.ContainsFunc(on.Node.GetSightings().GetMembers(), func(m *pb.VrrpMember) bool {
		return m.GetIpv6() == ipv6 && sameSegment(on.Node.Host, on.Link, on.Node.Host.Link(m.GetInterface()))
	})
}

// gap is a node on a master's segment that does not get its advertisements.
type gap struct {
	master   advert
	node     *evidence.Node
	link     *pb.Link
	member   bool
	filtered bool // They arrive, and get no further.
	rule     *pb.FirewallMatch
}

// gapsOf takes unicast for lost only where it arrives, since a master's peers are not known.
func (s *scene) gapsOf(master advert) (gaps []gap) {
	for _, n := range each.Where(s.Nodes, func(n *evidence.Node) bool { return n != master.listener && canHear(n) }) {
		link := linkBeside(n, master.device())
		if link == nil {
			continue
		}
		g := gap{master: master, node: n, link: link, member: isMember(evidence.Device{Node: n, Link: link}, master.isIPv6())}
		copies := each.Where(n.GetSightings().GetAdvertisers(), func(a *pb.Advertiser) bool {
			return !a.GetOwn() && advert{n, a}.sender() == master.sender()
		})
		for _, a := range copies {
			g.filtered = !a.GetAdmitted() && (g.member || !a.GetMulticast())
			if g.filtered && evidence.Blocks(a.GetFirewall()) {
				g.rule = a.GetFirewall()
			}
		}
		// A switch may keep IPv6's group from those that have not joined it.
		due := master.GetMulticast() && (g.member || !master.isIPv6())
		if g.filtered || due && len(copies) == 0 {
			gaps = append(gaps, g)
		}
	}
	return gaps
}

// isCertain reports whether several advertisements were sent while the node listened.
func (g gap) isCertain() bool {
	return g.master.GetCount() > 1 && g.node.GetSightings().GetMillis() > 2*g.master.GetIntervalMillis()
}

func gapLines(gaps []gap) (lines []string) {
	for _, g := range gaps {
		if !g.filtered {
			lines = append(lines, fmt.Sprintf("The advertisements of %s leave it, and never reach %s.", g.master.listener.GetName(), g.node.GetName()))
			continue
		}
		lines = append(lines, fmt.Sprintf("The advertisements of %s reach %s, and are discarded there.", g.master.listener.GetName(), g.node.GetName()))
		if g.rule != nil {
			lines = append(lines, ruleLine(g.node, g.rule))
		}
	}
	const mostLines = 8
	return each.AtMost(mostLines, each.Unique(lines))
}

// multicastGaps returns those of the nodes that run VRRP, or are meant to.
func (s *scene) multicastGaps() (gaps []gap) {
	routers := s.policy.Routers()
	for _, master := range each.Where(s.masters(), advert.GetMulticast) {
		gaps = append(gaps, each.Where(s.gapsOf(master), func(g gap) bool { return g.member || routers.Has(s.policy.Member(g.node.GetName())) })...)
	}
	return gaps
}

// lostMulticast finds the nodes that would be a second master, and are not yet.
func lostMulticast(c *check.Case, s *scene) (found []*finding.Finding) {
	gaps := each.Where(s.multicastGaps(), func(g gap) bool {
		return g.isCertain() && !slices.ContainsFunc(s.vips, func(v *vip) bool { return g.master.lists(v.addr) && len(v.rivals()) > 0 })
	})
	filterOf := func(g gap) *evidence.Node {
		if g.filtered {
			return g.node
		}
		return nil
	}
	routers := s.policy.Routers()
	for _, alike := range each.GroupBy(gaps, filterOf) {
		deaf := each.Distinct(alike.Items, func(g gap) *evidence.Node { return g.node })
		masters := each.Distinct(alike.Items, func(g gap) *evidence.Node { return g.master.listener })
		f := &finding.Finding{
			Code: finding.NetworkBlock, Where: among(deaf).Ingress(),
			Message:  fmt.Sprintf("the VRRP multicast of %s does not reach %s", say.Nodes(masters), say.Nodes(deaf)),
			Evidence: append(gapLines(alike.Items), s.advertLines(each.Distinct(alike.Items, func(g gap) advert { return g.master }))...),
			Remedy:   "A router that does not hear its master takes the address too. Let the switches pass 224.0.0.18 and ff02::12, or give the routers unicast peers.",
			// One that only runs VRRP may be in another group.
			Harmless: !slices.ContainsFunc(deaf, func(n *evidence.Node) bool { return routers.Has(c.Member(n)) }),
		}
		if alike.Key != nil {
			f.Code, f.Where.Interface = finding.FirewallBlock, alike.Items[0].link.GetName()
			f.Message = fmt.Sprintf("%s discards the VRRP multicast of %s", alike.Key.GetName(), say.Nodes(masters))
			f.Remedy = "A router that does not hear its master takes the address too. Accept IP protocol 112 to 224.0.0.18 and ff02::12."
		}
		f.Where.Ports, f.Where.Peers = []port.Port{port.VRRP}, say.Names(slices.Concat(deaf, masters))
		found = append(found, joining(firstFault(c, func(earlier *finding.Finding) bool {
			cutsOff := earlier.Concerns(port.VRRP) || earlier.Code == finding.LinkDown || earlier.Code == finding.LinkLoss || earlier.Code == finding.Partition
			return cutsOff && (earlier.Where.Node == "" || slices.Contains(f.Where.Peers, earlier.Where.Node))
		}), f))
	}
	return found
}

// clash is two masters with one ID on one segment, as one node heard them.
type clash struct{ ours, theirs advert }

// clashes leaves out the groups that have nothing to do with the nodes or their addresses.
func (s *scene) clashes() (all []clash) {
	type group struct {
		listener        *evidence.Node
		link            string
		id              uint32
		ipv6, multicast bool
	}
	groupOf := func(a advert) group {
		return group{a.listener, a.GetInterface(), a.GetRouterId(), a.isIPv6(), a.GetMulticast()}
	}
	for _, heard := range each.GroupBy(each.Where(s.adverts, advert.isCurrent), groupOf) {
		if len(heard.Items) < 2 {
			continue
		}
		i := slices.IndexFunc(heard.Items, func(a advert) bool { return s.nodeOf(a) != nil })
		if i < 0 {
			i = slices.IndexFunc(heard.Items, func(a advert) bool { return len(s.listedBy(a)) > 0 })
		}
		for j, other := range heard.Items {
			if i >= 0 && j != i {
				all = append(all, clash{heard.Items[i], other})
			}
		}
	}
	return all
}

func (s *scene) listedBy(a advert) []*vip {
	return each.Where(s.vips, func(v *vip) bool { return a.lists(v.addr) })
}

// sharedRouterIDs finds the routers that take part in the election of a group that is not theirs.
func sharedRouterIDs(_ *check.Case, s *scene) (found []*finding.Finding) {
	lasting := each.Where(s.clashes(), func(x clash) bool {
		reported := slices.ContainsFunc(s.listedBy(x.ours), func(v *vip) bool { return x.theirs.lists(v.addr) && v.isContested() })
		return x.ours.overlaps(x.theirs) && !reported
	})
	for _, same := range each.GroupBy(lasting, func(x clash) uint32 { return x.ours.GetRouterId() }) {
		ours, theirs := same.Items[0].ours, same.Items[0].theirs
		f := &finding.Finding{
			Code:     finding.VIPConflict,
			Message:  fmt.Sprintf("%s and %s are both master of VRRP router ID %d", s.nameOf(ours), s.nameOf(theirs), same.Key),
			Evidence: append(s.advertLines([]advert{ours, theirs}), fmt.Sprintf("%s hears both.", ours.device())),
			Remedy:   "Give each group on the segment a router ID of its own, or unicast peers. If they are meant to be one group, give them the same addresses and password.",
		}
		for _, master := range each.Where(s.masters(), func(a advert) bool { return a.sender() == ours.sender() }) {
			f.Where = finding.Place{Node: master.listener.GetName(), Interface: master.GetInterface()}
		}
		found = append(found, f)
	}
	return found
}

// drownedOut returns the holder if it runs multicast VRRP and has advertised nothing, while a stranger has.
// keepalived puts its next advertisement off whenever it gets one with its own ID, even one that it discards.
func (v *vip) drownedOut() (holder view, strangers []advert) {
	for _, w := range v.holders() {
		advertises := slices.ContainsFunc(w.node.GetSightings().GetAdvertisers(), (*pb.Advertiser).GetOwn)
		if canHear(w.node) && !advertises && slices.Contains(v.members(), w.node) {
			return w, each.Where(v.nearby(), func(a advert) bool { return a.GetMulticast() && v.nodeOf(a) == nil })
		}
	}
	return holder, nil
}

// silentMasters only warns, since a router that says nothing does not show its ID.
func silentMasters(_ *check.Case, s *scene) (found []*finding.Finding) {
	for _, v := range each.Where(s.vips, func(v *vip) bool { return !v.isContested() && !v.moved() }) {
		if holder, strangers := v.drownedOut(); len(strangers) > 0 {
			listened := time.Duration(holder.node.GetSightings().GetMillis()) * time.Millisecond
			found = append(found, &finding.Finding{
				Code: finding.VIPConflict, Harmless: true, Where: finding.Place{Node: holder.node.GetName(), Interface: holder.GetInterface()},
				Message:  fmt.Sprintf("%s holds the virtual IP %s and runs VRRP, and only other routers advertise", holder.node.GetName(), v.addr),
				Evidence: append([]string{fmt.Sprintf("It sent no advertisement in %s.", say.Span(listened))}, v.advertLines(strangers)...),
				Remedy:   "See whether its router ID is one of those: keepalived falls silent when another group uses its ID. If so, choose another.",
			})
		}
	}
	return found
}

func vrrpNotes(s *scene) (notes []check.Caveat) {
	listened := slices.ContainsFunc(s.Nodes, canHear)
	if s.policy.Routers().Len() > 0 && listened && !slices.ContainsFunc(s.masters(), advert.GetMulticast) {
		notes = append(notes, check.Routine("No node was heard to advertise by multicast, so VRRP was checked by unicast alone."))
	}
	return notes
}
