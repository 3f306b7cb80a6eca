package service

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/agent/internal/drops"
	"github.com/probemesh/probemesh/agent/internal/firewall"
	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/witness"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// podExaminer adds to what a node saw of a probe what its state says: the route, the tunnel's
// entry, and for a packet that got no further, what may have stopped it.
type podExaminer struct {
	host      *topology.Host
	router    *host.Router
	ruleset   firewall.OnDemand
	endpoints map[*pb.Link]map[string]netip.Addr
	filters   map[*pb.Link][]*pb.DeviceFilter
}

func (s *podSession) examine(ctx context.Context, order *pb.ExaminePodProbes) (accounts []*pb.PodAccount, err error) {
	sought := make([]witness.Sought, len(order.GetQuestions()))
	for i, question := range order.GetQuestions() {
		if sought[i], err = parseQuestion(question); err != nil {
			return nil, err
		}
	}
	s.log.Await(ctx, sought, bounded(order.GetPatience()))
	if s.drops != nil {
		s.drops.Drain()
	}
	router, err := host.NewRouter(s.host.GetLinks())
	if err != nil {
		return nil, internal(err)
	}
	defer router.Close()
	if err := router.ReadNeighbors(); err != nil {
		return nil, internal(err)
	}
	e := &podExaminer{
		host: s.host, router: router, ruleset: s.agent.rules.OnDemand(),
		endpoints: map[*pb.Link]map[string]netip.Addr{}, filters: map[*pb.Link][]*pb.DeviceFilter{},
	}
	defer e.ruleset.Close()
	for i, question := range order.GetQuestions() {
		accounts = append(accounts, e.answer(s.log, question, sought[i]))
	}
	if order.GetEndsRound() {
		s.log.Forget()
	}
	if order.GetWatchDrops() && s.drops == nil {
		s.drops, _ = s.agent.Drops.Watch(append(tunnelPorts(s.host), s.interest.Ports...), s.log.Dropped) // The reasons only add to the evidence.
	}
	return accounts, nil
}

func tunnelPorts(h *topology.Host) (ports []port.Port) {
	for _, link := range h.GetLinks() {
		if tunnel, ok := topology.TunnelPort(link); ok {
			ports = append(ports, tunnel)
		}
	}
	return ports
}

func parseQuestion(question *pb.PodQuestion) (sought witness.Sought, err error) {
	flow, err := parsePodFlow(question.GetSent().GetSource(), question.GetDestination(), question.GetPort())
	flow.Source = netip.AddrPortFrom(flow.Source.Addr(), uint16(question.GetSent().GetSourcePort()))
	return witness.Sought{Stream: flow.Stream(), Tag: question.GetTag()}, err
}

func (e *podExaminer) answer(log *witness.PodLog, question *pb.PodQuestion, sought witness.Sought) *pb.PodAccount {
	sent := question.GetSent()
	asked := firewall.Packet{
		Protocol: sought.Protocol, Source: sought.Source, Destination: sought.Destination, FollowUp: sent.GetConnected(), Length: int(sent.GetSize()),
	}
	if question.GetSupposed() {
		return &pb.PodAccount{Request: e.suppose(asked, question.GetSupposedOn())}
	}
	account, lastSource := log.Account(sought, sent.GetConnected())
	arrivedTranslated := len(account.GetRequest().GetCrossings()) > 0 && account.GetRequest().GetCrossings()[0].GetTranslatedSource() != ""
	if arrivedTranslated {
		asked.Source = lastSource
	}
	sourcePod, _ := netip.ParseAddr(question.GetSourcePod())
	e.follow(account.GetRequest(), asked, sourcePod)

	if len(account.GetAnswer().GetCrossings()) > 0 || account.GetRequest().GetAdmitted() {
		answer := firewall.Packet{Protocol: asked.Protocol, Source: asked.Destination, Destination: asked.Source, Answer: pb.AnswerKind_ANSWER_KIND_ACCEPT}
		e.follow(account.GetAnswer(), answer, netip.Addr{})
	}
	return account
}

