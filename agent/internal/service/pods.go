package service

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/probemesh/probemesh/agent/internal/drops"
	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/probe"
	"github.com/probemesh/probemesh/agent/internal/standin"
	"github.com/probemesh/probemesh/agent/internal/wire"
	"github.com/probemesh/probemesh/agent/internal/witness"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// FindPods implements pb.AgentServiceServer.
func (a *Agent) FindPods(_ context.Context, request *pb.FindPodsRequest) (*pb.FindPodsResponse, error) {
	ranges, err := topology.ParseNetworks(request.GetRanges())
	if err != nil {
		return nil, invalid("%v", err)
	}
	links, err := host.Links()
	if err != nil {
		return nil, internal(err)
	}
	pods, err := host.Pods()
	if err != nil {
		return nil, internal(err)
	}
	h, response := topology.NewHost(&pb.Host{Links: links}), new(pb.FindPodsResponse)
	for _, pod := range pods {
		link := h.LinkAt(uint32(pod.Device))
		inRange := slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(pod.Addr) })
		// A host that is itself a container has a veth for its uplink, with an address of its own.
		isUplink := h.Reach(link) == topology.Uplink && slices.ContainsFunc(h.Addresses, func(own topology.Address) bool {
			return own.Link == link && own.Global() && !own.IsSingleIP()
		})
		if inRange && link != nil && !isUplink && h.LinkOf(pod.Addr) == nil {
			response.Pods = append(response.Pods, &pb.PodEnd{
				Address: pod.Addr.String(), Interface: link.GetName(), Mtu: link.GetMtu(), Filters: drops.Filters([]*pb.Link{link}),
			})
		}
	}
	return response, nil
}

// mostPodAddresses is far more than a pod has, which is one of each family.
const mostPodAddresses = 16

// podSession is one run's probing of the pod network, on a node or in a probe pod.
type podSession struct {
	agent    *Agent
	interest wire.PodInterest
	pace     *probe.Pace
	host     *topology.Host // nil until it is opened

	echo  *standin.Echo
	log   *witness.PodLog
	drops *drops.Watch
}

// PodSession implements pb.AgentServiceServer.
func (a *Agent) PodSession(stream pb.AgentService_PodSessionServer) error {
	leave, err := a.shared().admit()
	if err != nil {
		return err
	}
	defer leave()
	s := &podSession{agent: a}
	defer s.close()
	return obeyAll(stream, s.obey)
}

func (s *podSession) obey(ctx context.Context, request *pb.PodSessionRequest) (response *pb.PodSessionResponse, err error) {
	response = new(pb.PodSessionResponse)
	switch {
	case request.GetOpen() != nil && s.host == nil:
		response.Unable, err = s.open(request.GetOpen())
	case request.GetSend() != nil && s.host != nil:
		response.Sent, err = s.send(ctx, request.GetSend())
	case request.GetExamine() != nil && s.log != nil:
		response.Accounts, err = s.examine(ctx, request.GetExamine())
	default:
		err = status.Error(codes.FailedPrecondition, "the order is out of turn")
	}
	return response, err
}

func (s *podSession) open(order *pb.OpenPodSession) (unable string, err error) {
	ports, err := parsePorts(append(order.GetPorts(), &pb.Port{Protocol: pb.Protocol_PROTOCOL_TCP, Number: order.GetPodPort()}))
	if err != nil {
		return "", err
	}
	if n := len(order.GetListen()); n > mostPodAddresses {
		return "", invalid("%d addresses are more than the limit of %d", n, mostPodAddresses)
	}
	addrs, err := parseAddrs(order.GetListen())
	if err != nil {
		return "", err
	}
	links, err := host.Links()
	if err != nil {
		return "", internal(err)
	}
	podPort := ports[len(ports)-1]
	s.interest = wire.PodInterest{Mark: wire.Mark(order.GetRun()), PodPort: podPort.Number, Ports: ports}
	s.host, s.pace = topology.NewHost(&pb.Host{Links: links}), probe.NewPace(order.GetRate(), s.agent.shared().pace)
	s.agent.Log.Info("pods", "ports", port.Runs(ports), "listen", order.GetListen())

	if len(addrs) == 0 {
		if s.log, err = witness.WatchPods(s.interest, host.Names(links)); errors.Is(err, os.ErrPermission) {
			return "the agent lacks CAP_NET_RAW", nil
		}
		return "", internal(err)
	}
	for _, held := range []port.Port{podPort, port.UDP(podPort.Number)} {
		if s.agent.state() == pb.NodeState_NODE_STATE_JOINED || !s.agent.Policy.AllowsPort(held) {
			return "the agent may not bind " + held.String(), nil
		}
	}
	s.echo, err = standin.ListenEcho(s.interest.Mark, each.Map(addrs, func(addr netip.Addr) netip.AddrPort { return netip.AddrPortFrom(addr, podPort.Number) }))
	if err != nil {
		return "the probe pod cannot listen: " + words.Clean(err.Error()), nil
	}
	return "", nil
}

func (s *podSession) close() {
	if s.drops != nil {
		s.drops.Close()
	}
	if s.log != nil {
		s.log.Close()
	}
	if s.echo != nil {
		s.echo.Close()
	}
}
