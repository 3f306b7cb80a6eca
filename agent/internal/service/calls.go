package service

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/probemesh/probemesh/agent/internal/echo"
	"github.com/probemesh/probemesh/agent/internal/exchange"
	"github.com/probemesh/probemesh/agent/internal/probe"
	"github.com/probemesh/probemesh/agent/internal/resolve"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

const (
	mostCalls = 64
	mostFlows = 32
)

// AnswerCalls implements pb.AgentServiceServer.
func (a *Agent) AnswerCalls(request *pb.AnswerCallsRequest, stream pb.AgentService_AnswerCallsServer) error {
	tcp := port.FromProto(&pb.Port{Protocol: pb.Protocol_PROTOCOL_TCP, Number: request.GetPort()})
	switch {
	case !tcp.Valid():
		return invalid("%d is no port", request.GetPort())
	case a.state() == pb.NodeState_NODE_STATE_JOINED:
		return status.Error(codes.FailedPrecondition, "an agent on a joined node binds no port")
	case !a.Policy.AllowsPort(tcp) || !a.Policy.AllowsPort(port.UDP(tcp.Number)):
		return status.Error(codes.FailedPrecondition, "the agent may not hold that port; see its --allow-port")
	}
	leave, err := a.shared().admit()
	if err != nil {
		return err
	}
	defer leave()
	a.Log.Info("answer calls", "run", fmt.Sprintf("%016x", request.GetRun()), "port", tcp.Number)
	if err := echo.Serve(stream.Context(), tcp.Number, request.GetRun(), request.GetNode()); err != nil {
		return internal(err)
	}
	if err := stream.Send(new(pb.AnswerCallsResponse)); err != nil {
		return err
	}
	<-stream.Context().Done()
	return nil
}

// CallServices implements pb.AgentServiceServer.
func (a *Agent) CallServices(ctx context.Context, request *pb.CallServicesRequest) (*pb.CallServicesResponse, error) {
	calls, err := parseCalls(request)
	if err != nil {
		return nil, err
	}
	leave, err := a.shared().admit()
	if err != nil {
		return nil, err
	}
	defer leave()
	a.Log.Info("call services", "run", fmt.Sprintf("%016x", request.GetRun()),
		"addresses", each.Map(calls, func(c serviceCall) string { return c.address.String() }))

	pace, sockets := probe.NewPace(request.GetRate(), a.shared().pace), a.shared().sockets
	results := make([]*pb.CallResult, len(calls))
	var calling sync.WaitGroup
	for i, c := range calls {
		if why := a.whyForbidden(c.address.Addr(), c.port); why != "" {
			results[i] = &pb.CallResult{Skipped: why, Forbidden: true}
			continue
		}
		calling.Go(func() {
			results[i] = c.untilAnswered(ctx, func(ctx context.Context, patience time.Duration) *pb.CallResult {
				if !pace.Await(ctx) || sockets.Acquire(ctx, 1) != nil {
					return new(pb.CallResult)
				}
				defer sockets.Release(1)
				return c.try(ctx, patience)
			})
		})
	}
	calling.Wait()
	return &pb.CallServicesResponse{Results: results}, ctx.Err()
}

// serviceCall is an order that has been checked.
type serviceCall struct {
	*pb.CallOrder
	run     uint64
	address netip.AddrPort
	port    port.Port
	flows   int
}

func parseCalls(request *pb.CallServicesRequest) (calls []serviceCall, err error) {
	if len(request.GetOrders()) > mostCalls {
		return nil, invalid("%d calls are more than the limit of %d", len(request.GetOrders()), mostCalls)
	}
	for _, order := range request.GetOrders() {
		address, p, err := parseSocket(order.GetAddress(), order.GetPort())
		switch {
		case err != nil:
			return nil, err
		case order.GetQuestion() == nil || bounded(order.GetPatience()) == 0 || order.GetFlows() == 0 || order.GetFlows() > mostFlows:
			return nil, invalid("the call to %s needs a question, a patience, and from 1 to %d flows", address, mostFlows)
		case order.GetDns() != nil && !topology.IsHostName(order.GetDns().GetName()):
			return nil, invalid("%q is not a host name", order.GetDns().GetName())
		case order.GetTls() != nil && (!p.IsTCP() || order.GetFlows() > 1):
			return nil, invalid("the handshake with %s needs TCP, and one flow", address)
		}
		calls = append(calls, serviceCall{CallOrder: order, run: request.GetRun(), address: address, port: p, flows: int(order.GetFlows())})
	}
	return calls, nil
}

