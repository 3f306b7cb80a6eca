package service

import (
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/probemesh/probemesh/agent/internal/virtual"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

const mostControls = 2

// Watch implements pb.AgentServiceServer.
func (a *Agent) Watch(stream pb.AgentService_WatchServer) error {
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	config, err := parseWatchOrder(request.GetOrder())
	if err != nil {
		return err
	}
	// One socket stays free, or the run's own requests would wait for its watch to end.
	sockets := a.shared().sockets
	if !sockets.TryAcquire(virtual.Descriptors + 1) {
		return status.Error(codes.ResourceExhausted, "its agent has no file descriptors to spare; raise its limit (ulimit -n, or LimitNOFILE)")
	}
	sockets.Release(1)
	defer sockets.Release(virtual.Descriptors)

	a.Log.Info("watch", "run", fmt.Sprintf("%016x", uint64(config.Mark)), "vips", request.GetOrder().GetVips(), "ports", port.Strings(config.Ports))
	watch, err := virtual.Open(config)
	if err != nil {
		return internal(err)
	}
	defer watch.Close()
	for ; err == nil; request, err = stream.Recv() {
		if err := a.answerWatch(stream, watch, request); err != nil {
			return err
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (a *Agent) answerWatch(stream pb.AgentService_WatchServer, watch *virtual.Watch, request *pb.WatchRequest) error {
	questions, err := a.allowedQuestions(request.GetQuestions())
	if err != nil {
		return err
	}
	if err := watch.Ask(questions); err != nil {
		return internal(err)
	}
	sightings, err := watch.Sightings()
	if err != nil {
		return internal(err)
	}
	return stream.Send(&pb.WatchResponse{Sightings: sightings})
}

func parseWatchOrder(order *pb.WatchOrder) (config virtual.Config, err error) {
	if order == nil || len(order.GetVips()) > plan.MostVIPs || len(order.GetPorts()) > plan.MostWatchedPorts {
		return config, invalid("a watch begins with an order, of at most %d virtual IPs and %d ports", plan.MostVIPs, plan.MostWatchedPorts)
	}
	config = virtual.Config{Mark: wire.Mark(order.GetRun()), Segment: order.GetSegment()}
	if config.VIPs, err = parseAddrs(order.GetVips()); err != nil {
		return config, err
	}
	config.Ports, err = parsePorts(each.Map(order.GetPorts(), func(number uint32) *pb.Port {
		return &pb.Port{Protocol: pb.Protocol_PROTOCOL_TCP, Number: number}
	}))
	return config, err
}

// allowedQuestions leaves out the addresses that the agent may not probe.
func (a *Agent) allowedQuestions(orders []*pb.VipQuestion) (questions []virtual.Question, err error) {
	if len(orders) > plan.MostVIPs {
		return nil, invalid("%d questions are more than the limit of %d", len(orders), plan.MostVIPs)
	}
	for _, order := range orders {
		addrs, err := parseAddrs(append([]string{order.GetVip()}, each.AtMost(mostControls, order.GetControls())...))
		if err != nil {
			return nil, err
		}
		for _, control := range addrs[1:] {
			if err := sameFamily(addrs[0], control); err != nil {
				return nil, err
			}
		}
		if a.Policy.AllowsAddr(addrs[0]) {
			questions = append(questions, virtual.Question{VIP: addrs[0], Controls: each.Where(addrs[1:], a.Policy.AllowsAddr)})
		}
	}
	return questions, nil
}
