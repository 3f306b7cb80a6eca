package sweep

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/check/slaves"
	"github.com/probemesh/probemesh/internal/check/stats"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// silence is an interface that has carrier, and to or from which nothing gets through.
type silence struct {
	addresses  []*evidence.Endpoint
	mute, deaf bool
	// ofARP says that its neighbours do not answer either.
	ofARP bool
}

func deadLinks(c *check.Case) (found []*finding.Finding) {
	stalled := stalledAddresses(c)
	for _, device := range each.GroupBy(c.Endpoints, (*evidence.Endpoint).Device) {
		s, e := listenTo(c, device.Items, stalled), device.Items[0]
		if !s.mute && !s.deaf {
			continue
		}
		lost := c.Unclaimed(s.explains)
		if !isAlone(c, e, lost) && (!s.deaf || !slaves.OnlyStandbyHears(e)) {
			continue
		}
		var f *finding.Finding
		if known := silencer(c, e); known != nil && s.ofARP { // A broken port would look the same.
			f = &finding.Finding{Joins: known, Masks: finding.Touching(s.addresses)}
		} else {
			f = describeSilence(s, lost)
		}
		f.Claims = c.UnclaimedOfAnySize(s.explains)
		found, c = append(found, f), c.With(f)
		stalled = stalledAddresses(c)
	}
	return found
}

// silencer returns a cause that can stop all of an interface's frames: a switch port that waits for
// LACP, or a filter on the device.
func silencer(c *check.Case, e *evidence.Endpoint) *finding.Finding {
	cabled := evidence.Device{Node: e.Node, Link: e.Stack.Bottom()}
	if lacp := c.Found(cabled, finding.LACPNoPartner); lacp != nil && !lacp.Harmless {
		return lacp
	}
	onDevice := func(p *evidence.Probe) bool { return toldHook(p) != hook{} }
	if filter := c.Found(cabled, finding.FirewallBlock); filter != nil && slices.ContainsFunc(filter.Claims, onDevice) {
		return filter
	}
	return nil
}

// stalledAddresses returns those that held a packet back for want of a neighbour, for no known reason.
func stalledAddresses(c *check.Case) map[*evidence.Endpoint]bool {
	stalls := c.Unclaimed(func(p *evidence.Probe) bool { return p.LastSeen.Stalled() })
	return each.Set(each.Map(stalls, func(p *evidence.Probe) *evidence.Endpoint { return p.Way().From }))
}

func listenTo(c *check.Case, addresses []*evidence.Endpoint, stalled map[*evidence.Endpoint]bool) silence {
	s := silence{addresses: addresses}
	s.ofARP = slices.ContainsFunc(addresses, func(e *evidence.Endpoint) bool { return stalled[e] || solicitsInVain(e) })
	suspect := s.ofARP || slices.ContainsFunc(addresses, slaves.OnlyStandbyHears)
	silent := func(legs map[*evidence.Endpoint][]evidence.Leg, way func(own, peer *evidence.Endpoint) evidence.Pair) bool {
		streams := map[evidence.Stream]bool{}
		for _, e := range addresses {
			for _, l := range each.Where(legs[e], func(l evidence.Leg) bool { return l.Small() && c.IsUnclaimedLeg(l) }) {
				streams[l.Channel().Stream] = true
			}
		}
		if len(streams) < 2 && !suspect { // The loss of one port's requests is a rule on the way, not a link.
			return false
		}
		return !slices.ContainsFunc(addresses, func(own *evidence.Endpoint) bool {
			return slices.ContainsFunc(c.Endpoints, func(peer *evidence.Endpoint) bool { return c.Reaches(way(own, peer)) })
		})
	}
	s.mute = silent(c.LegsFrom, func(own, peer *evidence.Endpoint) evidence.Pair { return evidence.Pair{From: own, To: peer} })
	s.deaf = silent(c.LegsTo, func(own, peer *evidence.Endpoint) evidence.Pair { return evidence.Pair{From: peer, To: own} })
	return s
}

// explains reports whether the silence would lose a probe.
func (s silence) explains(p *evidence.Probe) bool {
	// ARP needs both directions, so the other fails too once the host's or its router's entry expires.
	way, needsARP := p.Way(), p.LastSeen.Stalled() || !p.Source.OnLinkWith(p.Destination)
	return p.LastSeen.BetweenHosts() && slices.ContainsFunc(s.addresses, func(e *evidence.Endpoint) bool {
		return s.mute && way.From == e || s.deaf && way.To == e || needsARP && p.Touches(e)
	})
}