func parseSocket(address string, message *pb.Port) (netip.AddrPort, port.Port, error) {
	addr, err := parseAddr(address)
	p := port.FromProto(message)
	if err == nil && (!p.Valid() || !p.IsTCP() && !p.IsUDP()) {
		err = invalid("%s needs a TCP or UDP port", addr)
	}
	return netip.AddrPortFrom(addr, p.Number), p, err
}

// untilAnswered begins a flow when the one before has ended, or has had its share of the first half
// of the patience. The earlier ones may still be answered.
func (c serviceCall) untilAnswered(ctx context.Context, try func(context.Context, time.Duration) *pb.CallResult) (best *pb.CallResult) {
	var trying sync.WaitGroup
	defer trying.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	patience := bounded(c.GetPatience())
	share := patience / 2 / time.Duration(c.flows)
	results := make(chan *pb.CallResult, c.flows)
	for begun, ended := 0, 0; ended < c.flows; {
		var next <-chan time.Time
		if begun < c.flows {
			left := patience - time.Duration(begun)*share
			trying.Go(func() { results <- try(ctx, left) })
			begun, next = begun+1, time.After(share)
		}
		select {
		case result := <-results:
			if ended++; best == nil || c.progress(result) > c.progress(best) {
				best = result
			}
			if c.progress(best) == wantedAnswer {
				return best
			}
		case <-next:
		}
	}
	return best
}

// progress orders the flows of a call by how much they show.
type progress int

const (
	notTried progress = iota
	silence
	turnedAway
	connected
	strayAnswer
	passedOver
	wantedAnswer
)

func (c serviceCall) progress(result *pb.CallResult) progress {
	x, question := result.GetExchange(), c.GetEcho()
	switch answered := x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_ANSWERED; {
	case answered && question != nil && question.PassOver != nil && question.GetPassOver() == result.GetAnsweredBy():
		return passedOver
	case answered:
		return wantedAnswer
	case result.GetStrayAnswerFrom() != "":
		return strayAnswer
	case x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_UNSPECIFIED:
		return notTried
	case x.GetStep() > pb.ExchangeStep_EXCHANGE_STEP_CONNECT:
		return connected
	case x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_TIMEOUT:
		return silence
	default:
		return turnedAway
	}
}

// try is one flow.
func (c serviceCall) try(ctx context.Context, patience time.Duration) *pb.CallResult {
	result := new(pb.CallResult)
	talk := func(conn net.Conn) error { return c.ask(conn, result) }
	switch {
	case c.GetTls() != nil:
		result.Exchange = exchange.Do(ctx, exchange.Request{
			Speech: pb.Speech_SPEECH_TLS, Address: c.address, Patience: patience, Attempts: pb.Attempts_ATTEMPTS_FIRST, FollowUp: c.GetTls().GetFollowUp(),
		})
	case c.port.IsTCP():
		result.Exchange = exchange.AskTCP(ctx, c.address, patience, talk)
	default:
		var stray netip.Addr
		if result.Exchange, stray = exchange.AskUDP(ctx, c.address, patience, talk); stray.IsValid() {
			result.StrayAnswerFrom = stray.String()
		}
	}
	return result
}

// ask enters the answer in a result.
func (c serviceCall) ask(conn net.Conn, result *pb.CallResult) error {
	if question := c.GetDns(); question != nil {
		code, addresses, err := resolve.Ask(conn, question.GetName(), question.GetIpv6())
		result.ResponseCode, result.Addresses = code, each.Map(addresses, netip.Addr.String)
		return err
	}
	node, err := echo.Ask(conn, c.run)
	if err == nil {
		result.AnsweredBy = &node
	}
	return err
}
