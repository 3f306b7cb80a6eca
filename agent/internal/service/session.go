package service

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/neighbor"
	"github.com/probemesh/probemesh/agent/internal/probe"
	"github.com/probemesh/probemesh/agent/internal/standin"
	"github.com/probemesh/probemesh/agent/internal/wire"
	"github.com/probemesh/probemesh/agent/internal/witness"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
)

// longestWait bounds every duration in an order.
const longestWait = time.Minute

// session is one run on this host. Everything that it opens ends with its stream.
type session struct {
	agent    *Agent
	log      *slog.Logger
	interest wire.Interest
	capture  bool
	pace     *probe.Pace

	vrfs        host.VRFs
	sourcePorts host.SourcePorts

	tally     *witness.Tally
	neighbors *neighbor.Keeper
	peers     []neighbor.Peer
	nodePorts []port.Port
	steered   *standin.Steered // nil if nothing is steered
	bound     *standin.Lease
	held      int // how many ports the lease began with

	tracer *tracer // from the tally on
}

// Session implements pb.AgentServiceServer.
func (a *Agent) Session(stream pb.AgentService_SessionServer) error {
	leave, err := a.shared().admit()
	if err != nil {
		return err
	}
	defer leave()
	s := &session{agent: a}
	defer s.close()
	return obeyAll(stream, s.answer)
}

func (s *session) answer(ctx context.Context, request *pb.SessionRequest) (*pb.SessionResponse, error) {
	response, err := s.obey(ctx, request)
	if err != nil || !asksForCosts(request) {
		return response, err
	}
	response.Neighbors, err = s.neighbors.Costs()
	return response, internal(err)
}

// asksForCosts leaves out a sweep that sends. Peers' probes change the table too, so an empty one follows it.
func asksForCosts(request *pb.SessionRequest) bool {
	return request.GetPrepare() != nil || request.GetCollect() != nil || request.GetSweep() != nil && len(request.GetSweep().GetRows()) == 0
}

func (s *session) obey(ctx context.Context, request *pb.SessionRequest) (*pb.SessionResponse, error) {
	sweeping, tracing := s.tally != nil && s.tracer == nil, s.tracer != nil
	switch {
	case request.GetPrepare() != nil && s.tally == nil:
		result, err := s.prepare(ctx, request.GetPrepare())
		return &pb.SessionResponse{Result: &pb.SessionResponse_Prepare{Prepare: result}}, err
	case request.GetSweep() != nil && sweeping:
		result, err := s.sweep(ctx, request.GetSweep())
		return &pb.SessionResponse{Result: &pb.SessionResponse_Sweep{Sweep: result}}, err
	case request.GetAwait() != nil && (sweeping || tracing):
		s.await(ctx, request.GetAwait())
		return new(pb.SessionResponse), nil
	case request.GetTally() != nil && sweeping:
		result, err := s.endSweep()
		return &pb.SessionResponse{Result: &pb.SessionResponse_Tally{Tally: result}}, err
	case request.GetTrace() != nil && tracing:
		earlier := len(s.tracer.probes)
		err := s.tracer.trace(ctx, request.GetTrace())
		ports := each.Map(s.tracer.probes[earlier:], func(p *probe.Probe) uint32 { return uint32(p.Flow.Source.Port()) })
		return &pb.SessionResponse{Result: &pb.SessionResponse_Trace{Trace: &pb.TraceResult{SourcePorts: ports}}}, err
	case request.GetHops() != nil && tracing:
		return new(pb.SessionResponse), s.tracer.sendHops(ctx, request.GetHops())
	case request.GetCountHops() != nil && tracing:
		result, err := s.tracer.countHops(request.GetCountHops())
		return &pb.SessionResponse{Result: &pb.SessionResponse_CountHops{CountHops: result}}, err
	case request.GetReserve() != nil && tracing:
		return &pb.SessionResponse{Result: &pb.SessionResponse_Reserve{Reserve: s.tracer.reserve(request.GetReserve())}}, nil
	case request.GetShield() != nil && tracing:
		result, err := s.tracer.shield(request.GetShield())
		return &pb.SessionResponse{Result: &pb.SessionResponse_Shield{Shield: result}}, err
	case request.GetWatchDrops() != nil && tracing:
		s.tracer.watchDrops()
		return new(pb.SessionResponse), nil
	case request.GetAwaitDrops() != nil && tracing:
		return &pb.SessionResponse{Result: &pb.SessionResponse_AwaitDrops{AwaitDrops: s.tracer.awaitDrops(ctx, request.GetAwaitDrops())}}, nil
	case request.GetExchange() != nil && tracing:
		result, err := s.exchange(ctx, request.GetExchange())
		return &pb.SessionResponse{Result: &pb.SessionResponse_Exchange{Exchange: result}}, err
	case request.GetCollect() != nil && tracing:
		result, err := s.tracer.collect(request.GetCollect())
		return &pb.SessionResponse{Result: &pb.SessionResponse_Collect{Collect: result}}, err
	default:
		return nil, status.Error(codes.FailedPrecondition, "the order is out of turn")
	}
}

