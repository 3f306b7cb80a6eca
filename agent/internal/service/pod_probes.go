package service

import (
	"cmp"
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/probe"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
)

// podGap is how long a SYN to a pod or a kubelet may stay unanswered before the next is sent.
const podGap = 50 * time.Millisecond

func (s *podSession) send(ctx context.Context, order *pb.SendPodProbes) ([]*pb.SentPodProbe, error) {
	if n := len(order.GetProbes()); n > mostTracedProbes {
		return nil, invalid("%d probes are more than the limit of %d", n, mostTracedProbes)
	}
	router, err := host.NewRouter(s.host.GetLinks())
	if err != nil {
		return nil, internal(err)
	}
	defer router.Close()
	probes, due := make([]*probe.Probe, len(order.GetProbes())), map[pb.PodMethod][]*probe.Probe{}
	for i, ordered := range order.GetProbes() {
		if probes[i], err = parsePodProbe(ordered); err != nil {
			return nil, err
		}
		if probes[i].Outcome = s.aim(router, probes[i], ordered.GetMethod()); probes[i].Outcome == pb.Outcome_OUTCOME_UNSPECIFIED {
			due[ordered.GetMethod()] = append(due[ordered.GetMethod()], probes[i])
		}
	}

	sender := probe.Sender{
		Mark: s.interest.Mark, Ports: s.interest.Ports, Patience: bounded(order.GetPatience()), Gap: podGap,
		PickPort: host.EphemeralPorts().Pick, Pace: s.pace, Sockets: s.agent.shared().sockets,
	}
	var sending sync.WaitGroup
	sending.Go(func() { sender.Echo(ctx, due[pb.PodMethod_POD_METHOD_ECHO]) })
	sending.Go(func() { sender.Dial(ctx, due[pb.PodMethod_POD_METHOD_CONNECT]) })
	sending.Go(func() {
		probe.Crafter{Sender: sender, Expect: s.log.Expect}.Send(ctx, due[pb.PodMethod_POD_METHOD_SYN])
	})
	for _, p := range due[pb.PodMethod_POD_METHOD_FOREIGN] {
		sender.SendForeign(ctx, p, router.Source(p.Flow.Destination))
	}
	sending.Wait()
	return each.Map(probes, sentPodProbe), nil
}

func parsePodProbe(order *pb.PodProbe) (*probe.Probe, error) {
	flow, err := parsePodFlow(order.GetSource(), order.GetDestination(), order.GetPort())
	if err != nil {
		return nil, err
	}
	fits := map[pb.PodMethod]bool{
		pb.PodMethod_POD_METHOD_ECHO:    flow.Port.IsTCP() || flow.Port.IsUDP(),
		pb.PodMethod_POD_METHOD_CONNECT: flow.Port.IsTCP() && order.GetSize() == 0,
		pb.PodMethod_POD_METHOD_SYN:     flow.Port.IsTCP(),
		pb.PodMethod_POD_METHOD_FOREIGN: flow.Port.IsTCP() || flow.Port.IsICMP(),
	}
	if !fits[order.GetMethod()] {
		return nil, invalid("this agent cannot probe %s by %v", flow.Port, order.GetMethod())
	}
	const largest = 1<<16 - 1
	return &probe.Probe{Flow: flow, Size: int(min(order.GetSize(), largest))}, nil
}

// parsePodFlow leaves the source invalid if it is empty.
func parsePodFlow(source, destination string, to *pb.Port) (flow wire.Flow, err error) {
	if flow.Port = port.FromProto(to); !flow.Port.Valid() {
		return flow, invalid("this agent cannot probe %v", to)
	}
	if flow.Destination, err = parseAddr(destination); err != nil || source == "" {
		return flow, err
	}
	addr, err := parseAddr(source)
	if err != nil {
		return flow, err
	}
	flow.Source = netip.AddrPortFrom(addr, 0)
	return flow, sameFamily(addr, flow.Destination)
}

// aim gives a probe its source and keeps it within the route's MTU. It returns the outcome of one that cannot be sent.
func (s *podSession) aim(router *host.Router, p *probe.Probe, method pb.PodMethod) pb.Outcome {
	own := router.Source(p.Flow.Destination)
	source := cmp.Or(p.Flow.Source.Addr(), own)
	p.Flow.Source = netip.AddrPortFrom(source, 0)
	foreign, crafted := method == pb.PodMethod_POD_METHOD_FOREIGN, method == pb.PodMethod_POD_METHOD_SYN
	switch {
	case !s.agent.Policy.Allows(p.Flow.Destination, p.Flow.Port), method == pb.PodMethod_POD_METHOD_ECHO && p.Flow.Port.Number != s.interest.PodPort:
		return pb.Outcome_OUTCOME_FORBIDDEN
	case !own.IsValid():
		return pb.Outcome_OUTCOME_NO_ROUTE
	case foreign && !s.agent.Policy.AllowsAddr(source): // The answers go there.
		return pb.Outcome_OUTCOME_FORBIDDEN
	case (foreign || crafted) && s.log == nil:
		return pb.Outcome_OUTCOME_NOT_SENT
	case foreign:
		return pb.Outcome_OUTCOME_UNSPECIFIED
	}
	hop, err := router.Hop(source, p.Flow.Destination)
	if err != nil || hop.GetNextHop() == nil {
		return pb.Outcome_OUTCOME_NO_ROUTE
	}
	for _, mtu := range []uint32{hop.GetMtu(), s.host.Link(hop.GetNextHop().GetInterface()).GetMtu()} {
		if mtu > 0 {
			p.Size = min(p.Size, int(mtu))
		}
	}
	return pb.Outcome_OUTCOME_UNSPECIFIED
}

func sentPodProbe(p *probe.Probe) *pb.SentPodProbe {
	sent := &pb.SentPodProbe{Outcome: p.Outcome, SourcePort: uint32(p.Flow.Source.Port()), Size: uint32(p.Size), Connected: p.Connected}
	if source := p.Flow.Source.Addr(); source.IsValid() {
		sent.Source = source.String()
	}
	return sent
}
