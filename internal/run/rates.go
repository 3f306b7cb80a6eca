package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/rate"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// usualTransfer is how much of the timeout must be left for another to begin.
const usualTransfer = 2 * time.Second

// measureRates comes last: full links would lose probes, and the witnesses would cost the transfers processor time.
func (r *run) measureRates(ctx context.Context, ev *evidence.Evidence) {
	if !r.report.GetRequest().GetThroughput() {
		return
	}
	c, err := diagnose.Examine(ev)
	if err != nil { // The conclusion will report it.
		return
	}
	planner := rate.NewPlanner(c)
	for orders := planner.Next(); len(orders) > 0; orders = planner.Next() {
		if deadline, _ := ctx.Deadline(); ctx.Err() != nil || time.Until(deadline) <= usualTransfer {
			r.forgoTransfers(orders)
			return
		}
		done, total := planner.Progress()
		r.progress(&pb.Progress{Stage: pb.Stage_STAGE_RATES, Done: uint32(done), Total: uint32(total)})
		transfers := make([]*pb.Transfer, len(orders))
		inParallel(len(orders), func(i int) { transfers[i] = r.transfer(ctx, planner, orders[i]) })
		for i, order := range orders {
			planner.Record(order, transfers[i])
			if transfers[i] != nil {
				r.recorder.AddTransfer(evidence.Transfer{Transfer: transfers[i], Pair: order.Way()})
			}
		}
	}
}

// forgoTransfers records what was still to do, so that a bond of which one slave was measured does not pass.
func (r *run) forgoTransfers(orders []rate.Order) {
	for _, order := range orders {
		way := order.Way()
		forgone := &pb.Transfer{Source: way.From.Position, Destination: way.To.Position, Port: order.Port.Proto(), Failure: rate.NoTime}
		r.recorder.AddTransfer(evidence.Transfer{Transfer: forgone, Pair: way})
	}
}

// transferEnd is the stream to one agent. After a failure at either end, every order is passed over.
type transferEnd struct {
	*agent
	stream  pb.AgentService_MeasureRateClient
	failure *string
}

func (e *transferEnd) ask(ctx context.Context, order *pb.MeasureRateRequest) (response *pb.MeasureRateResponse) {
	if *e.failure != "" {
		return nil
	}
	var err error
	if e.stream == nil {
		e.stream, err = e.client.MeasureRate(ctx)
	}
	if err == nil {
		err = e.stream.Send(order)
	}
	if e.stream != nil && (err == nil || errors.Is(err, io.EOF)) { // The reason for EOF comes from Recv.
		response, err = e.stream.Recv()
	}
	if err != nil {
		*e.failure = fmt.Sprintf("on %s, %s", e.node.GetName(), e.whyNot(ctx, err))
	}
	if len(response.GetLinkErrors()) > 0 {
		e.node.LinkErrors = response.GetLinkErrors()
	}
	return response
}

// release waits until the agent is free for the next transfer.
func (e *transferEnd) release() {
	if e.stream != nil && e.stream.CloseSend() == nil {
		_, _ = e.stream.Recv() // It returns when the agent has ended the stream, or is gone.
	}
}

// transfer returns nil if none of the connections was worth loading.
func (r *run) transfer(ctx context.Context, planner *rate.Planner, order rate.Order) *pb.Transfer {
	t := &pb.Transfer{Source: order.Way().From.Position, Destination: order.Way().To.Position, Port: order.Port.Proto(), Pulled: order.Pulled, Alone: order.Alone}
	caller := &transferEnd{agent: r.agents[order.Source.Node.GetName()], failure: &t.Failure}
	listener := &transferEnd{agent: r.agents[order.Destination.Node.GetName()], failure: &t.Failure}
	defer caller.release()
	defer listener.release()

	sent, received := connect(ctx, order, caller, listener)
	sender, receiver := caller, listener
	if order.Pulled {
		sender, receiver, sent, received = listener, caller, received, sent
	}
	if t.SourcePorts = planner.Choose(order, sent, received); t.GetFailure() == "" && len(t.GetSourcePorts()) == 0 {
		return nil
	}
	load := &pb.RateLoadOrder{SourcePorts: t.GetSourcePorts()}
	receiver.ask(ctx, &pb.MeasureRateRequest{Order: &pb.MeasureRateRequest_Receive{Receive: load}})
	atSource := sender.ask(ctx, &pb.MeasureRateRequest{Order: &pb.MeasureRateRequest_Send{Send: load}})
	atDestination := receiver.ask(ctx, &pb.MeasureRateRequest{Order: &pb.MeasureRateRequest_Finish{Finish: new(pb.RateStepOrder)}})
	if t.GetFailure() == "" {
		t.Load, t.AtSource, t.AtDestination = atSource.GetLoad(), atSource.GetEnd(), atDestination.GetEnd()
	}
	return t
}

// connect returns the connections as each end sees them. The caller sends no SYN until the listener is ready for it.
func connect(ctx context.Context, order rate.Order, caller, listener *transferEnd) (atCaller, atListener []*pb.RateStream) {
	greeting := rand.Uint64()
	call := func(source, destination fmt.Stringer) *pb.RateCall {
		return &pb.RateCall{
			Source: source.String(), Destination: destination.String(), Port: order.Port.Proto(), Pulled: order.Pulled, Served: order.Served, Greeting: greeting,
		}
	}
	bound := caller.ask(ctx, &pb.MeasureRateRequest{Order: &pb.MeasureRateRequest_Bind{Bind: &pb.RateBindOrder{
		Call: call(order.Source.Held(), order.Destination.Addr()), Streams: uint32(order.Streams),
	}}})
	listener.ask(ctx, &pb.MeasureRateRequest{Order: &pb.MeasureRateRequest_Listen{Listen: &pb.RateListenOrder{
		Call: call(order.SeenSource(), order.Destination.Held()), SourcePorts: each.Map(bound.GetStreams(), (*pb.RateStream).GetSourcePort), Bind: order.Bind,
	}}})
	atCaller = caller.ask(ctx, &pb.MeasureRateRequest{Order: &pb.MeasureRateRequest_Connect{Connect: new(pb.RateStepOrder)}}).GetStreams()
	atListener = listener.ask(ctx, &pb.MeasureRateRequest{Order: &pb.MeasureRateRequest_Accept{Accept: new(pb.RateStepOrder)}}).GetStreams()
	return atCaller, atListener
}
