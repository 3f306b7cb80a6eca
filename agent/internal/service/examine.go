package service

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/probemesh/probemesh/agent/internal/firewall"
	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/ipsec"
	"github.com/probemesh/probemesh/agent/internal/probe"
	"github.com/probemesh/probemesh/agent/internal/wire"
	"github.com/probemesh/probemesh/agent/internal/witness"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// examiner adds to a round's testimonies what the host's state says of them: the route and the
// neighbour entry, and for a packet that was lost here, the firewall rule or the full queue.
type examiner struct {
	host       *topology.Host
	router     *host.Router
	unanswered *host.Unanswered
	listeners  func() ([]host.Listener, error)
	ruleset    firewall.OnDemand
	nodePorts  []port.Port
	unresolved []solicitation // The next hops that did not answer.
	policies   func() ipsec.Policies
	lostHere   bool
}

func (t *tracer) newExaminer() (*examiner, error) {
	router, err := host.NewRouter(t.host.GetLinks())
	if err != nil {
		return nil, err
	}
	if err := router.ReadNeighbors(); err != nil {
		router.Close()
		return nil, err
	}
	return &examiner{
		host: t.host, router: router, unanswered: t.unanswered, ruleset: t.agent.rules.OnDemand(), nodePorts: t.nodePorts,
		policies:  sync.OnceValue(ipsec.Read),
		listeners: sync.OnceValues(func() ([]host.Listener, error) { return host.Listeners(pb.Protocol_PROTOCOL_TCP) }),
	}, nil
}

func (e *examiner) close() {
	e.router.Close()
	e.ruleset.Close()
}

func (e *examiner) hop(local, remote netip.Addr) *pb.Hop {
	hop, _ := e.router.Hop(local, remote) // No hop is no evidence.
	hop = e.withUnanswered(hop, remote)
	if hop.GetNeighbor() == pb.NeighborState_NEIGHBOR_STATE_UNRESOLVED {
		e.unresolved = append(e.unresolved, solicitation{local, host.NextHopAddr(hop, remote)})
	}
	return hop
}

func (e *examiner) withUnanswered(hop *pb.Hop, remote netip.Addr) *pb.Hop {
	if hop.GetNextHop() != nil && hop.GetNeighbor() == pb.NeighborState_NEIGHBOR_STATE_UNSPECIFIED && e.unanswered.Has(host.NextHopAddr(hop, remote)) {
		hop.Neighbor = pb.NeighborState_NEIGHBOR_STATE_UNRESOLVED
	}
	return hop
}

func (e *examiner) sent(p *probe.Probe, passage witness.Passage) {
	seen := passage.Testimony
	seen.Request, seen.FollowUp = e.belowVRF(seen.GetRequest()), e.belowVRF(seen.GetFollowUp())
	seen.Hop = e.hop(p.Flow.Source.Addr(), p.Flow.Destination)
	if p.Frame == nil {
		e.followFlow(seen, request(p.Flow, 0), seen.GetRequest())
	}
	switch kind := seen.GetAnswerKind(); {
	case p.Frame != nil:
	case seen.GetRequest() == nil:
		e.outbound(seen, request(p.Flow, p.Size))
	case (kind == pb.AnswerKind_ANSWER_KIND_ACCEPT || kind == pb.AnswerKind_ANSWER_KIND_RESET) && !seen.GetAnswer().GetAdmitted():
		e.inbound(seen, answer(p.Flow, kind), seen.GetAnswer())
	case (p.FollowUp || p.ThroughProxy) && seen.GetFollowUp() == nil:
		e.outbound(seen, followUp(p.Flow))
	}
}

