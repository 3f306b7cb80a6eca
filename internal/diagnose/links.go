package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/topology"
)

func linksDown(d *diagnosis) {
	// The lowest device that is down takes those above it along.
	lowestDown := func(e *endpoint) device {
		for _, link := range slices.Backward(e.Stack.Links) {
			if !topology.Running(link) {
				return device{e.Node, link}
			}
		}
		return device{}
	}
	for _, group := range each.GroupBy(d.Endpoints, lowestDown) {
		down := group.Key
		if down.link == nil {
			continue
		}
		finding := down.finding()
		finding.Message = fmt.Sprintf("%s has no carrier", down)
		finding.Remedy = "Check the cable and " + switchPort(cables(group.Items[0])...) + "."
		if !down.link.GetUp() {
			finding.Message = fmt.Sprintf("%s is administratively down", down)
			finding.Remedy = "Bring it up, and find out why its configuration did not."
		}
		finding.Evidence = []string{"It carries " + addressList(group.Items) + "."}
		if down.link.GetBond() != nil && down.link.GetUp() {
			finding.Evidence = append(finding.Evidence, each.Map(down.node.Host.Members(down.link), slaveState)...)
		}
		d.explainAll(d.fail(LinkDown, finding), func(p *probe) bool { return slices.ContainsFunc(group.Items, p.Touches) })
	}
}

// deadLinks finds interfaces that have carrier, and to or from which nothing gets through.
func deadLinks(d *diagnosis) {
	for _, group := range each.GroupBy(d.Endpoints, deviceOf) {
		mute, deaf := d.silence(group.Items)
		if !mute && !deaf {
			continue
		}
		e := group.Items[0]
		affected := func(p *probe) bool {
			// ARP needs both directions, so the other fails too once the host's or its router's entry expires.
			way, needsARP := p.Way(), p.Place.Stalled() || !p.Source.OnLinkWith(p.Destination)
			return lostBetweenHosts(p) && slices.ContainsFunc(group.Items, func(e *endpoint) bool {
				return mute && way.From == e || deaf && way.To == e || needsARP && p.Touches(e)
			})
		}
		lost := d.openWhere(affected)
		if !d.isAlone(e, lost) && (!deaf || !d.onlyStandbyHears(e)) {
			continue
		}
		c := d.found(e.Node, e.Stack.Bottom(), LACPNoPartner)
		if c == nil {
			c = d.deadLink(e, mute, deaf, lost)
		}
		d.explainAll(c, affected)
	}
}

// silence reports whether nothing gets out of an interface, and whether nothing gets in.
func (d *diagnosis) silence(addresses []*endpoint) (mute, deaf bool) {
	stalled := slices.ContainsFunc(addresses, func(e *endpoint) bool { return len(d.stallsOf(e)) > 0 || solicitsInVain(e) })
	silent := func(legs map[*endpoint][]leg, way func(own, peer *endpoint) pair) bool {
		var lost []leg
		for _, e := range addresses {
			lost = append(lost, each.Where(legs[e], func(l leg) bool { return isSmall(l) && d.openLeg(l) })...)
		}
		// The loss of one port's requests is a rule on the way, not a link.
		if len(each.Distinct(lost, streamOf)) < 2 && !stalled && !slices.ContainsFunc(addresses, d.onlyStandbyHears) {
			return false
		}
		return !slices.ContainsFunc(addresses, func(e *endpoint) bool {
			return slices.ContainsFunc(d.Endpoints, func(peer *endpoint) bool { return d.reaches(way(e, peer)) })
		})
	}
	return silent(d.legsFrom, func(own, peer *endpoint) pair { return pair{From: own, To: peer} }),
		silent(d.legsTo, func(own, peer *endpoint) pair { return pair{From: peer, To: own} })
}

