package simulation

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"sync"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
)

// The ephemeral ports of Linux.
const firstEphemeral, ephemerals = 32768, 28232

type sessionKey struct {
	run  uint64
	node int
}

// session is one agent's part in a run.
type session struct {
	*agents
	sessionKey
	ports, standIns []port.Port
	serial          uint32
	sent            []*pb.SentProbe
	solicited       []*pb.Solicitation

	mu       sync.Mutex // guards what other sessions deliver
	admitted []*pb.Admission
	received []*pb.ReceivedProbe
}

func (a *agents) Session(stream pb.AgentService_SessionServer) error {
	s := &session{agents: a, sessionKey: sessionKey{node: a.called(stream.Context())}}
	defer func() { a.sessions.Delete(s.sessionKey) }()
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if s.dropsOutAt(request) {
			if s.DropOuts.Stall {
				<-stream.Context().Done()
			}
			return nil // The coordinator finds its session ended.
		}
		response, err := s.obey(request)
		if err != nil {
			return err
		}
		response.Neighbors = new(pb.NeighborCosts) // Its tables are always warm.
		if err := stream.Send(response); err != nil {
			return err
		}
	}
}

func (s *session) dropsOutAt(request *pb.SessionRequest) bool {
	asked := map[Order]bool{AtSweep: request.GetSweep() != nil, AtTally: request.GetTally() != nil, AtTrace: request.GetTrace() != nil}
	return s.DropOuts.Includes(s.node) && asked[s.DropOuts.At]
}

func (s *session) obey(request *pb.SessionRequest) (*pb.SessionResponse, error) {
	switch order := request.GetOrder().(type) {
	case *pb.SessionRequest_Prepare:
		return &pb.SessionResponse{Result: &pb.SessionResponse_Prepare{Prepare: s.prepare(order.Prepare)}}, nil
	case *pb.SessionRequest_Sweep:
		result, err := s.sweep(order.Sweep)
		return &pb.SessionResponse{Result: &pb.SessionResponse_Sweep{Sweep: result}}, err
	case *pb.SessionRequest_Await: // Nothing is ever in flight.
		return new(pb.SessionResponse), nil
	case *pb.SessionRequest_WatchDrops, *pb.SessionRequest_AwaitDrops: // There is no kernel to ask.
		return new(pb.SessionResponse), nil
	case *pb.SessionRequest_Hops, *pb.SessionRequest_CountHops: // Nor is there a router, and an empty count gives the flow up.
		return new(pb.SessionResponse), nil
	case *pb.SessionRequest_Tally:
		return &pb.SessionResponse{Result: &pb.SessionResponse_Tally{Tally: s.tally()}}, nil
	case *pb.SessionRequest_Trace:
		return new(pb.SessionResponse), s.trace(order.Trace)
	case *pb.SessionRequest_Collect:
		return &pb.SessionResponse{Result: &pb.SessionResponse_Collect{Collect: s.collect()}}, nil
	default:
		return nil, fmt.Errorf("a simulated agent takes no order of the type %T", order)
	}
}

func (s *session) prepare(order *pb.PrepareOrder) *pb.PrepareResult {
	s.run, s.ports, s.standIns = order.GetRun(), port.FromProtos(order.GetPorts()), port.FromProtos(order.GetStandIns())
	s.sessions.Store(s.sessionKey, s)
	return &pb.PrepareResult{Witnessing: true, Rate: order.GetRate(),
		Ports: each.Map(order.GetStandIns(), func(p *pb.Port) *pb.PortState { return &pb.PortState{Port: p, StandIn: true} })}
}

// peer returns another node's session. If it has none, what is delivered there is seen by nobody.
func (s *session) peer(node int) *session {
	if other, open := s.sessions.Load(sessionKey{s.run, node}); open {
		return other.(*session)
	}
	return new(session)
}

func (s *session) holds(p port.Port) bool { return slices.Contains(s.standIns, p) }

// newPacket starts a fresh flow.
func (s *session) newPacket(to int, p port.Port) packet {
	s.serial++
	return packet{from: s.node, to: to, port: p, serial: s.serial, sourcePort: firstEphemeral + s.serial%ephemerals}
}

func (s *session) sweep(order *pb.SweepOrder) (*pb.SweepResult, error) {
	result := new(pb.SweepResult)
	for _, row := range order.GetRows() {
		swept, ports := new(pb.SweepRowResult), port.FromProtos(row.GetPorts())
		sizes := map[uint32]uint32{}
		for i, position := range row.GetPadded() {
			sizes[position] = row.GetPaddedSizes()[i]
		}
		for _, destination := range row.GetDestinations() {
			addr, _ := netip.AddrFromSlice(destination)
			to, err := s.nodeAt(addr)
			if err != nil {
				return nil, err
			}
			s.sweepPeer(to, ports, sizes, swept)
		}
		result.Rows = append(result.Rows, swept)
	}
	return result, nil
}