// follow examines a packet that was seen here, or that the host itself sent.
func (e *podExaminer) follow(passage *pb.Passage, packet firewall.Packet, sourcePod netip.Addr) {
	source, destination := packet.Source.Addr(), packet.Destination.Addr()
	arrivals := each.Where(passage.GetCrossings(), func(c *pb.Crossing) bool { return !c.GetOutgoing() && c.GetOuter() == nil })
	switch own := !source.IsValid() || e.host.LinkOf(source) != nil; {
	case passage.GetAdmitted():
	case own:
		passage.Hop, passage.Route = e.router.Onward(0, source, destination)
		packet.Direction, packet.Devices = firewall.Outbound, devicesOn(e.host, passage.GetHop())
		e.departure(passage, packet, netip.Addr{})
	case len(arrivals) > 0:
		packet.Direction = firewall.Inbound
		packet.Devices = each.Map(arrivals, func(c *pb.Crossing) firewall.Device { return deviceOf(e.host.Link(c.GetInterface())) })
		e.arrival(passage, packet, sourcePod)
	case len(passage.GetCrossings()) > 0:
		e.wrapped(passage)
	}
}

// arrival examines a packet that came in bare, or was unwrapped.
func (e *podExaminer) arrival(passage *pb.Passage, packet firewall.Packet, sourcePod netip.Addr) {
	source, destination, in := packet.Source.Addr(), packet.Destination.Addr(), packet.Devices[len(packet.Devices)-1]
	forHost := e.host.LinkOf(destination) != nil
	if !forHost {
		passage.Hop, passage.Route = e.router.Onward(in.Index, source, destination)
	}
	if stopped := !slices.ContainsFunc(passage.GetCrossings(), (*pb.Crossing).GetOutgoing); stopped {
		for _, device := range packet.Devices {
			e.addFilters(passage, device.Name)
		}
		if !forHost {
			passage.ForwardingOff = host.ForwardingOff(in.Name, destination.Is4())
		}
		if passage.GetHop().GetNextHop() == nil {
			passage.ReversePath = e.router.RefusedSource(in.Name, source)
		}
	}
	if forHost {
		e.blame(passage, packet, sourcePod)
		return
	}
	if passage.GetHop().GetNextHop() == nil { // The look-up gives one error for all that is wrong with an arrival.
		plain, route := e.router.Onward(0, netip.Addr{}, destination)
		if plain.GetNextHop() == nil || passage.GetForwardingOff() != "" || passage.GetReversePath() != nil {
			passage.Hop, passage.Route = plain, route
		}
	}
	e.departure(passage, packet.Onward(deviceOf(e.host.Link(passage.GetHop().GetNextHop().GetInterface()))), sourcePod)
}

// departure examines a packet that has its hop.
func (e *podExaminer) departure(passage *pb.Passage, packet firewall.Packet, sourcePod netip.Addr) {
	out := e.host.Link(passage.GetHop().GetNextHop().GetInterface())
	if out == nil {
		return
	}
	passage.Tunnel = e.tunnelEntry(out, passage.GetHop())
	left := each.Where(passage.GetCrossings(), (*pb.Crossing).GetOutgoing)
	if len(left) == 0 {
		e.addFilters(passage, out.GetName())
		e.blame(passage, packet, sourcePod)
		return
	}
	tunnel, isTunnel := topology.TunnelPort(out)
	endpoint, err := netip.ParseAddr(passage.GetTunnel().GetEndpoint())
	if !isTunnel || err != nil || left[len(left)-1].GetOuter() != nil {
		return
	}
	local, _ := netip.ParseAddr(out.GetTunnel().GetLocal())
	outer := outerPacket(tunnel, cmp.Or(local, e.router.Source(endpoint)), endpoint)
	outer.Direction, outer.Devices = firewall.Outbound, devicesOn(e.host, passage.GetTunnel().GetHop())
	if ruleset, err := e.ruleset.Get(); err == nil {
		passage.Firewall = ruleset.BlockOf(outer)
	}
}

// wrapped examines a packet that was seen only inside a tunnel's.
func (e *podExaminer) wrapped(passage *pb.Passage) {
	last := passage.GetCrossings()[len(passage.GetCrossings())-1]
	if last.GetOuter() == nil || last.GetOutgoing() {
		return
	}
	source, _ := netip.ParseAddr(last.GetOuter().GetSource())
	destination, _ := netip.ParseAddr(last.GetOuter().GetDestination())
	outer := outerPacket(port.FromProto(last.GetOuter().GetPort()), source, destination)
	outer.Direction = firewall.Inbound
	for _, c := range passage.GetCrossings() {
		outer.Devices = append(outer.Devices, deviceOf(e.host.Link(c.GetInterface())))
		e.addFilters(passage, c.GetInterface())
	}
	passage.ReversePath = e.router.RefusedSource(last.GetInterface(), source)
	if ruleset, err := e.ruleset.Get(); err == nil { // A tunnel drops packets too, so the loss is no sign of a rule.
		passage.Firewall = ruleset.BlockOf(outer)
	}
}

