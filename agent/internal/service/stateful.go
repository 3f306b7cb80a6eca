package service

import (
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/agent/internal/firewall"
	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/probe"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// firstContact tells what the host's firewall does to a protocol without ports when it has no
// state for the peer. Conntrack keeps one entry for both directions of such a protocol, so after a
// probe one way, those the other way pass as replies, and only the rules show that they would not.
type firstContact struct {
	host    *topology.Host
	router  *host.Router
	ruleset *firewall.Ruleset
}

// withFirstContact calls judge, if the run has a protocol without ports and the firewall can be read.
func (s *session) withFirstContact(judge func(firstContact)) {
	if !slices.ContainsFunc(s.interest.Ports, port.Port.IsBare) {
		return
	}
	ruleset, err := s.agent.rules.Open()
	if err != nil {
		return
	}
	defer ruleset.Close()
	self, router, err := openRouter()
	if err != nil {
		return
	}
	defer router.Close()
	judge(firstContact{self, router, ruleset})
}

// refuses supposes that a probe comes in by the devices that lead to its source.
func (c firstContact) refuses(direction firewall.Direction, flow wire.Flow) bool {
	if !flow.Port.IsBare() {
		return false
	}
	own, peer := flow.Source.Addr(), flow.Destination
	if direction == firewall.Inbound {
		own, peer = peer, own
	}
	hop, _ := c.router.Hop(own, peer) // Without a way there are no devices.
	packet := request(flow, 0)
	packet.Direction, packet.Devices = direction, devicesOn(c.host, hop)
	return len(packet.Devices) > 0 && c.ruleset.RefusesFirst(packet) != nil
}

// denyReplies marks the probes that could leave only as replies, and returns the others.
func (s *session) denyReplies(probes []*probe.Probe) []*probe.Probe {
	s.withFirstContact(func(c firstContact) {
		probes = slices.DeleteFunc(probes, func(p *probe.Probe) bool {
			denied := p.Frame == nil && c.refuses(firewall.Outbound, p.Flow)
			if denied {
				p.Outcome = pb.Outcome_OUTCOME_DENIED
			}
			return denied
		})
	})
	return probes
}

// discountReplies strikes out the probes that can have been admitted only as replies.
func (s *session) discountReplies(admissions []*pb.Admission) {
	s.withFirstContact(func(c firstContact) {
		for _, admission := range admissions {
			source, _ := netip.AddrFromSlice(admission.GetSource())
			destination, _ := netip.AddrFromSlice(admission.GetDestination())
			admission.Ports = slices.DeleteFunc(admission.Ports, func(position uint32) bool {
				flow := wire.Flow{Source: netip.AddrPortFrom(source, 0), Destination: destination, Port: s.interest.Ports[position]}
				return c.refuses(firewall.Inbound, flow)
			})
		}
	})
}

// discountReply does so for a witnessed probe, and names the rule.
func (e *examiner) discountReply(seen *pb.Testimony, flow wire.Flow) {
	ruleset, err := e.ruleset.Get()
	if err != nil {
		return
	}
	if seen.Firewall = ruleset.RefusesFirst(e.arriving(request(flow, 0), seen.GetRequest())); seen.Firewall != nil {
		seen.Request.Admitted, seen.AdmittedAsReply = false, true
	}
}