// isAlone reports whether the trouble is e's own: two of the peers that it fails with work with
// someone else, or it alone cannot find its gateway.
func isAlone(c *check.Case, e *evidence.Endpoint, lost []*evidence.Probe) bool {
	peers := each.Distinct(lost, func(p *evidence.Probe) *evidence.Endpoint { return p.EndAwayFrom(e.Node) })
	working := each.Where(peers, func(peer *evidence.Endpoint) bool {
		return slices.ContainsFunc(c.Endpoints, func(other *evidence.Endpoint) bool {
			return other.Node != e.Node && c.InTouch(evidence.Pair{From: peer, To: other})
		})
	})
	if len(each.Distinct(working, func(peer *evidence.Endpoint) *evidence.Node { return peer.Node })) >= 2 {
		return true
	}
	seeksGateway := each.Set(each.Map(c.Unclaimed((*evidence.Probe).WaitsForGateway), func(p *evidence.Probe) *evidence.Endpoint { return p.Way().From }))
	return seeksGateway[e] && slices.ContainsFunc(peers, func(peer *evidence.Endpoint) bool { return !seeksGateway[peer] })
}

// solicitsInVain reports whether e has asked for next hops, and none has answered.
func solicitsInVain(e *evidence.Endpoint) bool {
	asked := each.Where(e.Node.GetSolicitations(), func(s *pb.Solicitation) bool { return s.GetSource() == e.Held().String() })
	return stats.Of(asked, func(s *pb.Solicitation) bool { return s.GetMac() == "" }).All()
}

func describeSilence(s silence, lost []*evidence.Probe) *finding.Finding {
	e := s.addresses[0]
	f := &finding.Finding{
		Code: finding.LinkLoss, Where: finding.On(e.Device()).Facing(s.mute, s.deaf),
		Evidence: []string{fmt.Sprintf("%s with %s failed between the hosts, on %s.", words.Count(len(lost), "probe"), say.Peers(e.Node, lost), say.Ports(lost))},
	}
	switch {
	case s.mute && s.deaf:
		f.Message = fmt.Sprintf("%s has carrier, and reaches no one", e.Device())
	case s.mute:
		f.Message = fmt.Sprintf("%s has carrier, and nothing that it sends arrives", e.Device())
		f.Evidence = append(f.Evidence, "It receives what its peers send.")
	default:
		f.Message = fmt.Sprintf("%s has carrier, and nothing reaches it", e.Device())
		f.Evidence = append(f.Evidence, "What it sends arrives.")
	}
	f.Evidence = append(f.Evidence, unansweredLine(e, lost))
	vlan := "its VLAN"
	if say.VLAN(e) != "" {
		vlan = "that it carries " + say.VLAN(e)
	}
	f.Remedy = fmt.Sprintf("Check %s, and %s.", say.SwitchPort(e.Cables()...), vlan)
	if topology.IsTunnel(e.Link) {
		f.Remedy = say.CheckTunnel(e.Link)
	}

	// A bond that uses one slave stands or falls with it.
	if active := each.Where(e.Stack.Slaves, e.Stack.Active); len(active) == 1 {
		f.Code, f.Where.Interface = finding.BondSlaveLoss, active[0].GetName()
		f.Message = fmt.Sprintf("%s: the active slave %s %s%s", evidence.Device{Node: e.Node, Link: e.Stack.Bond},
			active[0].GetName(), say.Loses("everything", s.mute, s.deaf), say.OnVLANs(s.addresses[:1]))
		f.Evidence = append(f.Evidence, "Its link is up, so the bond does not fail over.")
		f.Remedy = fmt.Sprintf("Check %s, and %s. Until then, make another slave the active one.", say.SwitchPort(active[0]), vlan)
	}
	return f
}

func unansweredLine(e *evidence.Endpoint, lost []*evidence.Probe) string {
	i := slices.IndexFunc(lost, func(p *evidence.Probe) bool { return p.LastSeen.Stalled() && p.Way().From.Node == e.Node })
	switch {
	case i >= 0 && lost[i].WaitsForGateway():
		return fmt.Sprintf("It gets no answer to %s from its gateway, %s.", say.Resolution(lost[i].Source.Addr()), lost[i].Gateway())
	case i >= 0:
		return fmt.Sprintf("It gets no answer to %s from its peers.", say.Resolution(lost[i].Source.Addr()))
	case solicitsInVain(e):
		return "It gets no answer to " + say.Resolution(e.Addr()) + "."
	default:
		return ""
	}
}
