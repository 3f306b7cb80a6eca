package diagnose

import (
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

func duplicateAddresses(d *diagnosis) {
	fabric := d.fabricMACs()
	impostors := each.Index(d.openWhere(func(p *probe) bool { return p.Place == evidence.Impostor }), func(p *probe) *endpoint { return p.Destination })
	for _, holders := range each.GroupBy(d.Endpoints, func(e *endpoint) netip.Addr { return e.Addr() }) {
		e := holders.Items[0]
		var others []string
		for _, other := range each.Where(holders.Items, func(other *endpoint) bool { return other.Node != e.Node }) {
			others = append(others, fmt.Sprintf("%s holds it too, with MAC %s.", deviceOf(other), other.Link.GetMac()))
		}
		for _, claim := range e.Node.GetClaims() {
			known := slices.ContainsFunc(holders.Items, func(holder *endpoint) bool { return holder.Node.Host.HasMAC(claim.GetMac()) })
			if claim.GetAddress() == e.Addr().String() && !known && !fabric[claim.GetMac()] {
				others = append(others, fmt.Sprintf("%s answers %s for it too.", d.ownerOf(claim.GetMac()), resolution(e)))
			}
		}
		// A wrong route or a configured neighbour entry leads to another machine too, and is the better explanation.
		diverted := each.Where(impostors[e], func(p *probe) bool {
			return p.Sender().GetHop().GetNeighbor() != pb.NeighborState_NEIGHBOR_STATE_STATIC &&
				p.Sender().GetHop().GetNextHop().GetInterface() == p.Source.Link.GetName()
		})
		if len(diverted) > 1 {
			others = append(others, fmt.Sprintf("%s from %s were answered, and never reached %s.",
				words.Count(len(diverted), "probe"), peersOf(e.Node, diverted), e.Node.GetName()))
		}
		if others == nil {
			continue
		}
		finding := deviceOf(e).finding()
		finding.Message = fmt.Sprintf("%s: another machine answers for %s", deviceOf(e), e.Addr())
		finding.Evidence = append([]string{fmt.Sprintf("%s holds it with MAC %s.", deviceOf(e), e.Link.GetMac())}, others...)
		finding.Remedy = "Look the other MAC up in the switch's table, and give one of the machines another address."
		c := d.fail(AddressDuplicate, finding)
		c.taints = func(p path) bool { return slices.ContainsFunc(holders.Items, p.Touches) }
		d.explainAll(c, func(p *probe) bool {
			martian := inbound(p) && p.Way().To.Node.Host.LinkOf(p.Way().From.Addr()) != nil // It seems to come from the receiver itself.
			return c.taints(p.Path) && (misdelivered(p) || martian)
		})
	}
	sharedAddresses(d)
}

// misdelivered reports whether a packet may have gone to the wrong machine.
func misdelivered(p *probe) bool { return !p.Place.Filtered() && p.Place != evidence.SourceRoute }

// fabricMACs returns the MACs that answer for the addresses of most nodes on a subnet. That is a
// router's proxy ARP or a cloud's fabric, not a rival.
func (d *diagnosis) fabricMACs() map[string]bool {
	fabric := map[string]bool{}
	for _, subnet := range each.GroupBy(d.Endpoints, func(e *endpoint) netip.Prefix { return e.Masked() }) {
		nodes, claimed := each.Distinct(subnet.Items, func(e *endpoint) *node { return e.Node }), map[string]int{}
		for _, n := range nodes {
			claims := each.Where(n.GetClaims(), func(claim *pb.Claim) bool {
				addr, _ := netip.ParseAddr(claim.GetAddress())
				return subnet.Key.Contains(addr)
			})
			for _, mac := range each.Distinct(claims, (*pb.Claim).GetMac) {
				if claimed[mac]++; claimed[mac] > max(1, len(nodes)/2) {
					fabric[mac] = true
				}
			}
		}
	}
	return fabric
}

func (d *diagnosis) ownerOf(mac string) string {
	for _, n := range d.Nodes {
		if n.Host.HasMAC(mac) {
			return fmt.Sprintf("%s (%s)", mac, n.GetName())
		}
	}
	return mac + " (a machine with no agent)"
}

// sharedAddresses warns once of the addresses that were left out because several nodes hold them.
func sharedAddresses(d *diagnosis) {
	shared := each.Where(d.Report.GetExclusions(),
		func(x *pb.Exclusion) bool { return x.GetReason() == pb.ExclusionReason_EXCLUSION_REASON_SHARED })
	for _, group := range each.GroupBy(shared, func(x *pb.Exclusion) string { return x.GetEndpoint().GetPrefix() }) {
		holders := each.Map(group.Items, func(x *pb.Exclusion) string { return x.GetEndpoint().GetNode() })
		d.warn(AddressDuplicate, &pb.Finding{
			Interface: group.Items[0].GetEndpoint().GetInterface(), Peers: holders,
			Message:  fmt.Sprintf("%s is on %s, and was not checked", group.Key, words.List(holders)),
			Evidence: []string{"A probe to it would be answered by the sender itself."},
			Remedy:   "Nothing, if it is private to each node, as OVN's and a hypervisor's NAT addresses are. Make sure that the cluster does not pick it as a node's address.",
		})
	}
}

func duplicateMACs(d *diagnosis) {
	// An ipvlan shares its parent's MAC by design.
	ethernet := each.Where(d.Endpoints, func(e *endpoint) bool { return e.Link.GetMac() != "" && e.Link.GetDriver() != "ipvlan" })
	for _, group := range each.GroupBy(ethernet, func(e *endpoint) string { return e.Link.GetMac() }) {
		twins := each.Where(group.Items, func(e *endpoint) bool {
			return slices.ContainsFunc(group.Items, func(other *endpoint) bool { return other.Node != e.Node && other.OnLinkWith(e) })
		})
		if len(twins) == 0 {
			continue
		}
		devices := each.Distinct(twins, deviceOf)
		finding := devices[0].finding()
		finding.Peers = sortedNames(each.Map(devices, func(v device) *node { return v.node }))
		finding.Message = fmt.Sprintf("%s have the same MAC, %s", words.List(each.Map(devices, device.String)), group.Key)
		finding.Evidence = []string{"A switch sends that MAC's frames to whichever of them spoke last."}
		finding.Remedy = "Give each its own MAC. Hosts cloned from one image often share /etc/machine-id, from which systemd derives the MACs of bonds and bridges."
		touched := func(p path) bool { return slices.ContainsFunc(twins, p.Touches) }
		harmed := func(p *probe) bool {
			between := slices.Contains(twins, p.Source) && slices.Contains(twins, p.Destination)
			return touched(p.Path) && misdelivered(p) || between && !evidence.Blocks(filtering(p).GetFirewall())
		}
		if c := d.failIfHarmful(MACDuplicate, finding, d.openWhere(harmed)); c.isError() {
			d.explainAll(c, harmed).taints = touched
		}
	}
}
