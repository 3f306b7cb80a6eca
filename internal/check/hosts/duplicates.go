package hosts

import (
	"cmp"
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

func duplicateAddresses(c *check.Case) (found []*finding.Finding) {
	fabric := fabricMACs(c)
	diverted := each.Index(c.Unclaimed(answeredByRival), func(p *evidence.Probe) *evidence.Endpoint { return p.Destination })
	for _, group := range each.GroupBy(c.Endpoints, (*evidence.Endpoint).Addr) {
		e, holders := group.Items[0], group.Items
		signs := rivals(c, holders, fabric)
		if lost := diverted[e]; len(lost) > 1 && (len(signs) > 0 || slices.ContainsFunc(lost, sentOnLink)) {
			signs = append(signs, fmt.Sprintf("%s from %s were answered, and never reached %s.",
				words.Count(len(lost), "probe"), say.Peers(e.Node, lost), e.Node.GetName()))
		}
		if len(signs) == 0 {
			continue
		}
		found = append(found, &finding.Finding{
			Code: finding.AddressDuplicate, Where: finding.On(e.Device()), Affects: finding.Touching(holders),
			Claims:   each.Where(lossesAt(c, holders...), func(p *evidence.Probe) bool { return maybeMisdelivered(p) || isMartian(p) }),
			Message:  fmt.Sprintf("%s: another machine answers for %s", e.Device(), e.Addr()),
			Evidence: append([]string{fmt.Sprintf("%s holds it with MAC %s.", e.Device(), e.Link.GetMac())}, signs...),
			Remedy:   "Look the other MAC up in the switch's table, and give one of the machines another address.",
		})
	}
	return found
}

// rivals describes the machines, other than the first holder's, that hold an address or answer for it.
func rivals(c *check.Case, holders []*evidence.Endpoint, fabric map[string]bool) (lines []string) {
	e := holders[0]
	for _, other := range holders {
		if other.Node != e.Node {
			lines = append(lines, fmt.Sprintf("%s holds it too, with MAC %s.", other.Device(), other.Link.GetMac()))
		}
	}
	for _, claim := range e.Node.GetClaims() {
		mac := claim.GetMac()
		if claim.GetAddress() != e.Held().String() || fabric[mac] || ownerOf(nodesOf(holders), mac) != "" || isKnownHolder(c, e, mac) {
			continue
		}
		owner := cmp.Or(ownerOf(c.Nodes, mac), "a machine with no agent")
		lines = append(lines, fmt.Sprintf("%s (%s) answers %s for it too.", mac, owner, say.Resolution(e.Addr())))
	}
	return lines
}

// ownerOf returns the name of the node that has a MAC, or "".
func ownerOf(nodes []*evidence.Node, mac string) string {
	for _, n := range nodes {
		if n.Host.HasMAC(mac) {
			return n.GetName()
		}
	}
	return ""
}

// answeredByRival leaves out a wrong route and a configured neighbour entry. They lead to another
// machine too, and are the better explanation.
func answeredByRival(p *evidence.Probe) bool {
	hop := p.Sender().GetHop()
	configured := hop.GetNeighbor() == pb.NeighborState_NEIGHBOR_STATE_STATIC
	return p.LastSeen == evidence.Impostor && !configured && p.Source.SendsBy(p.Source.Node.Host.Link(routedBy(p)))
}

// sentOnLink rules out that a router, or something beyond it, has answered in the destination's place.
func sentOnLink(p *evidence.Probe) bool { return p.Gateway() == "" }

// maybeMisdelivered reports whether a packet may have gone to the wrong machine.
func maybeMisdelivered(p *evidence.Probe) bool {
	return !p.LastSeen.Filtered() && p.LastSeen != evidence.SourceRoute
}

// isMartian reports whether a host discarded a packet that seemed to come from itself.
func isMartian(p *evidence.Probe) bool {
	return p.LastSeen.DiscardedOnArrival() && p.Way().To.Node.Host.LinkOf(p.Way().From.Addr()) != nil
}

// fabricMACs returns the MACs that answer for the addresses of most nodes on a subnet, or in a
// network of lone addresses. That is a router's proxy ARP or a cloud's fabric, not a rival.
func fabricMACs(c *check.Case) map[string]bool {
	fabric := map[string]bool{}
	segmentOf := func(e *evidence.Endpoint) string {
		if e.IsSingleIP() {
			return "lone in " + e.Network
		}
		return e.Masked().String()
	}
	for _, segment := range each.GroupBy(c.Endpoints, segmentOf) {
		nodes, answersFor := nodesOf(segment.Items), map[string]int{}
		held := each.Set(each.Map(segment.Items, func(e *evidence.Endpoint) string { return e.Held().String() }))
		for _, n := range nodes {
			claims := each.Where(n.GetClaims(), func(claim *pb.Claim) bool { return held[claim.GetAddress()] })
			for _, mac := range each.Distinct(claims, (*pb.Claim).GetMac) {
				answersFor[mac]++
				if answersFor[mac] > max(1, len(nodes)/2) {
					fabric[mac] = true
				}
			}
		}
	}
	return fabric
}

// sharedAddresses warns once of the addresses that were left out because several nodes hold them.
func sharedAddresses(c *check.Case) (found []*finding.Finding) {
	shared := each.Where(c.Report.GetExclusions(), func(x *pb.Exclusion) bool { return x.GetReason() == pb.ExclusionReason_EXCLUSION_REASON_SHARED })
	for _, group := range each.GroupBy(shared, func(x *pb.Exclusion) string { return x.GetEndpoint().GetPrefix() }) {
		holders := each.Map(group.Items, func(x *pb.Exclusion) string { return x.GetEndpoint().GetNode() })
		found = append(found, &finding.Finding{
			Code: finding.AddressDuplicate, Where: finding.Place{Interface: group.Items[0].GetEndpoint().GetInterface(), Peers: holders}, Harmless: true,
			Message:  fmt.Sprintf("%s is on %s, and was not checked", group.Key, words.List(holders)),
			Evidence: []string{"A probe to it would be answered by the sender itself."},
			Remedy: "Nothing, if it is private to each node, as OVN's and a hypervisor's NAT addresses are. " +
				"Make sure that the cluster does not pick it as a node's address.",
		})
	}
	return found
}

func duplicateMACs(c *check.Case) (found []*finding.Finding) {
	// An ipvlan shares its parent's MAC by design.
	ethernet := each.Where(c.Endpoints, func(e *evidence.Endpoint) bool { return e.Link.GetMac() != "" && e.Link.GetDriver() != "ipvlan" })
	for _, group := range each.GroupBy(ethernet, func(e *evidence.Endpoint) string { return e.Link.GetMac() }) {
		twins := each.Where(group.Items, func(e *evidence.Endpoint) bool {
			return slices.ContainsFunc(group.Items, func(other *evidence.Endpoint) bool { return other.Node != e.Node && other.OnLinkWith(e) })
		})
		if len(twins) > 0 {
			f := duplicateMAC(c, group.Key, twins)
			c, found = c.With(f), append(found, f)
		}
	}
	return found
}

func duplicateMAC(c *check.Case, mac string, twins []*evidence.Endpoint) *finding.Finding {
	devices := each.Distinct(twins, func(e *evidence.Endpoint) string { return e.Device().String() })
	f := &finding.Finding{
		Code: finding.MACDuplicate, Where: finding.On(twins[0].Device()),
		Message:  fmt.Sprintf("%s have the same MAC, %s", words.List(devices), mac),
		Evidence: []string{"A switch sends that MAC's frames to whichever of them spoke last."},
		Remedy: "Give each its own MAC. " +
			"Hosts cloned from one image often share /etc/machine-id, from which systemd derives the MACs of bonds and bridges.",
	}
	f.Where.Peers = say.Names(nodesOf(twins))

	lost := each.Where(lossesAt(c, twins...), func(p *evidence.Probe) bool {
		betweenTwins := slices.Contains(twins, p.Source) && slices.Contains(twins, p.Destination)
		return maybeMisdelivered(p) || betweenTwins && !evidence.Blocks(p.Firewall())
	})
	f.Harmless = !slices.ContainsFunc(lost, c.IsUnclaimed) // Large packets alone are lost for their size.
	if !f.Harmless {
		f.Claims, f.Affects = lost, finding.Touching(twins)
	}
	return f
}