func outerPacket(tunnel port.Port, source, destination netip.Addr) firewall.Packet {
	const ephemeral = 50000
	packet := firewall.Packet{Protocol: tunnel.Protocol, Source: netip.AddrPortFrom(source, 0), Destination: netip.AddrPortFrom(destination, tunnel.Number)}
	if tunnel.HasNumber() {
		packet.Source = netip.AddrPortFrom(source, ephemeral)
	}
	return packet
}

// blame names the rule that stopped a packet.
func (e *podExaminer) blame(passage *pb.Passage, packet firewall.Packet, sourcePod netip.Addr) {
	ruleset, err := e.ruleset.Get()
	if err != nil {
		passage.Firewall = &pb.FirewallMatch{Doubt: words.Clean(err.Error())}
		return
	}
	if passage.Firewall = ruleset.BlockOf(packet); passage.GetFirewall() == nil {
		passage.Firewall = ruleset.Explain(packet)
	} else if sourcePod.IsValid() {
		packet.Source = netip.AddrPortFrom(sourcePod, packet.Source.Port())
		passage.AdmitsPods = ruleset.BlockOf(packet) == nil
	}
}

// suppose reads the routes and the rules for a packet between pods. It returns nil if it cannot tell where that comes in.
func (e *podExaminer) suppose(packet firewall.Packet, device string) *pb.Passage {
	source := packet.Source.Addr()
	if device == "" {
		back, _ := e.router.Onward(0, netip.Addr{}, source)
		device = back.GetNextHop().GetInterface()
	}
	in := e.host.Link(device)
	if in == nil {
		return nil
	}
	packet.Devices = []firewall.Device{deviceOf(in)}
	if bridge := e.host.Captor(in); bridge != nil {
		in, packet.Devices = bridge, append(packet.Devices, deviceOf(bridge))
	}
	passage := &pb.Passage{Crossings: []*pb.Crossing{{Interface: in.GetName()}}}
	passage.Hop, passage.Route = e.router.Onward(int(in.GetIndex()), source, packet.Destination.Addr())
	out := e.host.Link(passage.GetHop().GetNextHop().GetInterface())
	if ruleset, err := e.ruleset.Get(); err == nil && out != nil {
		passage.Firewall = ruleset.BlockOf(packet.Onward(deviceOf(out)))
	}
	return passage
}

// tunnelEntry returns nil for a device that does not choose the endpoint by a table that can be read.
func (e *podExaminer) tunnelEntry(out *pb.Link, hop *pb.Hop) *pb.TunnelEntry {
	tunnel, isTunnel := topology.TunnelPort(out)
	if !isTunnel || out.GetTunnel().GetExternal() {
		return nil
	}
	endpoint, _ := netip.ParseAddr(hop.GetNextHop().GetGateway())
	switch {
	case tunnel == port.IPIP && endpoint.IsValid():
	case tunnel.Protocol == pb.Protocol_PROTOCOL_VXLAN:
		if e.endpoints[out] == nil {
			var err error
			if e.endpoints[out], err = host.TunnelEndpoints(int(out.GetIndex())); err != nil {
				e.endpoints[out] = nil
				return nil
			}
		}
		if endpoint = cmp.Or(e.endpoints[out][hop.GetNeighborMac()], e.endpoints[out][""]); !endpoint.IsValid() {
			return new(pb.TunnelEntry)
		}
	default:
		return nil
	}
	way, _ := e.router.Onward(0, netip.Addr{}, endpoint)
	return &pb.TunnelEntry{Endpoint: endpoint.String(), Hop: way}
}

func (e *podExaminer) addFilters(passage *pb.Passage, device string) {
	link := e.host.Link(device)
	if _, known := e.filters[link]; !known && link != nil {
		e.filters[link] = drops.Filters([]*pb.Link{link})
	}
	passage.Filters = each.Unique(append(passage.Filters, e.filters[link]...))
}