func (s *session) prepare(ctx context.Context, order *pb.PrepareOrder) (*pb.PrepareResult, error) {
	if order.GetInstance() != s.agent.Instance {
		return nil, status.Errorf(codes.FailedPrecondition, "the agent that answered, %s, is not the one that was described", s.agent.Name)
	}
	ports, err := parsePorts(order.GetPorts())
	if err != nil {
		return nil, err
	}
	s.interest = wire.Interest{Mark: wire.Mark(order.GetRun()), Ports: ports}
	s.capture, s.pace = order.GetCapture(), probe.NewPace(order.GetRate(), s.agent.shared().pace)
	s.log = s.agent.Log.With("run", fmt.Sprintf("%016x", order.GetRun()))

	s.tally = witness.NewTally(s.interest.Mark, s.interest.Ports)
	peers, err := parseNeighbors(order.GetNeighbors())
	if err != nil {
		return nil, err
	}
	s.neighbors = neighbor.Keep(peers, &s.agent.tidying)
	s.peers, s.nodePorts = peers, port.FromProtos(order.GetNodePorts())
	links, err := host.Links()
	if err != nil {
		return nil, internal(err)
	}
	s.vrfs, s.sourcePorts = host.VRFsOf(links), host.EphemeralPorts()
	rules := s.agent.openInbound(ports, links)
	defer rules.close()
	states, err := s.holdPorts(order, rules)
	if err != nil {
		return nil, internal(err)
	}
	states = append(states, closedToConnections(ports, states, rules, peers)...)
	watchErr := s.tally.Watch(s.interest.StoodIn)
	if probe.IsShortage(watchErr) {
		return nil, internal(watchErr)
	}
	if watchErr != nil {
		s.log.Warn("cannot witness; the agent needs CAP_NET_RAW for that", "error", watchErr)
	}
	caller, _ := peer.FromContext(ctx)
	s.log.Info("prepare", "coordinator", caller.Addr, "ports", port.Runs(ports),
		"stand_ins", port.Strings(s.interest.StoodIn), "bound", port.Strings(s.bound.Ports()))
	s.interest.StoodIn = append(s.interest.StoodIn, port.FromProtos(order.GetCompleting())...)
	return &pb.PrepareResult{Ports: states, Witnessing: watchErr == nil,
		Rate: s.agent.rateFor(order.GetRate()), Limits: rules.sourceLimits(ports), RuleReading: rules.reading(s.nodePorts)}, nil
}

func (s *session) await(ctx context.Context, order *pb.AwaitOrder) {
	expected, patience := int(order.GetDatagrams()), bounded(order.GetPatience())
	switch {
	case s.tracer == nil:
		s.tally.Await(ctx, expected, patience)
	case s.tracer.witness != nil:
		s.tracer.witness.Await(ctx, expected, patience)
	}
}

func (s *session) endSweep() (*pb.TallyResult, error) {
	admissions, complete := s.tally.Admissions()
	result := &pb.TallyResult{Admissions: admissions, Incomplete: !complete, StandInsExpired: s.standInsExpired()}
	s.tally.Close()
	s.discountReplies(result.GetAdmissions())
	var err error
	s.tracer, err = newTracer(s)
	return result, err
}

func (s *session) sender(patience, gap time.Duration) probe.Sender {
	return probe.Sender{Mark: s.interest.Mark, Ports: s.interest.Ports, Patience: patience, Gap: gap, PickPort: s.sourcePorts.Pick,
		Pace: s.pace, Sockets: s.agent.shared().sockets}
}

// permitted marks the probes that the agent's limits forbid, and returns the others.
func (s *session) permitted(probes []*probe.Probe) []*probe.Probe {
	allowed := make([]*probe.Probe, 0, len(probes))
	for _, p := range probes {
		if s.agent.Policy.Allows(p.Flow.Destination, p.Flow.Port) {
			p.VRF = s.vrfs[p.Flow.Source.Addr()]
			allowed = append(allowed, p)
		} else {
			p.Outcome = pb.Outcome_OUTCOME_FORBIDDEN
		}
	}
	if refused := len(probes) - len(allowed); refused > 0 {
		s.log.Warn("refused probes outside this agent's limits", "probes", refused)
	}
	return allowed
}

func (s *session) close() {
	if s.bound != nil {
		s.bound.Release()
	}
	if s.steered != nil {
		s.steered.Close()
	}
	if s.neighbors != nil {
		s.neighbors.Close()
	}
	if s.tally != nil {
		s.tally.Close()
	}
	if s.tracer != nil {
		s.tracer.close()
	}
}

func bounded(d *durationpb.Duration) time.Duration { return min(max(d.AsDuration(), 0), longestWait) }

// micros rounds up, since zero means that nothing was measured.
func micros(d time.Duration) uint32 { return uint32((d + time.Microsecond - 1) / time.Microsecond) }