func (e *examiner) received(passage witness.Passage) {
	seen, flow := passage.Testimony, passage.Flow
	seen.Answer = e.belowVRF(seen.GetAnswer())
	seen.Hop = e.hop(flow.Destination, flow.Source.Addr())
	if seen.GetRequest().GetAdmitted() && !flow.Port.IsOneWay() {
		e.followFlow(seen, answer(flow, seen.GetAnswerKind()), seen.GetAnswer())
	}
	switch {
	case !seen.GetRequest().GetAdmitted():
		e.inbound(seen, request(flow, 0), seen.GetRequest())
	case seen.GetFollowUp() != nil && !seen.GetFollowUp().GetAdmitted():
		e.inbound(seen, followUp(flow), seen.GetFollowUp())
	case flow.Port.IsBare():
		e.discountReply(seen, flow)
	case seen.GetAnswer() == nil && flow.Port.IsTCP():
		listeners, _ := e.listeners()
		i := slices.IndexFunc(listeners, func(l host.Listener) bool { return l.Serves(netip.AddrPortFrom(flow.Destination, flow.Port.Number)) })
		if i < 0 {
			e.outbound(seen, answer(flow, pb.AnswerKind_ANSWER_KIND_RESET))
			return
		}
		seen.BacklogFull = listeners[i].BacklogFull
		fallthrough
	case seen.GetAnswer() == nil && !flow.Port.IsOneWay():
		e.outbound(seen, answer(flow, pb.AnswerKind_ANSWER_KIND_ACCEPT))
	}
}

func request(flow wire.Flow, size int) firewall.Packet {
	packet := firewall.Packet{Protocol: flow.Port.Protocol, Source: flow.Source,
		Destination: netip.AddrPortFrom(flow.Destination, flow.Port.Number), Length: size}
	if flow.Port.Number == 0 {
		packet.Source = netip.AddrPortFrom(flow.Source.Addr(), 0)
	}
	return packet
}

func followUp(flow wire.Flow) firewall.Packet {
	packet := request(flow, 0)
	packet.FollowUp = true
	return packet
}

func answer(flow wire.Flow, kind pb.AnswerKind) firewall.Packet {
	packet := request(flow, 0)
	packet.Source, packet.Destination, packet.Answer = packet.Destination, packet.Source, kind
	return packet
}

func (e *examiner) inbound(seen *pb.Testimony, packet firewall.Packet, arrival *pb.Sighting) {
	seen.Firewall = e.consult(e.arriving(packet, arrival))
	seen.IpsecPolicy = e.policies().Covering(e.arriving(packet, arrival))
}

func (e *examiner) arriving(packet firewall.Packet, arrival *pb.Sighting) firewall.Packet {
	packet.Direction = firewall.Inbound
	var last *pb.Link
	for _, name := range arrival.GetInterfaces() {
		last = e.host.Link(name)
		packet.Devices = append(packet.Devices, deviceOf(last))
	}
	// With br_netfilter the rules take a packet for the bridge's before it has been seen there.
	if bridge := e.host.Captor(last); bridge.GetKind() == pb.LinkKind_LINK_KIND_BRIDGE {
		packet.Devices = append(packet.Devices, deviceOf(bridge))
	}
	return packet
}

func (e *examiner) outbound(seen *pb.Testimony, packet firewall.Packet) {
	packet.Direction, packet.Devices = firewall.Outbound, devicesOn(e.host, seen.GetHop())
	if len(packet.Devices) > 0 { // Without a route it never met the firewall.
		seen.Firewall = e.consult(packet)
		seen.IpsecPolicy = e.policies().Covering(packet)
	}
}

// devicesOn returns the devices of a hop, from the cable up.
func devicesOn(h *topology.Host, hop *pb.Hop) []firewall.Device {
	return devicesUnder(h, h.Link(hop.GetNextHop().GetInterface()))
}

func deviceOf(link *pb.Link) firewall.Device {
	return firewall.Device{Index: int(link.GetIndex()), Name: link.GetName()}
}

func (e *examiner) consult(packet firewall.Packet) *pb.FirewallMatch {
	e.lostHere = true
	ruleset, err := e.ruleset.Get()
	if err != nil {
		return &pb.FirewallMatch{Doubt: words.Clean(err.Error())}
	}
	if entry := ruleset.StaleEntry(packet); entry != nil {
		return entry
	}
	packet.NodePort = slices.Contains(e.nodePorts, port.Port{Protocol: packet.Protocol, Number: packet.Destination.Port()})
	return ruleset.Explain(packet)
}