// isAlone reports whether the trouble is e's own: two of the peers that it fails with work with
// someone else, or it alone cannot find its gateway.
func (d *diagnosis) isAlone(e *endpoint, lost []*probe) bool {
	peers := each.Distinct(lost, func(p *probe) *endpoint {
		if p.Source.Node == e.Node {
			return p.Destination
		}
		return p.Source
	})
	working := each.Where(peers, func(peer *endpoint) bool {
		return slices.ContainsFunc(d.Endpoints, func(other *endpoint) bool {
			return other.Node != e.Node && (d.reaches(pair{From: peer, To: other}) || d.reaches(pair{From: other, To: peer}))
		})
	})
	if len(each.Distinct(working, func(peer *endpoint) *node { return peer.Node })) >= 2 {
		return true
	}
	seeksGateway := func(e *endpoint) bool { return slices.ContainsFunc(d.stallsOf(e), waitsForGateway) }
	return seeksGateway(e) && slices.ContainsFunc(peers, func(peer *endpoint) bool { return !seeksGateway(peer) })
}

// solicitsInVain reports whether e has asked for next hops, and none has answered.
func solicitsInVain(e *endpoint) bool {
	asked := each.Where(e.Node.GetSolicitations(), func(s *pb.Solicitation) bool { return s.GetSource() == e.Addr().String() })
	return rateOf(asked, func(s *pb.Solicitation) bool { return s.GetMac() == "" }).all()
}

// stallsOf returns the unexplained probes that e held back for want of a neighbour.
func (d *diagnosis) stallsOf(e *endpoint) []*probe { return each.Where(d.stalls[e], d.open) }

func waitsForGateway(p *probe) bool { return p.Place.Stalled() && gatewayOf(p) != "" }

func gatewayOf(p *probe) string { return p.Sender().GetHop().GetNextHop().GetGateway() }

func (d *diagnosis) deadLink(e *endpoint, mute, deaf bool, lost []*probe) *cause {
	finding := deviceOf(e).finding()
	finding.Direction = direction(mute, deaf)
	trouble := pick(mute && deaf, "reaches no one", pick(mute, "nothing that it sends arrives", "nothing reaches it"))
	finding.Message = fmt.Sprintf("%s has carrier, and %s", deviceOf(e), trouble)
	finding.Evidence = []string{fmt.Sprintf("%s with %s failed between the hosts, on %s.",
		words.Count(len(lost), "probe"), peersOf(e.Node, lost), portList(lost))}
	if !mute || !deaf {
		finding.Evidence = append(finding.Evidence, pick(mute, "It receives what its peers send.", "What it sends arrives."))
	}
	if stalls := each.Where(lost, func(p *probe) bool { return p.Place.Stalled() && p.Way().From.Node == e.Node }); len(stalls) > 0 {
		asked := pick(waitsForGateway(stalls[0]), "its gateway, "+gatewayOf(stalls[0]), "its peers")
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("It gets no answer to %s from %s.", resolution(stalls[0].Source), asked))
	} else if solicitsInVain(e) {
		finding.Evidence = append(finding.Evidence, "It gets no answer to "+resolution(e)+".")
	}
	vlan := pick(vlanOf(e) == "", "its VLAN", "that it carries "+vlanOf(e))

	// A bond that uses one slave stands or falls with it.
	if active := each.Where(e.Stack.Slaves, e.Stack.Active); len(active) == 1 {
		finding.Interface = active[0].GetName()
		finding.Message = fmt.Sprintf("%s: the active slave %s %s%s",
			device{e.Node, e.Stack.Bond}, active[0].GetName(), losesPhrase("everything", mute, deaf), onVLANs([]*endpoint{e}))
		finding.Evidence = append(finding.Evidence, "Its link is up, so the bond does not fail over.")
		finding.Remedy = fmt.Sprintf("Check %s, and %s. Until then, make another slave the active one.", switchPort(active[0]), vlan)
		return d.fail(BondSlaveLoss, finding)
	}
	finding.Remedy = fmt.Sprintf("Check %s, and %s.", switchPort(cables(e)...), vlan)
	return d.fail(LinkLoss, finding)
}
