package service

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/netip"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/transfer"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// longestTransfer bounds how long one transfer holds its ports and the agent's turn, should the coordinator stall.
const longestTransfer = 15 * time.Second

type transferStep int

const (
	unopened transferStep = iota
	bound
	listening
	established
	receiving
	finished
)

// measurement is this host's end of one transfer.
type measurement struct {
	agent *Agent
	host  *topology.Host
	step  transferStep
	end   *transfer.End
}

// MeasureRate implements pb.AgentServiceServer.
func (a *Agent) MeasureRate(stream pb.AgentService_MeasureRateServer) error {
	if a.MaxRate != 0 {
		return status.Error(codes.PermissionDenied, "its agent has a --max-rate, and so carries no bulk data")
	}
	if !a.measuring.TryLock() {
		return status.Error(codes.ResourceExhausted, "another run is measuring its rate")
	}
	defer a.measuring.Unlock()
	links, err := host.Links()
	if err != nil {
		return internal(err)
	}
	m := &measurement{agent: a, host: topology.NewHost(&pb.Host{Links: links})}
	defer m.close()

	ctx, cancel := context.WithTimeout(stream.Context(), longestTransfer)
	defer cancel()
	for m.step != finished {
		request, err := nextOrder(ctx, stream)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		response, err := m.obey(ctx, request)
		if err != nil {
			return err
		}
		if err := stream.Send(response); err != nil {
			return err
		}
	}
	return nil
}

// nextOrder gives up when ctx ends. The stream's own wait ends when its handler returns.
func nextOrder(ctx context.Context, stream pb.AgentService_MeasureRateServer) (*pb.MeasureRateRequest, error) {
	var request *pb.MeasureRateRequest
	received := make(chan error, 1)
	go func() {
		var err error
		request, err = stream.Recv()
		received <- err
	}()
	select {
	case err := <-received:
		return request, err
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
}

func (m *measurement) obey(ctx context.Context, request *pb.MeasureRateRequest) (response *pb.MeasureRateResponse, err error) {
	response = new(pb.MeasureRateResponse)
	switch {
	case request.GetBind() != nil && m.step == unopened:
		m.step = bound
		response.Streams, err = m.bind(request.GetBind())
	case request.GetListen() != nil && m.step == unopened:
		m.step, err = listening, m.listen(request.GetListen())
	case request.GetConnect() != nil && m.step == bound:
		m.step, err = established, internal(m.end.Connect())
		response.Streams = m.end.Settle()
	case request.GetAccept() != nil && m.step == listening:
		m.step, response.Streams = established, m.end.Settle()
	case request.GetReceive() != nil && m.step == established:
		m.step, err = receiving, internal(m.end.Receive(request.GetReceive()))
	case request.GetSend() != nil && m.step == established:
		response.Load, response.End, err = m.end.Send(ctx, request.GetSend())
		m.close() // What is still unsent must not flow on.
		m.step, response.LinkErrors, err = finished, host.Errors(m.host.GetLinks()), internal(err)
	case request.GetFinish() != nil && m.step == receiving:
		m.step, response.End, response.LinkErrors = finished, m.end.Finish(), host.Errors(m.host.GetLinks())
	default:
		err = status.Error(codes.FailedPrecondition, "the order is out of turn")
	}
	return response, err
}

// parseCall holds either end to the agent's guards, since either may be the one that sends.
func (m *measurement) parseCall(order *pb.RateCall, calls bool) (transfer.Call, error) {
	addrs, err := parseAddrs([]string{order.GetSource(), order.GetDestination()})
	if err != nil {
		return transfer.Call{}, err
	}
	to, own, peer := port.FromProto(order.GetPort()), addrs[1], addrs[0]
	if calls {
		own, peer = peer, own
	}
	switch {
	case !to.Valid() || !to.IsTCP() || m.host.LinkOf(own) == nil:
		err = invalid("a transfer needs a TCP port, and an address of this host")
	case order.GetServed() && !order.GetPulled():
		err = invalid("a transfer on a service's port must be pulled")
	case !m.agent.Policy.Allows(peer, to):
		err = status.Error(codes.PermissionDenied, "its --allow-cidr or --allow-port forbids it")
	}
	return transfer.Call{
		Source: addrs[0], Destination: netip.AddrPortFrom(addrs[1], to.Number),
		Pulled: order.GetPulled(), Served: order.GetServed(), Greeting: order.GetGreeting(),
	}, cmp.Or(err, sameFamily(own, peer))
}

func (m *measurement) bind(order *pb.RateBindOrder) ([]*pb.RateStream, error) {
	call, err := m.parseCall(order.GetCall(), true)
	if err != nil {
		return nil, err
	}
	if order.GetStreams() == 0 {
		return nil, invalid("a transfer needs a connection")
	}
	m.agent.Log.Info("measure the rate", "to", call.Destination, "sending", !call.Pulled)
	var sourcePorts []uint32
	m.end, sourcePorts, err = transfer.Bind(call, m.host, int(min(order.GetStreams(), transfer.MostStreams)))
	return each.Map(sourcePorts, func(number uint32) *pb.RateStream { return &pb.RateStream{SourcePort: number} }), internal(err)
}

func (m *measurement) listen(order *pb.RateListenOrder) error {
	call, err := m.parseCall(order.GetCall(), false)
	if err != nil {
		return err
	}
	sourcePorts := order.GetSourcePorts()
	if len(sourcePorts) == 0 || len(sourcePorts) > transfer.MostStreams || slices.Max(sourcePorts) > 1<<16-1 {
		return invalid("a transfer needs from 1 to %d source ports", transfer.MostStreams)
	}
	// A service may have started since the run began.
	tested := []port.Port{port.TCP(call.Destination.Port())}
	rules := m.agent.openInbound(tested, m.host.GetLinks())
	held := services(tested, rules.forwarding(nil))
	rules.close()
	switch {
	case len(held) > 0 && held[0].GetMaybeServed():
		return status.Errorf(codes.FailedPrecondition, "it may forward %s to a service", tested[0])
	case len(held) > 0 && (order.GetBind() || !call.Served):
		return status.Errorf(codes.FailedPrecondition, "something has begun to listen on %s", tested[0])
	case order.GetBind() && m.agent.State == pb.NodeState_NODE_STATE_JOINED:
		return status.Error(codes.PermissionDenied, "a joined node binds no port under test")
	}
	m.agent.Log.Info("measure the rate", "from", call.Source, "port", tested[0], "sending", call.Pulled, "bound", order.GetBind())
	m.end, err = transfer.Listen(call, m.host, sourcePorts, order.GetBind())
	return internal(err)
}

func (m *measurement) close() {
	if m.end != nil {
		m.end.Close()
	}
}