// sweepPeer takes the sizes of the padded packets by their paths' positions in the row.
func (s *session) sweepPeer(to int, ports []port.Port, sizes map[uint32]uint32, swept *pb.SweepRowResult) {
	peer, roundTrip := s.peer(to), uint32(0)
	admission := &pb.Admission{Source: addrOf(s.node).AsSlice(), Destination: addrOf(to).AsSlice(),
		Ports: make([]uint32, 0, len(ports)), Established: make([]uint32, 0, len(ports))}
	for _, p := range ports {
		f := s.probe(s.newPacket(to, p))
		outcome, sourcePort, position := f.outcome(peer.holds(p)), f.request.sourcePort, uint32(slices.Index(peer.ports, p))
		if f.admitted() {
			admission.Ports = append(admission.Ports, position)
		}
		if outcome == pb.Outcome_OUTCOME_ANSWERED {
			if sourcePort = 0; p.IsTCP() {
				admission.Established = append(admission.Established, position)
			}
		}
		if size := sizes[uint32(len(swept.GetOutcomes()))]; size > 0 {
			swept.PaddedSourcePorts = append(swept.PaddedSourcePorts, s.pad(f, size, admission))
		}
		swept.Outcomes, swept.SourcePorts = append(swept.Outcomes, outcome), append(swept.SourcePorts, sourcePort)
		roundTrip = max(roundTrip, f.roundTrip())
	}
	swept.RoundTripMicros = append(swept.RoundTripMicros, roundTrip)
	if len(admission.GetPorts()) > 0 {
		peer.mu.Lock()
		defer peer.mu.Unlock()
		peer.admitted = append(peer.admitted, admission)
	}
}

// pad follows a probe that was not seen to fail with a padded packet, and returns its source port.
func (s *session) pad(after fate, size uint32, admission *pb.Admission) uint32 {
	if !after.answer.arrived && !after.request.port.IsOneWay() {
		return 0
	}
	p := s.newPacket(after.request.to, after.request.port)
	if p.size = size; s.probe(p).admitted() {
		admission.PaddedSize = size
	}
	return p.sourcePort
}

func (s *session) tally() *pb.TallyResult {
	s.mu.Lock()
	defer s.mu.Unlock()
	result := &pb.TallyResult{Admissions: s.admitted}
	s.admitted = nil
	return result
}

func (s *session) trace(order *pb.TraceOrder) error {
	for _, probe := range order.GetProbes() {
		to, err := s.nodeNamedBy(probe.GetDestination())
		if err != nil {
			return err
		}
		s.send(to, probe)
	}
	for _, question := range order.GetSolicit() {
		to, err := s.nodeNamedBy(question.GetTarget())
		if err != nil {
			return err
		}
		answer := &pb.Solicitation{Source: question.GetSource(), Target: nextHop(s.node, to).String(), Mac: s.hop(s.node, to).GetNeighborMac()}
		if !slices.ContainsFunc(s.solicited, func(asked *pb.Solicitation) bool { return asked.GetTarget() == answer.GetTarget() }) {
			s.solicited = append(s.solicited, answer)
		}
	}
	return nil
}

func (s *session) send(to int, order *pb.ProbeOrder) {
	p, peer := s.newPacket(to, port.FromProto(order.GetPort())), s.peer(to)
	if order.GetSourcePort() != 0 {
		p.sourcePort = order.GetSourcePort()
	}
	p.size, p.pinnedTo = min(order.GetSize(), mtu), order.GetFrame().GetInterface()
	f, held, tag := s.probe(p), peer.holds(p.port), mix(uint32(s.node), p.serial)|1
	s.sent = append(s.sent, &pb.SentProbe{Outcome: f.outcome(held), Source: order.GetSource(), SourcePort: p.sourcePort,
		Tag: tag, Size: p.size, RoundTripMicros: f.roundTrip(), Testimony: s.atSource(f, held)})
	if f.request.arrived {
		peer.mu.Lock()
		defer peer.mu.Unlock()
		peer.received = append(peer.received, &pb.ReceivedProbe{Source: order.GetSource(), SourcePort: p.sourcePort,
			Destination: order.GetDestination(), Port: order.GetPort(), Tag: tag, Testimony: s.atDestination(f, held)})
	}
}

func (s *session) collect() *pb.CollectResult {
	s.mu.Lock()
	defer s.mu.Unlock()
	result := &pb.CollectResult{Sent: s.sent, Received: s.received, Complete: true, Solicitations: s.solicited}
	s.sent, s.received = nil, nil
	return result
}
