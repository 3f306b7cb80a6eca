package service

import (
	"context"
	"slices"

	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/neighbor"
	"github.com/probemesh/probemesh/agent/internal/probe"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// InspectPorts implements pb.AgentServiceServer.
func (a *Agent) InspectPorts(_ context.Context, request *pb.InspectPortsRequest) (*pb.InspectPortsResponse, error) {
	ports, err := parsePorts(request.GetPorts())
	if err != nil {
		return nil, err
	}
	links, err := host.Links()
	if err != nil {
		return nil, internal(err)
	}
	rules := a.openInbound(ports, links)
	defer rules.close()
	forwarded, response := rules.forwarding(nil), new(pb.InspectPortsResponse)
	a.shared().standIns.Inspect(func(ours []port.Port) { // Another run's stand-in is no service.
		response.Ports, response.Listening = services(without(ports, ours), forwarded), port.Protos(without(listeningPorts(), ours))
	})
	return response, nil
}

func without(ports, others []port.Port) []port.Port {
	return each.Where(ports, func(p port.Port) bool { return !slices.Contains(others, p.Carrier()) })
}

func listeningPorts() []port.Port {
	var listening []port.Port
	for _, protocol := range []pb.Protocol{pb.Protocol_PROTOCOL_TCP, pb.Protocol_PROTOCOL_UDP} {
		listeners, _ := host.Listeners(protocol) // Then every port asked about may be served.
		for _, listener := range each.Where(listeners, func(l host.Listener) bool { return !l.Addr.Addr().IsLoopback() }) {
			listening = append(listening, port.Port{Protocol: protocol, Number: listener.Addr.Port()})
		}
	}
	return each.Distinct(listening, each.Itself)
}

func parsePorts(messages []*pb.Port) ([]port.Port, error) {
	if len(messages) > plan.MostWholePorts {
		return nil, invalid("%d ports are more than the limit of %d", len(messages), plan.MostWholePorts)
	}
	ports := port.FromProtos(messages)
	if i := slices.IndexFunc(ports, func(p port.Port) bool { return !p.Valid() }); i >= 0 {
		return nil, invalid("this agent cannot probe %v", messages[i])
	}
	return ports, nil
}

// holdPorts finds what listens on the run's ports, and stands in on the ordered ones that are free.
//
// A port with a listener on any address is not free: a stand-in beside a service that is bound to
// the wrong address would hide that fault.
func (s *session) holdPorts(order *pb.PrepareOrder, rules inbound) (states []*pb.PortState, err error) {
	allowed := func(ordered []*pb.Port) []port.Port {
		return each.Where(port.FromProtos(ordered), s.agent.Policy.AllowsPort)
	}
	toSteer, toBind, spoken := allowed(order.GetStandIns()), allowed(order.GetBinds()), port.FromProtos(order.GetSpoken())
	if s.agent.State == pb.NodeState_NODE_STATE_JOINED {
		toSteer, toBind = nil, nil
	}
	pool, forwarded := s.agent.shared().standIns, rules.forwarding(slices.Concat(toSteer, toBind))
	var taken []port.Port
	s.bound = pool.Acquire(s.interest.Mark, toBind, spoken, s.tally.Received, func(ours []port.Port) []port.Port {
		states = services(without(s.interest.Ports, ours), forwarded)
		taken = each.Map(states, func(state *pb.PortState) port.Port { return port.FromProto(state.GetPort()) })
		return taken
	})
	bound, toSteer := s.bound.Ports(), without(toSteer, taken)
	s.held = len(bound)

	steered := slices.Concat(toSteer, allowed(order.GetShadowed()))
	if len(steered) > 0 {
		// An exchange is for the service itself, if there is one.
		if s.steered, err = pool.Steer(s.interest, steered, without(spoken, taken)); probe.IsShortage(err) {
			return nil, err
		}
		if err != nil {
			s.log.Warn("no stand-in; the witness judges alone", "error", err)
			steered, toSteer = nil, nil
		}
	}
	s.interest.StoodIn = slices.Concat(bound, steered)
	for _, free := range slices.Concat(bound, toSteer) {
		states = append(states, &pb.PortState{Port: free.Proto(), StandIn: true})
	}
	return states, nil
}

// closedToConnections returns a state for each port that nothing holds, and on which the firewall
// would drop what follows a handshake. Such a port answers with a reset, so no probe shows that.
func closedToConnections(ports []port.Port, held []*pb.PortState, rules inbound, peers []neighbor.Peer) (states []*pb.PortState) {
	for _, closed := range without(ports, port.FromProtos(each.Map(held, (*pb.PortState).GetPort))) {
		if rules.dropsEstablished(closed, peers) {
			states = append(states, &pb.PortState{Port: closed.Proto(), DropsEstablished: true})
		}
	}
	return states
}

func (s *session) standInsExpired() bool { return len(s.bound.Ports()) < s.held }

// services returns the state of each port that a real service holds, or may hold.
func services(ports []port.Port, forwarded func(port.Port) bool) []*pb.PortState {
	type listing struct {
		listeners []host.Listener
		err       error
	}
	listings := map[pb.Protocol]listing{}
	var states []*pb.PortState
	fastOpen := host.ServesFastOpen()
	for _, p := range ports {
		if p.Number == 0 {
			continue
		}
		found, listed := listings[p.Protocol]
		if !listed {
			found.listeners, found.err = host.Listeners(p.Carrier().Protocol)
			listings[p.Protocol] = found
		}
		state := &pb.PortState{Port: p.Proto(), MaybeServed: found.err != nil || forwarded(p), FastOpen: fastOpen && p.IsTCP()}
		for _, listener := range found.listeners {
			if addr := listener.Addr.Addr().String(); listener.Addr.Port() == p.Number && !slices.Contains(state.Listeners, addr) {
				state.Listeners = append(state.Listeners, addr)
			}
		}
		if state.GetMaybeServed() || len(state.GetListeners()) > 0 {
			states = append(states, state)
		}
	}
	return states
}
